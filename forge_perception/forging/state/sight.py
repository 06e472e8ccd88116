"""What the camera should have seen and did not. Glare can erase a hot billet whole."""

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.forging.preprocess.grid import Grid2D, clusters
from forge_perception.forging.reference.die import SIGHT_CELL, spacing_gap

PATCH_SHARE = 0.2  # of an impression's area: a blank patch this large could be a workpiece
SCRAP_POINTS, SCRAP_HEIGHT = 6, 0.01  # within that many m of one height, as flying pixels are not


def blank(grid: Grid2D, points: Array, pitch: float) -> Array:
    """The cells of every gap that is wider than the points' own spacing explains."""
    reach = max(spacing_gap(pitch), grid.cell)
    core = grid.distance_transform(points) > reach
    return np.asarray(
        ndimage.binary_dilation(core, iterations=max(1, round(0.6 * reach / grid.cell)))
    )


def patch_reason(cells: Array, limit: float) -> str:
    patch = np.bincount(ndimage.label(cells)[0][cells], minlength=1).max() * SIGHT_CELL**2
    if patch < limit:
        return ""
    return f"a blank patch of {patch * 1e4:.0f} cm2 could be a workpiece lost in glare"


def scrap_reason(forging: Array, pitch: float) -> str:
    for rows in clusters(forging, 4 * pitch)[:1]:
        heights = forging[rows, 2]
        if np.count_nonzero(abs(heights - np.median(heights)) < SCRAP_HEIGHT) >= SCRAP_POINTS:
            return "a scrap of a workpiece is in sight, too small to be measured"
    return ""


def share_seen(points: Array, outline: Array, pitch: float) -> float:
    """How much of an outline, given by places (K, 2) that fill it, has points."""
    grid = Grid2D.around(outline, SIGHT_CELL, pitch)
    return float(
        (grid.read(grid.distance_transform(points), outline, np.inf) <= 1.2 * pitch).mean()
    )
