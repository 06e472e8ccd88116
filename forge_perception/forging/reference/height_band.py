"""The heights between which taught frames allow a point on each of the camera's rays.

On a ray that looks down, nearer is higher. Heights serve better than ranges, because a level face
has the same one on neighbouring rays, however slanted the camera and however sparse the points.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.forging.preprocess.depth_image import DepthImage, lens_of, pixel_of
from forge_perception.forging.preprocess.grid import Grid2D
from forge_perception.forging.state.registration import moved
from forge_perception.jit import njit


@njit(cache=True, nogil=True)
def compare_heights(
    points: Array, pose: Array, lens: Array, up: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    excess, cells = np.full(len(points), np.nan, np.float32), np.zeros(len(points), np.int32)
    for i in range(len(points)):
        x, y, z = moved(pose, points[i, 0], points[i, 1], points[i, 2])
        v, u = pixel_of(x, y, z, lens)
        if 0 <= v < high.shape[0] and 0 <= u < high.shape[1]:
            row, column = int(v), int(u)
            height = up[0] * x + up[1] * y + up[2] * z + up[3]
            excess[i] = max(height - high[row, column], 0) + min(height - low[row, column], 0)
            cells[i] = row * high.shape[1] + column
    return excess, cells


def nearest_fill(image: DepthImage) -> tuple[Array, Array]:
    """Each cell's nearest point, and whether no more than the points' spacing lies between."""
    distance, nearest = ndimage.distance_transform_edt(~image.filled, return_indices=True)
    return image.index[tuple(nearest)], distance <= max(image.spacing, 1.5)


def highest_border(heights: Array) -> Array:
    """Fills each blank (-inf) with the highest of the values above, below and beside it."""
    highest = heights
    for turns in range(4):
        turned = np.rot90(heights, turns)
        last = np.maximum.accumulate(np.isfinite(turned) * np.arange(turned.shape[1]), 1)
        highest = np.maximum(highest, np.rot90(np.take_along_axis(turned, last, 1), -turns))
    return highest


@dataclass(frozen=True)
class HeightBand:
    grid: Grid2D
    up: Array  # (4,) gives the height of a homogeneous point in the camera's frame
    low: Array  # (H, W); -inf where the camera saw nothing
    high: Array  # (H, W)

    @classmethod
    def of(cls, images: list[DepthImage], up: Array, blur: float = 0.0) -> "HeightBand":
        """Around images on one grid. `blur` is how many cells their edges may be off."""
        grid = images[0].grid
        low, high = np.full(grid.shape, np.inf, "f4"), np.full(grid.shape, -np.inf, "f4")
        for image in images:
            rows, seen = nearest_fill(image)
            heights = (image.points @ up[:3] + up[3]).astype("f4")[rows]
            np.minimum(low, heights, out=low, where=seen)
            np.maximum(high, heights, out=high, where=seen)
        low[np.isinf(low)] = -np.inf
        # It must reach the next point, which can lie at the far side of its cell.
        window = 2 * round(max(image.spacing for image in images) + blur + 0.25) + 1
        high = ndimage.maximum_filter(highest_border(high), window)
        return cls(grid, up, ndimage.minimum_filter(low, window), high)

    def compare(self, points: Array, pose: Array) -> tuple[Array, Array]:
        """How far each point is above the band (or below: negative), and its cell's flat index.

        `pose` takes the points to the band's camera. A point outside the grid gets NaN and 0.
        """
        return compare_heights(
            np.ascontiguousarray(points, float),
            np.ascontiguousarray(pose),
            lens_of(self.grid),
            self.up,
            self.low,
            self.high,
        )
