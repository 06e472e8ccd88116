"""The picture that `calibrate die` and `teach` write, for the user to check."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy import ndimage
from scipy.spatial import cKDTree

from forge_perception.cloud.transforms import apply
from forge_perception.forging.reference.die import Die, inside
from forge_perception.forging.reference.stage import Stage
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.report import colors
from forge_perception.report.pictures import draw_axes, save, show
from forge_perception.report.top_view import SHEET, top_view

PART, FLASH, UNWATCHED = colors.rgb(colors.ORANGE), colors.rgb("#f3d08a"), colors.rgb("#b9a7d6")


def draw_camera_view(axes: Any, die: Die, settings: SegmenterSettings) -> None:
    (rows, seen), heights = die.empty.fill, die.empty.points[:, 2]
    relief = heights[rows] - ndimage.gaussian_filter(heights[rows], 0.01 / die.empty.cell)
    shade = 0.8 + 0.1 * np.tanh(heights[rows] / 0.1) + 0.1 * np.tanh(relief / 0.003)
    image = np.where(die.watched(settings)[..., None], SHEET / SHEET.max(), UNWATCHED)
    for seat in die.seats:
        image[seat.cells] = PART if seat.name else colors.rgb(colors.BLUE)
        row, column = np.argwhere(seat.cells).mean(0)
        axes.text(column, row, seat.name, ha="center", va="center", weight="bold", parse_math=False)
    axes.imshow(np.where(seen[..., None], image * shade[..., None], 1))
    axes.set_title(
        "From the camera. Violet: overhead, or outside the die space. White: no points.",
        fontsize=10,
        loc="left",
    )
    (top, left), (bottom, right) = die.empty.view
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()


def draw_from_above(axes: Any, die: Die, stage: Stage | None) -> None:
    box = die.bounds + np.array([[-0.1, -0.1, -0.15], [0.1, 0.1, 0.06]])
    points = die.empty.points
    points = points[inside(points, box)]
    paint = np.tile(SHEET, (len(points), 1))
    title = "The work frame from above. Each blue outline should follow an impression."
    if stage:
        own = stage.surface
        part = apply(die.sensor_pose @ stage.seat, own.points)
        bare = cKDTree(part[:, :2]).query(points[:, :2])[0] > 1.5 * own.pitch
        points = np.concatenate([points[bare], part])
        paint = np.concatenate([paint[bare], np.where(own.core[:, None], PART, FLASH)])
        title = f"From above, with the stage {stage.name} and its grasp frame."
    view = top_view(points)
    show(axes, view, paint[view.rows] if len(points) else SHEET, title)
    for each in die.top_view.impressions:
        outline = each.grid.cell_centers(abs(each.distance) < 0.0006)
        axes.plot(*outline.T * 1e3, ".", color=colors.BLUE, markersize=1)
    if stage:
        draw_axes(axes, die.sensor_pose @ stage.seat @ stage.grasp, stage.extent[0])
        names = {"the part": PART, "flash, or free to vary": FLASH}
        axes.legend(handles=[Patch(color=tuple(c), label=n) for n, c in names.items()], fontsize=8)


def die_picture(
    path: Path, die: Die, settings: SegmenterSettings, stage: Stage | None = None
) -> None:
    figure = Figure((14, 6), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw_camera_view(left, die, settings)
    draw_from_above(right, die, stage)
    save(figure, path)
