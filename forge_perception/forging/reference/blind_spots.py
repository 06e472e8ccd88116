"""Fills in what glare or the ram hid of the empty die, from other frames that show it."""

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply
from forge_perception.forging.preprocess.depth_image import DepthImage
from forge_perception.forging.reference.die import Die, inside
from forge_perception.forging.reference.upper_die import HANGING
from forge_perception.forging.state.residual import Residual


def with_blind_spots_filled(die: Die, frames: list[tuple[Residual, Array]]) -> DepthImage:
    """Each frame comes with its taught part's points in the work frame, which stay out."""
    empty, settings = die.empty, frames[0][0].settings
    overhead, (nearest, seen) = empty.points[:, 2] > die.overhead(settings), empty.fill
    space, found = die.lower_space(settings), []
    uncovered = np.zeros(seen.shape, bool)
    for residual, part in frames:
        cells, excess = residual.cells, residual.excess
        behind = residual.farther[overhead[nearest.ravel()[cells[residual.farther]]]]
        behind = behind[excess[behind] < -HANGING * settings.min_object]
        behind = behind[inside(residual.in_work_frame(behind), space)]
        blank = np.flatnonzero(~seen.ravel()[cells] & (excess < settings.min_object))
        rows = np.union1d(behind, blank)
        if len(part):
            box = np.array([part.min(0) - settings.flash_width, part.max(0) + settings.flash_width])
            rows = rows[~inside(residual.in_work_frame(rows), box)]
        uncovered.ravel()[cells[np.intersect1d(rows, behind)]] = True
        found.append(apply(residual.drift, residual.image.points[rows]))
    uncovered = ndimage.maximum_filter(uncovered, 2 * round(2 * frames[0][0].image.spacing) + 1)
    kept = empty.image.points[~(overhead & uncovered[empty.image.filled])]
    return DepthImage.of(np.concatenate([kept, *found]), empty.image.grid)
