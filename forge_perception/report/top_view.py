"""A cloud as a shaded picture from above."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import axes_about
from forge_perception.holes.measure.circle import Circle
from forge_perception.report.records import Record, hole_rows

MAX_POINTS = 2_000_000
SHEET = np.array([0.82, 0.84, 0.87])


@dataclass(frozen=True)
class TopView:
    rows: Array  # (H, W) the cloud's highest point in each pixel, or -1; the first row is the top
    shade: Array  # (H, W) from 0 to 1
    extent: tuple[float, float, float, float]  # left, right, bottom, top

    def paint(self, colors: Array) -> Array:
        """(H, W, 3) from one colour per pixel, or one for all."""
        return np.where(self.rows[..., None] >= 0, colors * self.shade[..., None], 1.0)


def some_rows(count: int) -> Array:
    """At random, because every n-th point of a lattice would draw stripes."""
    if count <= MAX_POINTS:
        return np.arange(count)
    return np.flatnonzero(np.random.default_rng(0).random(count, np.float32) < MAX_POINTS / count)


def top_view(points: Array, pixels: int = 900) -> TopView:
    rows = some_rows(len(points))
    rows = rows[np.isfinite(points[rows] @ np.ones(3))]
    if not len(rows):
        return TopView(np.full((1, 1), -1), np.ones((1, 1)), (0, 1, 0, 1))
    x, y, z = points[rows].T.astype(float)
    (left, right), (bottom, top) = (
        np.percentile(axis[:: len(axis) // 5000 + 1], [0.1, 99.9]) for axis in (x, y)
    )
    size = max(right - left, top - bottom, 1e-6)
    left, right, bottom, top = np.array([left, right, bottom, top]) + 0.02 * size * np.array(
        [-1, 1, -1, 1]
    )
    cell = size / pixels
    shape = int((top - bottom) / cell) + 1, int((right - left) / cell) + 1
    on = (left <= x) & (x < right) & (bottom < y) & (y <= top)
    flat = ((top - y[on]) / cell).astype(int) * shape[1] + ((x[on] - left) / cell).astype(int)
    heights, chosen = np.full(shape, -np.inf), np.full(shape, -1)
    np.maximum.at(heights.ravel(), flat, z[on])
    highest = z[on] == heights.ravel()[flat]
    chosen.ravel()[flat[highest]] = rows[on][highest]
    # Each point spreads over the pixels that it stands for, and no further: a void stays a void.
    distance, nearest = ndimage.distance_transform_edt(chosen < 0, return_indices=True)
    blocks = np.bincount(flat // shape[1] // 32 * shape[1] + flat % shape[1] // 32)
    reach = max(1.0, 0.85 * 32 / np.sqrt(np.median(blocks[blocks > 0])))
    heights = heights[tuple(nearest)]
    down, across = np.gradient(ndimage.gaussian_filter(heights, max(0.6, reach * 0.7)), cell)
    low, high = np.percentile(heights[chosen >= 0], [2, 98])
    level = np.clip((heights - low) / max(high - low, 0.02 * size), 0, 1)
    shade = np.clip(0.75 + 0.25 * level + 0.25 * np.tanh(down + across), 0, 1)
    extent = left, left + shape[1] * cell, top - shape[0] * cell, top
    return TopView(np.where(distance <= reach, chosen[tuple(nearest)], -1), shade, extent)


def part_view(points: Array, record: Record) -> tuple[TopView, list[Array]]:
    """The scan, seen along its holes' axes if they lean far from z; and each row's rim (K, 2)."""
    normal = np.sum([hole["normal"] for hole in record["holes"]] or [[0, 0, 1]], 0)
    axes = np.eye(3) if normal[2] >= 0.85 * np.linalg.norm(normal) else axes_about(normal)
    rims = []
    for row in hole_rows(record):
        own = normal if row["nx"] is None else np.array([row["nx"], row["ny"], row["nz"]])
        circle = Circle(
            np.array([row[f"{axis}_mm"] for axis in "xyz"]),
            own,
            (row["diameter_mm"] or row["nominal_mm"]) / 2,
        )
        rims.append(circle.points(np.linspace(0, 2 * np.pi, 60)) @ axes[:, :2])
    with np.errstate(invalid="ignore"):
        return top_view(points[some_rows(len(points))] @ axes), rims
