"""A workpiece's place in its seat, as a billet or as a forging, whichever its outline fits."""

from dataclasses import replace

import numpy as np

from forge_perception.arrays import Array
from forge_perception.forging.preprocess.bounding_box import ROUND, seen_from, wrap
from forge_perception.forging.reference.impression import Impression
from forge_perception.forging.state.billet_ends import centre_range
from forge_perception.forging.state.bodies import Body, Seat, boxed, plain_body
from forge_perception.forging.state.height import billet_height, forging_height
from forge_perception.forging.state.morph import HALF_LENGTH, STOCK
from forge_perception.forging.state.registration import MM, fit_billet, fit_forging
from forge_perception.forging.state.silhouette import silhouette
from forge_perception.forging.state.stock import too_small, wrong_way_up

MAX_MISFIT = 0.12  # above this, a workpiece has neither the impression's shape nor a billet's
BILLET_BIAS = 0.12  # of a preform's cost for each share of billet in it, so that a billet wins ties


def seated_body(
    piece: Array,
    ground: Array,
    impression: Impression,
    pitch: float,
    confidence: float,
    eye: Array | None,
) -> Body:
    """A workpiece measured against an impression. `ground` are points of the die."""
    seat_centre, seat_yaw, size = impression.box
    length = size[0]
    seen = silhouette(piece, ground, pitch)
    fit, billet = fit_forging(seen, impression), fit_billet(seen)
    if billet.cost < fit.cost + BILLET_BIAS * fit.shape[STOCK]:
        fit, depths = billet, impression.grid.read(impression.shallowest, piece, 0)
        height = billet_height(billet, piece, float(np.percentile(depths, 3)), impression.volume)
        doubt = wrong_way_up(billet, size, impression.symmetry == ROUND)
        if billet.symmetry != ROUND:
            room = max(length - 2 * billet.shape[HALF_LENGTH] / MM, 0.1 * length)
            shifts = centre_range(billet, piece, ground, room, pitch, eye)
            to_seat = seen_from(seat_centre, billet.centre, billet.yaw)
            hidden = abs(abs(to_seat - shifts) - abs(to_seat)).max() / 2
            # The fit's own spread says nothing of this: no point need touch an end.
            slack = hidden + pitch / 6
            fit = replace(billet, spread=(slack, *billet.spread[1:]))
    else:
        height = forging_height(fit, piece, impression)
        doubt = "it fits almost as well turned another way" if fit.rivalled else ""
    yaw = wrap(wrap(fit.yaw - seat_yaw, fit.symmetry), impression.symmetry)
    thickness = piece[:, 2] + impression.grid.read(impression.depth, piece, 0)
    doubt = too_small(seen, thickness, impression.volume) or doubt
    if fit.misfit > MAX_MISFIT:
        doubt = "its outline is neither the impression's nor a billet's"
    # However poor the fit, the workpiece is where its points are.
    spread = (
        min(fit.spread[0], length / 4),
        fit.spread[1] * (impression.symmetry != ROUND),
        fit.spread[2],
    )
    offset = float(np.linalg.norm(fit.centre - seat_centre))
    seat = Seat(offset, yaw, fit.tilt, spread, doubt, height)
    confidence *= max(1 - fit.misfit, 0)
    if fit.misfit > MAX_MISFIT:  # then the fit's centre and axes belong to another shape
        return replace(plain_body(piece, confidence), seat=seat)
    return Body(*boxed(fit.centre, fit.yaw, fit.slope, piece), confidence, fit.symmetry, seat)
