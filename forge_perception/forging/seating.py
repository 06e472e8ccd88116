"""A workpiece's place in its seat, as a billet or as a forging, whichever its outline fits."""

from dataclasses import replace

import numpy as np

from forge_perception.arrays import Array
from forge_perception.forging.bodies import Body, Seat, boxed, plain_body
from forge_perception.forging.die import Impression
from forge_perception.forging.morph import HALF_LENGTH, HALF_WIDTH, STOCK
from forge_perception.forging.outline import ROUND, oriented_box, seen_from, wrap
from forge_perception.forging.plan import Plan
from forge_perception.forging.registration import MM, Fit, fit_billet, fit_forging
from forge_perception.forging.silhouette import silhouette

MAX_MISFIT = 0.12  # above this, a workpiece has neither the impression's shape nor a billet's
SLANT, PROJECTOR_SLANT = 0.6, 0.08  # tangents: of a camera of unknown place, and its projector's
BILLET_BIAS = 0.12  # of a preform's cost for each share of billet in it, so that a billet wins ties


def hidden_end(billet: Fit, piece: Array, ground: Array, pitch: float, eye: Array | None) -> float:
    """How much longer a lying billet could be than it shows, where its shadow is no explanation."""
    half_length, half_width = billet.shape[[HALF_LENGTH, HALF_WIDTH]] / MM
    places, drops = seen_from(ground, billet.centre, billet.yaw), piece[:, 2].max() - ground[:, 2]
    slant = 0j if eye is None else seen_from(eye, billet.centre, billet.yaw) / eye[2]
    # Only a ray that crosses the billet's line, at the height of its axis, shows that it has ended.
    crossing = places.imag + (drops - half_width) * slant.imag
    in_line = np.flatnonzero(abs(crossing) < max(0.7 * half_width, 0.6 * pitch))
    hidden = 0.0
    for end in (-1, 1):
        beyond = in_line[end * places.real[in_line] > half_length - pitch]
        if not len(beyond):
            return np.inf
        first = beyond[abs(places.real[beyond]).argmin()]
        shadow = drops[first] * (PROJECTOR_SLANT + max(-end * slant.real, SLANT * (eye is None)))
        hidden = max(hidden, abs(places.real[first]) - half_length - shadow - pitch / 2)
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
        room = length - 2 * billet.shape[HALF_LENGTH] / MM
        if billet.symmetry != ROUND and room > 0:
            hidden = min(hidden_end(billet, piece, ground, pitch, eye), room)
            fit = replace(billet, spread=(max(billet.spread[0], hidden / 4), *billet.spread[1:]))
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


def seat_by_sight(piece: Array, cavities: list[Array], pitch: float) -> Seat | None:
    """Against the cavity that shows in this frame. None if that cannot place the workpiece."""
    if not cavities:
        return None
    plan = Plan.around(piece, 0.004, 0.03)
    clearance = plan.clearance(piece)
    beside = [each for each in cavities if plan.read(clearance, each, np.inf).min() < 0.012 + pitch]
    billet = fit_billet(silhouette(piece, piece[:0], pitch))

    def offset_from(points: Array) -> float:
        return float(np.linalg.norm(oriented_box(points[:, :2])[0] - billet.centre))

    if not beside:
        on_the_face = np.percentile(piece[:, 2], 2) < 0.008 and piece[:, 2].min() > -0.02
        # There it may fill another impression.
        return None if on_the_face else Seat(min(map(offset_from, cavities)), 0.0, billet.tilt)
    cavity = np.concatenate(beside)
    sides = np.array([1, -1, 1j, -1j])
    outer, inner = (
        np.outer(sides, seen_from(each, billet.centre, billet.yaw)).real.max(1)
        for each in (cavity, piece)
    )
    if (outer > inner).all() and len(cavity) > 0.5 * len(piece):  # it shows all round the workpiece
        _, yaw, (length, width) = oriented_box(cavity[:, :2])
        turned = wrap(billet.yaw - yaw, billet.symmetry if length > 1.2 * width else ROUND)
        return Seat(offset_from(cavity), turned, billet.tilt)
    if (outer - inner).max() > 0.012 and len(cavity) > 0.15 * len(piece):
        return Seat(
            offset_from(np.concatenate([cavity, piece])),
            0.0,
            0.0,
            doubt="it hides part of the cavity",
        )
    return None
