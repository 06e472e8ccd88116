"""Pictures of results, in millimetres."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply
from forge_perception.forging.network.architecture import Label
from forge_perception.forging.result import Body
from forge_perception.report import colors
from forge_perception.report.records import Record, hole_rows
from forge_perception.report.top_view import SHEET, TopView, part_view, top_view
from forge_perception.storage import replacing


def show(axes: Any, view: TopView, pixel_colors: Array, title: str) -> None:
    axes.imshow(view.paint(pixel_colors), extent=np.array(view.extent) * 1e3)
    axes.set_title(textwrap.fill(title, 90), fontsize=10, loc="left", parse_math=False)
    axes.set(xlabel="x (mm)", ylabel="y (mm)")
    axes.autoscale(False)


def canvas(view: TopView, panels: int = 1) -> tuple[Figure, Any]:
    height = float(np.clip(7 * view.rows.shape[0] / view.rows.shape[1], 2, 7)) + 1.2
    figure = Figure((8 * panels, height), layout="constrained")
    return figure, figure.subplots(1, panels, squeeze=False)[0]


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=100)


def labelled_view(points: Array, labels: Array) -> tuple[TopView, Array]:
    """Of the points in the workspace, or of all if there are none; and which rows those are."""
    rows = np.flatnonzero(labels != Label.INVALID)
    rows = rows if len(rows) else np.arange(len(labels))
    return top_view(points[rows]), rows


def key_to(classes: tuple[str, ...]) -> list[Patch]:
    return [
        Patch(color=color, label=name)
        for name, color in zip(classes, colors.label_colors().tolist(), strict=False)
    ]


def draw_labels(
    axes: Any, view: TopView, labels: Array, classes: tuple[str, ...], title: str
) -> None:
    show(axes, view, colors.label_colors()[labels[view.rows]], title)
    axes.legend(handles=key_to(classes), loc="lower right", fontsize=8)


def draw_axes(axes: Any, pose: Array, length: float) -> None:
    """An arrow along the x axis of a body of that length."""
    axes.arrow(
        *pose[:2, 3] * 1e3, *pose[:2, 0] * length * 250, width=0.6, head_width=4, color="black"
    )


def scene_picture(
    path: Path,
    points: Array,
    labels: Array,
    classes: tuple[str, ...],
    title: str,
    bodies: list[Body],
) -> None:
    """`points` are in the work frame."""
    view, rows = labelled_view(points, labels)
    figure, (axes,) = canvas(view)
    draw_labels(axes, view, labels[rows], classes, title)
    corners = np.array([[1, 1, 0], [1, -1, 0], [-1, -1, 0], [-1, 1, 0], [1, 1, 0]]) / 2
    for body in bodies:
        axes.plot(
            *apply(body.pose @ body.box, corners * body.extent)[:, :2].T * 1e3,
            color="black",
            linewidth=0.8,
        )
        draw_axes(axes, body.pose, body.extent[0])
    save(figure, path)


def frames_picture(
    path: Path, frames: list[tuple[Array, Array, str]], classes: tuple[str, ...]
) -> None:
    """Points, labels and title of several frames of one die, side by side."""
    figure = Figure((2.6 * len(frames), 3.3), layout="constrained")
    marked = np.concatenate(
        [points[(labels > 0) & (labels < Label.INVALID), :2] for points, labels, _ in frames]
    )
    low, high = np.percentile(marked, [0.1, 99.9], axis=0) * 1e3
    (x, y), reach = (low + high) / 2, 0.68 * (high - low).max()
    for axes, (points, labels, title) in zip(figure.subplots(1, len(frames)), frames, strict=True):
        view, rows = labelled_view(points, labels)
        show(axes, view, colors.label_colors()[labels[rows][view.rows]], title)
        axes.set(xlim=(x - reach, x + reach), ylim=(y - reach, y + reach))
        axes.set_axis_off()
    figure.legend(
        handles=key_to(classes), loc="outside lower center", ncols=len(classes), frameon=False
    )
    save(figure, path)


def error_picture(
    path: Path, points: Array, truth: Array, labels: Array, classes: tuple[str, ...]
) -> None:
    view, rows = labelled_view(points, labels)
    figure, (left, right) = canvas(view, 2)
    draw_labels(left, view, labels[rows], classes, "PBNet's labels")
    wrong = ((truth != labels) & (truth != Label.INVALID))[rows]
    show(right, view, SHEET, f"{wrong.sum():,} of {len(rows):,} points are wrong, in red")
    right.plot(*points[rows[wrong], :2].T * 1e3, ".", color=colors.RED, markersize=2)
    save(figure, path)


def holes_picture(path: Path, points: Array, record: Record, title: str) -> None:
    view, rims = part_view(points, record)
    figure, (axes,) = canvas(view)
    show(axes, view, SHEET, title)
    for row, rim in zip(hole_rows(record), rims, strict=True):
        color = colors.VERDICTS[row["verdict"]]
        axes.plot(*rim.T, color=color, linewidth=1.5)
        text = f"Ø{row['diameter_mm']:.2f}" if row["diameter_mm"] else row["verdict"]
        axes.annotate(
            text,
            rim[rim[:, 1].argmax()],
            (0, 3),
            textcoords="offset points",
            ha="center",
            fontsize=8,
            color=color,
            weight="bold",
        )
    save(figure, path)
