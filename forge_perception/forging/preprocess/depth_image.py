"""A cloud as its camera saw it: a grid of rays, with at most one point on each.

The camera is at the origin and looks along z. A ray is (y / z, x / z), so rows and columns run as
in its image. The cloud need not be organized, and the order of its points plays no part.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import rigid, turn
from forge_perception.forging.preprocess.grid import Grid2D
from forge_perception.jit import njit

MAX_CELLS = 1_200_000
MAX_TANGENT = 2.0  # of a ray's angle from the axis; no depth camera sees wider


@njit(cache=True, nogil=True)
def pixel_of(x: float, y: float, z: float, lens: Array) -> tuple[float, float]:
    """Row and column, whose whole parts are the cell. `lens` is that of `lens_of`."""
    if not z > 0:
        return -1.0, -1.0
    scale = lens[2] / z
    return y * scale + lens[0], x * scale + lens[1]


def lens_of(grid: Grid2D) -> Array:
    """The principal point's row and column, and the focal length, in cells."""
    return np.append(0.5 - grid.origin / grid.cell, 1 / grid.cell)


@njit(cache=True, nogil=True)
def thin_by_ray(cloud: Array, lens: Array, height: int, width: int) -> tuple[Array, Array, Array]:
    """Keeps the point nearest to each cell's centre: `index`, `points` and `source`."""
    index = np.full(height * width, -1, np.int32)
    nearest = np.ones(height * width, np.float32)
    for i in range(len(cloud)):
        row, column = pixel_of(cloud[i, 0], cloud[i, 1], cloud[i, 2], lens)
        if 0 <= row < height and 0 <= column < width and cloud[i, 2] < np.inf:
            cell = int(row) * width + int(column)
            miss = np.float32((row - int(row) - 0.5) ** 2 + (column - int(column) - 0.5) ** 2)
            if miss < nearest[cell]:
                nearest[cell], index[cell] = miss, i
    source = index[index >= 0]
    points, count = np.empty((len(source), 3)), 0
    for cell in range(len(index)):
        if index[cell] >= 0:
            for axis in range(3):
                points[count, axis] = cloud[index[cell], axis]
            index[cell], count = count, count + 1
    return index.reshape(height, width), points, source


@njit(cache=True, nogil=True)
def block_sums(mask: Array, side: int) -> Array:
    sums = np.zeros((-(-mask.shape[0] // side), -(-mask.shape[1] // side)), np.int32)
    for row in range(mask.shape[0]):
        for block in range(sums.shape[1]):
            for column in range(block * side, min(block * side + side, mask.shape[1])):
                sums[row // side, block] += mask[row, column]
    return sums


@dataclass(frozen=True)
class DepthImage:
    grid: Grid2D
    index: Array  # (H, W) each cell's row in `points`, or -1
    points: Array  # (M, 3), in the order of their cells
    source: Array  # (M,) each point's row in the cloud

    @classmethod
    def of(cls, cloud: Array, grid: Grid2D) -> "DepthImage":
        cloud = np.ascontiguousarray(cloud).view()
        cloud.flags.writeable = False  # as `as_points` gives it, for one compiled version less
        return cls(grid, *thin_by_ray(cloud, lens_of(grid), *grid.shape))

    @cached_property
    def lens(self) -> Array:
        return lens_of(self.grid)

    @cached_property
    def filled(self) -> Array:
        return np.asarray(self.index >= 0)

    @cached_property
    def cells(self) -> Array:
        """Each point's flat index."""
        return np.flatnonzero(self.filled)

    @cached_property
    def spacing(self) -> float:
        """The cells from one point to the next, where the camera sees a surface."""
        spacing = 2.0
        for _ in range(2 if len(self.points) else 0):
            side = round(10 * spacing)
            counts = np.sort(block_sums(self.filled, side), axis=None)
            typical = counts[np.searchsorted(np.cumsum(counts), len(self.points) / 2)]
            spacing = side / np.sqrt(typical)
        return float(spacing)

    def pitch_at(self, depth: float) -> float:
        """The metres between points, across the rays, that far from the camera."""
        return self.spacing * self.grid.cell * depth

    def area_of(self, rows: Array) -> float:
        """What those points cover, across the rays, in m2."""
        return float(np.square(self.points[rows, 2]).sum() * self.pitch_at(1) ** 2)

    def spread(self, values: Array, blank: float = np.nan) -> Array:
        """One value for each point, as an image."""
        image = np.full((*self.grid.shape, *values.shape[1:]), blank, values.dtype)
        image[self.filled] = values
        return image


def rays_of(points: Array) -> Array:
    return np.asarray(points[:, 1::-1] / points[:, 2:])


def in_view(points: Array) -> Array:
    """Which points a camera at the origin could have seen."""
    return np.asarray(np.maximum(abs(points[:, 0]), abs(points[:, 1])) < MAX_TANGENT * points[:, 2])


def ray_grid(points: Array, finest: float = 0.0, coarsest: float = np.inf) -> Grid2D:
    """Cells a little finer than the points, and within those sizes in m at their depth."""
    rays, depth = rays_of(points), float(np.median(points[:, 2]))
    area = max(float(np.ptp(rays[:, 0]) * np.ptp(rays[:, 1])), 1e-12)
    cell = np.clip(0.85 * np.sqrt(area / len(rays)), finest / depth, coarsest / depth)
    cell = max(cell, np.sqrt(area / MAX_CELLS), float(np.ptp(rays, axis=0).max()) / 4000)
    return Grid2D.around(rays, float(cell), 2 * cell)


def viewpoint_of(points: Array) -> Array:
    """The camera's pose in the points' frame: the origin, or else a place far above them."""
    if in_view(points).mean() > 0.99:
        return rigid()
    height = 10 * np.ptp(points, axis=0).max()
    return rigid(turn(x=np.pi), points.mean(0) + np.array([0, 0, height]))
