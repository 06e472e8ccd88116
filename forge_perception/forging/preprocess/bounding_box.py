"""Shapes as seen from above."""

import numpy as np

from forge_perception.arrays import Array

ROUND = 0  # the symmetry order of a shape that no turn changes


def oriented_box(xy: Array, symmetry: int = 1) -> tuple[Array, float, Array]:
    """Centre, yaw and (length, width) of the box on the principal axes of evenly spread points.

    The x axis points from the shape's bulkier end to its lighter one. A symmetric shape is
    centred on its axis of symmetry, which a three-armed one's box is not.
    """
    mean = xy.mean(0)
    centred = xy - mean
    along = np.linalg.eigh(centred.T @ centred)[1][:, 1]
    if (centred @ along).max() < -(centred @ along).min():
        along = -along
    axes = np.array([along, [-along[1], along[0]]])
    local = centred @ axes.T
    low, high = local.min(0), local.max(0)
    centre = mean + (low + high) / 2 @ axes if symmetry == 1 else mean
    return centre, float(np.arctan2(along[1], along[0])), high - low


def seen_from(points: Array, centre: Array, yaw: float = 0.0) -> Array:
    """Each point as a complex number: along that heading from the centre, and across it."""
    return np.asarray((points[..., :2] - centre) @ np.array([1, 1j]) * np.exp(-1j * yaw))


def wrap(yaw: float, symmetry: int) -> float:
    """The smallest turn that a shape of that symmetry cannot tell from `yaw`."""
    if symmetry == ROUND:
        return 0.0
    period = 2 * np.pi / symmetry
    return float((yaw + period / 2) % period - period / 2)
