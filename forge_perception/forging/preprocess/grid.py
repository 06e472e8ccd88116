"""Points seen from above, on a grid: which cells they cover and which of them hang together."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from forge_perception.arrays import Array
from forge_perception.jit import njit


@njit(cache=True, nogil=True)
def cells_of(
    places: Array, origin: Array, cell: float, shape: tuple[int, int]
) -> tuple[Array, Array]:
    x, y, rows, columns = origin[0], origin[1], shape[0], shape[1]
    cells, on, count = np.empty((2, len(places)), np.int64), np.zeros(len(places), np.bool_), 0
    for i in range(len(places)):
        row, column = np.rint((places[i, 0] - x) / cell), np.rint((places[i, 1] - y) / cell)
        if 0 <= row < rows and 0 <= column < columns:
            cells[0, count], cells[1, count], on[i] = row, column, True
            count += 1
    return cells[:, :count], on


@dataclass(frozen=True)
class Grid2D:
    origin: Array  # (2,) of the first cell's centre
    cell: float
    shape: tuple[int, int]

    @classmethod
    def around(cls, points: Array, cell: float, margin: float) -> "Grid2D":
        low = np.array([points[:, 0].min(), points[:, 1].min()], float) - margin
        high = np.array([points[:, 0].max(), points[:, 1].max()], float) + margin
        rows, columns = np.ceil((high - low) / cell).astype(int) + 1
        return cls(low, cell, (int(rows), int(columns)))

    def locate(self, points: Array) -> tuple[tuple[Array, Array], Array]:
        """The cells of the points that lie on the grid, and which those points are."""
        cells, on = cells_of(
            np.asarray(points[:, :2], float, "C"), self.origin, self.cell, self.shape
        )
        return (cells[0], cells[1]), on

    def nearest(self, layers: Array, points: Array) -> Array:
        """The layers (X, Y, K) at each point's cell; off the grid, at the one on its edge."""
        rows, columns = (
            np.rint((points[:, k] - self.origin[k]) / self.cell).clip(0, size - 1).astype(int)
            for k, size in enumerate(self.shape)
        )
        return layers.reshape(-1, layers.shape[2]).take(rows * self.shape[1] + columns, 0)

    def cover(self, points: Array) -> Array:
        covered = np.zeros(self.shape, bool)
        covered[self.locate(points)[0]] = True
        return covered

    def distance_transform(self, points: Array) -> Array:
        """Each cell's distance to the nearest covered one."""
        covered = self.cover(points)
        if not covered.any():
            return np.full(self.shape, np.inf)
        return np.asarray(ndimage.distance_transform_edt(~covered) * self.cell)

    def hull(self, points: Array) -> Array:
        """The cells of the least convex shape around the points."""
        x, y = (self.origin[k] + np.arange(size) * self.cell for k, size in enumerate(self.shape))
        inside = np.ones(self.shape, bool)
        for a, b, c in ConvexHull(points[:, :2], qhull_options="QJ").equations:
            inside &= a * x[:, None] + c < 1e-6 - b * y
        return inside

    def cell_centers(self, cells: Array) -> Array:
        """(K, 2) centres of the cells of a mask."""
        return np.asarray(self.origin + np.argwhere(cells) * self.cell)

    def read(self, values: Array, points: Array, outside: float) -> Array:
        cells, on = self.locate(points)
        found = np.full(len(points), outside, values.dtype)
        found[on] = values[cells]
        return found

    def sample(self, values: Array, places: Array) -> Array:
        """Between the cells, at places (..., 2); off the grid, the value at its edge."""
        cells = np.moveaxis((places - self.origin) / self.cell, -1, 0)
        return np.asarray(ndimage.map_coordinates(values, cells, order=1, mode="nearest"))


def clusters(points: Array, link: float) -> list[Array]:
    """Rows of the groups of points that lie about `link` or less apart, the largest first."""
    if not len(points):
        return []
    grid = Grid2D.around(points, link / 3, link)
    groups, count = ndimage.label(ndimage.maximum_filter(grid.cover(points), 3))
    member = groups[grid.locate(points)[0]]
    order = np.argsort(member, kind="stable")
    split = np.split(order, np.cumsum(np.bincount(member, minlength=count + 1))[1:-1])
    return sorted(split, key=len, reverse=True)


def face_pitch(points: Array) -> float:
    """The pitch on the die face, of points that are levelled on it."""
    return pitch_of(points[abs(points[:, 2]) < 0.002])


def pitch_of(points: Array) -> float:
    """The typical distance between the points of a surface."""
    cell = 0.03
    keys = np.floor(points[:, 0] / cell + 64).astype(int) * 128 + np.floor(
        points[:, 1] / cell + 64
    ).astype(int)
    return float(cell / np.sqrt(np.median(np.bincount(keys)[keys])))
