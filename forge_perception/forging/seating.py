"""A workpiece's place in its seat, as a billet or as a forging, whichever its outline fits."""

from dataclasses import replace

import numpy as np

from forge_perception.arrays import Array
from forge_perception.forging.bodies import Body, Seat, boxed, plain_body
from forge_perception.forging.impression import Impression
from forge_perception.forging.morph import HALF_LENGTH, HALF_WIDTH, STOCK
from forge_perception.forging.outline import ROUND, seen_from, wrap
from forge_perception.forging.registration import MM, Fit, fit_billet, fit_forging
from forge_perception.forging.silhouette import silhouette

MAX_MISFIT = 0.12  # above this, a workpiece has neither the impression's shape nor a billet's
SLANT, PROJECTOR_SLANT = 0.6, 0.08  # tangents: of a camera of unknown place, and its projector's
ENDS = np.array([-1, 1])
BILLET_BIAS = 0.12  # of a preform's cost for each share of billet in it, so that a billet wins ties


def hidden_ends(billet: Fit, piece: Array, ground: Array, pitch: float, eye: Array | None) -> Array:
    """How much further each end of a lying billet could reach, where no shadow explains that."""
    half_length, half_width = billet.shape[[HALF_LENGTH, HALF_WIDTH]] / MM
    places, drops = seen_from(ground, billet.centre, billet.yaw), piece[:, 2].max() - ground[:, 2]
    slant = 0j if eye is None else seen_from(eye, billet.centre, billet.yaw) / eye[2]
    # Only a ray that crosses the billet's line, at the height of its axis, shows that it has ended.
    crossing = places.imag + (drops - half_width) * slant.imag
    in_line = np.flatnonzero(abs(crossing) < max(0.7 * half_width, 0.6 * pitch))
    hidden = np.full(2, np.inf)
    for k, end in enumerate(ENDS):
        beyond = in_line[end * places.real[in_line] > half_length - pitch]
        if len(beyond):
            first = beyond[abs(places.real[beyond]).argmin()]
            slope = PROJECTOR_SLANT + max(-end * slant.real, SLANT * (eye is None))
            hidden[k] = max(
                abs(places[first].real) - half_length - drops[first] * slope - pitch / 2, 0
            )
    return hidden


def seated_body(
    piece: Array,
    ground: Array,
    impression: Impression,
    pitch: float,
    confidence: float,
    eye: Array | None,
) -> Body:
    """A workpiece measured against an impression. `ground` are points of the die."""
    seat_centre, seat_yaw, (length, _) = impression.box
    seen = silhouette(piece, ground, pitch)
    fit, billet = fit_forging(seen, impression), fit_billet(seen)
    if billet.cost < fit.cost + BILLET_BIAS * fit.shape[STOCK]:
        fit = billet
        if billet.symmetry != ROUND:
            room = max(length - 2 * billet.shape[HALF_LENGTH] / MM, 0.1 * length)
            shifts = ENDS * np.minimum(hidden_ends(billet, piece, ground, pitch, eye), room) / 2
            to_seat = seen_from(seat_centre, billet.centre, billet.yaw)
            hidden = abs(abs(to_seat - shifts) - abs(to_seat)).max() / 2
            # Where no point touches its ends the fit's own spread is boundless, but they are near.
            slack = max(min(billet.spread[0], pitch / 3), hidden)
            fit = replace(billet, spread=(slack, *billet.spread[1:]))
    yaw = wrap(wrap(fit.yaw - seat_yaw, fit.symmetry), impression.symmetry)
    doubt = "it fits almost as well turned another way" if fit.rivalled else ""
    if fit.misfit > MAX_MISFIT:
        doubt = "its outline is neither the impression's nor a billet's"
    # However poor the fit, the workpiece is where its points are.
    spread = (
        min(fit.spread[0], length / 4),
        fit.spread[1] * (impression.symmetry != ROUND),
        fit.spread[2],
    )
    seat = Seat(float(np.linalg.norm(fit.centre - seat_centre)), yaw, fit.tilt, spread, doubt)
    confidence *= max(1 - fit.misfit, 0)
    if fit.misfit > MAX_MISFIT:  # then the fit's centre and axes belong to another shape
        return replace(plain_body(piece, confidence), seat=seat)
    return Body(*boxed(fit.centre, fit.yaw, fit.slope, piece), confidence, fit.symmetry, seat)
