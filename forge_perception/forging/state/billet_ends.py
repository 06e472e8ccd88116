"""Where a lying billet may really end. Glare shortens what shows of it, and tongs lengthen it."""

import numpy as np

from forge_perception.arrays import Array
from forge_perception.forging.preprocess.bounding_box import seen_from
from forge_perception.forging.reference.impression import SLANT
from forge_perception.forging.state.morph import (
    BEND,
    DOME,
    HALF_LENGTH,
    HALF_WIDTH,
    LEVEL,
    SLOPE_U,
    STEP,
)
from forge_perception.forging.state.registration import MM, Fit

PROJECTOR_SLANT = 0.08  # the tangent by which a projector lengthens a camera's shadow
ENDS = np.array([-1, 1])
RIDGE = 3.0  # mm that a point on a billet's ridge may lie off it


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


def ridge_ends(billet: Fit, piece: Array, pitch: float) -> Array:
    """How far past each fitted end its ridge runs, or short of it, beyond the points' spacing."""
    shape, places = billet.shape, seen_from(piece, billet.centre, billet.yaw) * MM
    ridge = np.polyval(shape[[BEND, SLOPE_U, LEVEL]], places.real) + shape[STEP] + shape[DOME]
    middle = abs(places.imag) < max(0.5 * shape[HALF_WIDTH], 0.6 * pitch * MM)
    on_it = middle & (abs(piece[:, 2] * MM - ridge) < RIDGE + 0.2 * shape[DOME])
    if not on_it.any():
        return np.zeros(2)
    past = (np.outer(ENDS, places.real[on_it]).max(1) - shape[HALF_LENGTH]) / MM
    return np.asarray(np.where(abs(past + 0.5 * pitch) > 0.8 * pitch, past + 0.5 * pitch, 0))


def centre_range(
    billet: Fit, piece: Array, ground: Array, room: float, pitch: float, eye: Array | None
) -> Array:
    """The least and the most that its centre may lie along its axis from the fitted one.

    `room` is how much longer than the fit it can be.
    """
    past = ridge_ends(billet, piece, pitch)
    longer = np.maximum(np.minimum(hidden_ends(billet, piece, ground, pitch, eye), room), past)
    shorter = np.minimum(past, 0)
    return np.array([shorter[1] - longer[0], longer[1] - shorter[0]]) / 2
