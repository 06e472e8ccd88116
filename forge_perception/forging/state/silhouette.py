"""What says where a workpiece is: its own points, and the places around them where it is not."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.forging.preprocess.bounding_box import oriented_box
from forge_perception.forging.preprocess.grid import Grid2D

MAX_POINTS = 600  # of the workpiece; the rest are thinned alike
REACH = 0.014  # m from the workpiece within which the die's points count
WALL = 3.0  # a point this many pitches below its neighbour is on a wall
BLANK_WEIGHT = 0.1  # of a place without points: mostly a shadow, but perhaps glare on the workpiece


@dataclass(frozen=True)
class Silhouette:
    """In millimetres. Rows up to `own` are the workpiece's, then up to `real` the die's."""

    # (N, 5) x y z, the area it stands for as a share of the workpiece's, and the trust in its z
    points: Array
    own: int
    real: int
    pitch: float
    area: float

    @cached_property
    def centroid(self) -> Array:
        return np.asarray(self.points[: self.own, :2].mean(0))

    @cached_property
    def box(self) -> tuple[Array, float, Array]:
        return oriented_box(self.points[: self.own, :2])

    def thinned(self, count: int) -> "Silhouette":
        """With at most about `count` of the workpiece's points."""
        if self.own <= count:
            return self
        # Steps of the golden ratio do not fall in with the rows of a scan, as a stride would.
        kept = np.arange(len(self.points)) * 0.6180339887 % 1 < count / self.own
        points = self.points[kept] * [1, 1, 1, self.own / kept[: self.own].sum(), 1]
        own, real = int(kept[: self.own].sum()), int(kept[: self.real].sum())
        return replace(self, points=points, own=own, real=real)


def off_walls(piece: Array, grid: Grid2D, pitch: float) -> Array:
    """From 1 on a top to 0 on a wall, which a slanted camera sees and no height can describe."""
    cells, tops = grid.locate(piece)[0], np.full(grid.shape, -np.inf)
    np.maximum.at(tops, cells, piece[:, 2])
    drops = ndimage.maximum_filter(tops, 5)[cells] - piece[:, 2]
    return np.asarray(1 / (1 + (drops / (WALL * pitch)) ** 4))


def silhouette(piece: Array, ground: Array, pitch: float) -> Silhouette:
    """`ground` are points of the die and of what is below it, `pitch` apart."""
    grid = Grid2D.around(piece, pitch / 2, REACH + pitch)
    to_piece = grid.distance_transform(piece)
    # A slanted camera sees under an overhang, and what it sees there is no sign of an edge.
    covered = ndimage.binary_erosion(to_piece <= 1.5 * grid.cell, np.ones((3, 3)))
    beside = (to_piece < REACH + pitch / 2) & ~covered
    around = ground[grid.read(beside, ground, False)]
    blank = grid.cell_centers(
        beside & (grid.distance_transform(around) > 0.9 * pitch) & (to_piece > 0.6 * pitch)
    )
    area = len(piece) * pitch**2
    own, real = len(piece), len(piece) + len(around)
    points = np.zeros((real + len(blank), 5))
    points[:own, :3], points[own:real, :2], points[real:, :2] = piece, around[:, :2], blank
    points *= 1e3
    points[:real, 3] = 1 / own
    points[:own, 4] = off_walls(piece, grid, pitch)
    points[real:, 3] = BLANK_WEIGHT * grid.cell**2 / area
    return Silhouette(points, own, real, pitch * 1e3, area * 1e6).thinned(MAX_POINTS)
