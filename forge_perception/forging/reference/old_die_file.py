"""Die files of formats 1 and 2, which hold the view from above and nothing of the camera."""

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, rigid, turn
from forge_perception.forging.preprocess.depth_image import DepthImage, in_view, ray_grid
from forge_perception.forging.preprocess.grid import Grid2D
from forge_perception.forging.reference.die import Die
from forge_perception.forging.reference.empty_die import EmptyDie, with_room_above
from forge_perception.forging.reference.top_view import CELL, HEIGHT, TopView

FAR = 15.0  # m above the die of the camera that stands in for an unknown one
NOISE = 0.0005  # m; they do not hold it, and this is the Mech-Eye's


def die_from_top_view(top_view: TopView, sensor_pose: Array | None) -> Die:
    """Renders the heights as the camera would see them."""
    fine = Grid2D.around(top_view.grid.cell_centers(np.isfinite(top_view.heights)), CELL / 4, 0)
    centers = fine.cell_centers(np.ones(fine.shape, bool))
    heights = top_view.grid.read(top_view.heights, centers, np.inf)
    for each in top_view.impressions:
        depth = each.grid.read(each.depth, centers, 0)
        heights = np.where((depth > 0) & np.isfinite(heights), -depth, heights)
    points = np.column_stack([centers, heights])[np.isfinite(heights)]
    if sensor_pose is None or not in_view(apply(np.linalg.inv(sensor_pose), points)).all():
        sensor_pose = rigid(turn(x=np.pi), [0, 0, FAR])
    points = apply(np.linalg.inv(sensor_pose), points)
    grid = with_room_above(ray_grid(points, CELL / 2, CELL / 2), points, sensor_pose, HEIGHT)
    pitch = max((each.pitch for each in top_view.impressions), default=0.0)
    # Each cell holds the highest point around it, so an edge is too far out by up to that much.
    blur = 3 * CELL + pitch
    empty = EmptyDie(DepthImage.of(points, grid), sensor_pose, NOISE, blur)
    return Die(empty, top_view, np.empty((0, 3)), has_camera=False)
