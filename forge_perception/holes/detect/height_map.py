"""A scan seen along one direction: the top of each cell, and the points that each cell holds."""

from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, axes_about, rigid
from forge_perception.errors import CloudError
from forge_perception.holes.detect.spacing import hash_to_unit
from forge_perception.holes.measure.circle import Circle
from forge_perception.jit import njit

VOID = np.float32(-1e9)
MIN_STEP = 0.0004  # m that a surface must drop at an edge
MAX_CELLS = 120_000_000
DEEPEST = 0.05  # m down to which a hole that leans in the map is searched for a floor
BUCKET = 8  # cells along a side of the squares by which points are looked up
BORDER = 4  # empty cells kept on every side, so that no loop has to check its bounds


@njit(cache=True, nogil=True)
def project(
    points: Array, to_cells: Array, rows: int, columns: int, ceiling: float
) -> tuple[Array, Array, Array]:
    """Top heights, and the points' rows sorted by bucket with each bucket's first place."""
    top = np.full((rows, columns), VOID)
    across = columns // BUCKET + 1
    buckets = np.full(len(points), -1, np.int32)
    starts = np.zeros((rows // BUCKET + 1) * across + 2, np.int32)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        u = to_cells[0, 0] * x + to_cells[0, 1] * y + to_cells[0, 2] * z + to_cells[0, 3]
        v = to_cells[1, 0] * x + to_cells[1, 1] * y + to_cells[1, 2] * z + to_cells[1, 3]
        w = to_cells[2, 0] * x + to_cells[2, 1] * y + to_cells[2, 2] * z + to_cells[2, 3]
        if BORDER <= u < rows - BORDER and BORDER <= v < columns - BORDER and -1e6 < w < ceiling:
            row, column = int(u), int(v)
            top[row, column] = max(top[row, column], np.float32(w))
            buckets[i] = row // BUCKET * across + column // BUCKET
            starts[buckets[i] + 2] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    order = np.empty(starts[-1], np.int32)
    for i in range(len(points)):
        if buckets[i] >= 0:
            order[starts[buckets[i] + 1]] = i
            starts[buckets[i] + 1] += 1
    return top, order, starts


@njit(cache=True, nogil=True)
def dilate_negated(top: Array) -> Array:
    """Minus the 3 x 3 maximum. Twice over, that closes gaps and pits up to two cells wide."""
    out = -top
    line = np.empty(top.shape[1], np.float32)
    for row in range(1, top.shape[0] - 1):
        for column in range(top.shape[1]):
            line[column] = max(top[row - 1, column], top[row, column], top[row + 1, column])
        for column in range(top.shape[1] - 2):
            out[row, column + 1] = -max(line[column], line[column + 1], line[column + 2])
    return out


@njit(cache=True, nogil=True)
def gather(
    points: Array, order: Array, spans: Array, to_local: Array, limits: Array
) -> tuple[Array, Array]:
    """Rows, and x y z radius key, of the spans' points within (inner, outer, height) limits."""
    total = (spans[:, 1] - spans[:, 0]).sum()
    index, local = np.empty(total, np.int32), np.empty((total, 5))
    count = 0
    for span in range(len(spans)):
        for i in order[spans[span, 0] : spans[span, 1]]:
            a, b, c = points[i, 0], points[i, 1], points[i, 2]
            x = to_local[0, 0] * a + to_local[0, 1] * b + to_local[0, 2] * c + to_local[0, 3]
            y = to_local[1, 0] * a + to_local[1, 1] * b + to_local[1, 2] * c + to_local[1, 3]
            z = to_local[2, 0] * a + to_local[2, 1] * b + to_local[2, 2] * c + to_local[2, 3]
            radius = np.sqrt(x * x + y * y)
            if limits[0] <= radius <= limits[1] and abs(z) <= limits[2]:
                index[count] = i
                local[count, 0], local[count, 1], local[count, 2] = x, y, z
                local[count, 3], local[count, 4] = radius, hash_to_unit(a * 1e6, b * 1e6, c * 1e6)
                count += 1
    return index[:count], local[:count]


@njit(cache=True, nogil=True)
def under_surface(top: Array, cells: Array, step: float) -> Array:
    """Which places (N, 3) are a step below their own cell and all four next to it."""
    under = np.empty(len(cells), np.bool_)
    for i in range(len(cells)):
        r, c = int(cells[i, 0]), int(cells[i, 1])
        lowest = min(top[r, c], top[r - 1, c], top[r + 1, c], top[r, c - 1], top[r, c + 1])
        under[i] = cells[i, 2] < lowest - step
    return under


@dataclass(frozen=True)
class HeightMap:
    points: Array
    cell: float  # m
    to_cells: Array  # (4, 4) from the scan's frame to (row, column, height), all in cells
    top: Array  # (rows, columns), VOID where the scan has nothing
    order: Array
    starts: Array

    @classmethod
    def of(cls, points: Array, sample: Array, view: Array, cell: float) -> "HeightMap":
        axes = axes_about(view)
        low, high = np.percentile(sample @ axes, [0.3, 99.7], axis=0)
        margin = 0.08 * (high - low).max() + 2 * BORDER * cell
        rows, columns = np.ceil((high - low + 2 * margin)[:2] / cell)
        if rows * columns > MAX_CELLS:
            raise CloudError(
                f"the scan spans {rows * cell:.3g} x {columns * cell:.3g} m at "
                f"{cell * 1e3:.2g} mm, "
                f"past the limit of {MAX_CELLS:,} cells: crop it to the part"
            )
        to_cells = rigid(axes.T / cell, (margin - low) / cell)
        ceiling = (
            high[2] - low[2] + (high - low).max() + margin
        ) / cell  # above it are reflections
        top, order, starts = project(points, to_cells, int(rows), int(columns), ceiling)
        return cls(points, cell, to_cells, dilate_negated(dilate_negated(top)), order, starts)

    @property
    def view(self) -> Array:
        return np.asarray(self.to_cells[2, :3] * self.cell)

    @property
    def step(self) -> float:
        """Cells that a surface must drop at an edge."""
        return max(MIN_STEP / self.cell, 0.75)

    def height_over(self, places: Array) -> Array:
        """Metres from each of those places (N, 3) up to the surface; far below zero at a void."""
        u, v, w = apply(self.to_cells, places).T
        rows, columns = (
            np.clip(k, 0, size - 1).astype(int)
            for k, size in zip((u, v), self.top.shape, strict=True)
        )
        return np.asarray((self.top[rows, columns] - w) * self.cell)

    def annulus(self, circle: Circle, width: float, height: float) -> tuple[Array, Array]:
        """What `gather` gives within `width` of a circle and `height` of its plane."""
        size = BUCKET * self.cell
        angles = np.linspace(0, 2 * np.pi, int(2 * np.pi * circle.radius / size) + 12)
        path = np.floor(apply(self.to_cells, circle.points(angles))[:, :2] / BUCKET).astype(int)
        tilt = np.linalg.norm(self.to_cells[:2, :3] @ circle.normal) * self.cell
        reach = int((width + tilt * height) / size) + 2
        around = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
        shape = np.array(self.top.shape) // BUCKET + 1
        near = np.clip(path[:, None] + around, 0, shape - 1) @ np.array([shape[1], 1])
        buckets = np.flatnonzero(np.bincount((near - near.min()).ravel())) + near.min()
        spans = np.column_stack([self.starts[buckets], self.starts[buckets + 1]])
        limits = np.array([circle.radius - width, circle.radius + width, height])
        return gather(self.points, self.order, spans, circle.to_local, limits)

    def disc(self, circle: Circle) -> tuple[Array, Array]:
        """What `gather` gives within a circle, at any height."""
        tilt = np.linalg.norm(self.to_cells[:2, :3] @ circle.normal)
        reach = circle.radius / self.cell + tilt * DEEPEST + 1
        shape = np.array(self.top.shape) // BUCKET + 1
        middle = apply(self.to_cells, circle.center)[:2]
        low, high = np.clip(np.add.outer([-reach, reach], middle) // BUCKET, 0, shape - 1).astype(
            int
        )
        rows = np.arange(low[0], high[0] + 1)[:, None] * shape[1]
        spans = self.starts[rows + np.array([low[1], high[1] + 1])]
        limits = np.array([0, circle.radius, np.inf])
        return gather(self.points, self.order, spans, circle.to_local, limits)

    def covered(self, index: Array) -> Array:
        """Which of those points lie under a surface, where no sensor on this side can see."""
        return np.asarray(
            under_surface(self.top, apply(self.to_cells, self.points[index]), self.step)
        )
