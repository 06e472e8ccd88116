"""The empty die seen from above: its impressions, and the heights that PBNet compares with."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.forging.preprocess.grid import Grid2D, clusters, face_pitch
from forge_perception.forging.reference.impression import Impression, map_impression

CELL = 0.004
REACH = 0.8  # m from the origin, sideways
HEIGHT = 0.3  # m over the face; what is higher is not labelled


@dataclass(frozen=True)
class TopView:
    impressions: list[Impression]  # the largest first
    grid: Grid2D
    heights: Array  # the highest point in or beside each cell; inf where the camera saw nothing

    @classmethod
    def of(cls, points: Array, cavity: Array, eye: Array | None = None) -> "TopView":
        """From points (N, 3) in the work frame, and which of them are on impressions.

        `eye` is the camera's place.
        """
        near = (abs(points[:, :2]).max(1) < REACH) & (abs(points[:, 2]) < HEIGHT)
        points, cavity = points[near], cavity[near]
        pitch, own = face_pitch(points), points[cavity]
        groups = clusters(own, max(0.012, 2.5 * pitch))
        mapped = [
            map_impression(own[rows], points[~cavity], pitch, eye)
            for rows in groups
            if len(rows) > max(len(groups[0]) / 20, 2e-4 / pitch**2)
        ]
        grid = Grid2D.around(points, CELL, 0)
        # A wider gap than the points' own is a shadow, or glare.
        hidden = grid.distance_transform(points) > max(0.85 * pitch, min(1.2 * pitch, 1.5 * CELL))
        heights = np.full(grid.shape, -np.inf, np.float32)
        np.maximum.at(heights, grid.locate(points)[0], points[:, 2])
        heights = ndimage.maximum_filter(heights, 3 + 2 * int(pitch / CELL))
        unseen = ndimage.binary_dilation(hidden, border_value=True)
        impressions = [each for each in mapped if each.depth.any()]
        return cls(impressions, grid, np.where(unseen & ~unseen.all(), np.inf, heights))

    @cached_property
    def surface(self) -> tuple[Grid2D, Array]:
        """On a finer grid (X, Y, 3): the top, the distance to a cell that was seen, the depth."""
        grid = Grid2D.around(self.grid.cell_centers(np.isfinite(self.heights)), CELL / 2, 0.06)
        centers = grid.cell_centers(np.ones(grid.shape, bool))
        tops = self.grid.read(self.heights, centers, np.inf).reshape(grid.shape)
        unseen, nearest = ndimage.distance_transform_edt(np.isinf(tops), return_indices=True)
        tops, depths = tops[tuple(nearest)].ravel(), np.zeros(len(centers))
        for each in self.impressions:
            floor = each.grid.read(each.shallowest, centers, 0)
            tops = np.where(floor > 0, np.minimum(tops, -floor), tops)
            depths += each.grid.read(each.depth, centers, 0)
        layers = np.column_stack([tops, unseen.ravel() * grid.cell, depths])
        return grid, layers.astype(np.float32).reshape(*grid.shape, 3)

    def compared(self, points: Array) -> Array:
        """The points (N, 7), with a one, their rise over the empty die, their distance from what
        was in sight of it, and the depth of the impression under them.
        """
        grid, surface = self.surface
        joined = np.ones((len(points), 7), np.float32)
        joined[:, :3], joined[:, 4:] = points, grid.nearest(surface, points)
        joined[:, 4] = np.maximum(points[:, 2] - joined[:, 4], 0)
        return joined
