"""The upper die and the ram, which are in the die space by right, at whatever height."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply
from forge_perception.forging.preprocess.grid import Grid2D
from forge_perception.forging.preprocess.voxels import voxel_sample
from forge_perception.forging.state.residual import Residual
from forge_perception.forging.state.surface import fit_normals

CELL = 0.005  # m of the footprint's grid
REACH = 1.5  # m from the work frame's origin within which walls are kept
LEAN = 0.35  # the most of a wall's normal that is vertical
HANGING = 3  # times `min_object` of free space under a body that hangs
ON_WALL = 0.7  # share of a body's lower edge that must be under taught walls


def wall_points(points: Array, sensor_pose: Array) -> Array:
    """A sample of those, in the camera's frame, that are on upright faces above the die face."""
    work = apply(sensor_pose, points)
    points = points[(work[:, 2] > 0) & (abs(work).max(1) < REACH)]
    if len(points) < 3:
        return points[:0]
    points = points[voxel_sample(points, CELL)]
    return points[abs(fit_normals(points, points, 10)[0] @ sensor_pose[2, :3]) < LEAN]


def lower_edge(residual: Residual, body: Array) -> Array:
    """Its lowest rows, if they hang free of the die. None of a body that rests on something."""
    heights, size = residual.in_work_frame(body)[:, 2], residual.settings.min_object
    rows = body[heights < np.percentile(heights, 1) + size]
    # Over a through hole, a part is far from what the camera saw there, but it is low.
    free = min(float(np.median(residual.excess[rows])), np.percentile(heights, 1))
    return rows if free > HANGING * size else rows[:0]


@dataclass(frozen=True)
class Footprint:
    """Where the walls that hung over the die in the taught frames stand, seen from above.

    A ram moves straight down, so its walls keep their footprint. A gripper or tongs only cross it.
    """

    grid: Grid2D
    cells: Array

    @classmethod
    def of(cls, walls: Array, pitch: float) -> "Footprint":
        """`walls` are in the work frame."""
        grid = Grid2D(np.full(2, -REACH), CELL, (round(2 * REACH / CELL),) * 2)
        return cls(grid, ndimage.maximum_filter(grid.cover(walls), 3 + 2 * int(pitch / CELL)))

    def holds(self, residual: Residual, body: Array) -> bool:
        edge = residual.in_work_frame(lower_edge(residual, body))
        return bool(len(edge) and self.grid.read(self.cells, edge, False).mean() > ON_WALL)


def without_upper_die(residual: Residual, bodies: list[Array]) -> tuple[list[Array], Array]:
    """Of a teaching frame, where any hanging wall is the press: the other bodies, and the walls."""
    others, walls = [], [np.empty((0, 3))]
    for body in bodies:
        pose = residual.empty.sensor_pose
        # With the rest of the wall, as a ram that is a little lower adds only a line of points.
        points, margin = residual.image.points, residual.settings.min_object
        box = points[body].min(0) - margin, points[body].max(0) + margin
        around = points[((points > box[0]) & (points < box[1])).all(1)]
        own = wall_points(apply(residual.drift, around), pose)
        if Footprint.of(apply(pose, own), residual.pitch).holds(residual, body):
            walls.append(
                own[own @ pose[2, :3] + pose[2, 3] > residual.in_work_frame(body)[:, 2].min()]
            )
        else:
            others.append(body)
    return others, np.concatenate(walls)
