"""An inspection as files: JSON, CSV and one self-contained HTML page."""

import base64
import io
import re
from functools import cache
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, Template
from PIL import Image

from forge_perception.arrays import Array
from forge_perception.report import colors
from forge_perception.report.records import Record, hole_rows, to_csv, to_json
from forge_perception.report.top_view import SHEET, part_view
from forge_perception.storage import write_together

SUFFIXES = (".csv", ".html", ".json")  # JSON comes last, so that a watcher finds the rest there
SCALES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0)  # mm from a rim plot's circle to its dashes


@cache
def template() -> Template:
    return Environment(loader=PackageLoader(__package__, "."), autoescape=True).get_template(
        "inspection.html"
    )


def file_stem(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text).strip("_-")[:60]


def svg_path(places: Array) -> str:
    """Through places (K, 2) with y up, lifting the pen at NaN."""
    drawn = np.isfinite(places.sum(1))
    pens = np.where(np.append(False, drawn[:-1]), "L", "M")
    return "".join(
        f"{pen}{x:.2f} {-y:.2f}" for pen, (x, y) in zip(pens[drawn], places[drawn], strict=True)
    )


def rim_plot(deviations: Array) -> Record:
    closed = np.append(deviations, deviations[0]) * 1e3
    scale = next((each for each in SCALES if each >= np.nanmax(abs(closed))), SCALES[-1])
    angles = np.linspace(-np.pi, np.pi, len(closed))
    return {
        "scale": scale,
        "path": svg_path(((35 + 12 * closed / scale) * [np.cos(angles), np.sin(angles)]).T),
    }


def to_html(record: Record, points: Array) -> str:
    view, rims = part_view(points, record)
    picture = io.BytesIO()
    Image.fromarray((view.paint(SHEET).mean(2) * 255).astype(np.uint8)).save(
        picture, "png", compress_level=3
    )
    rows = hole_rows(record)
    for row, rim in zip(rows, rims, strict=True):
        row |= {
            "rim": svg_path(rim),
            "label_at": rim[rim[:, 1].argmax()],
            "color": colors.VERDICTS[row["verdict"]],
        }
        if row["hole"] is not None:
            row["plot"] = rim_plot(np.array(record["holes"][row["hole"]]["deviations"], float))
    left, right, bottom, top = np.array(view.extent) * 1e3
    return template().render(
        record=record,
        rows=rows,
        color=colors.VERDICTS[record["verdict"]],
        box=(left, -top, right - left, top - bottom),
        picture=base64.b64encode(picture.getvalue()).decode(),
    )


def write_inspection(folder: Path, stem: str, record: Record, points: Array) -> None:
    texts = to_csv(record), to_html(record, points), to_json(record)
    encodings = "utf-8-sig", "utf-8", "utf-8"  # without the mark, Excel takes the local code page
    write_together(
        {
            folder / f"{stem}{suffix}": text.encode(encoding, "replace")
            for suffix, text, encoding in zip(SUFFIXES, texts, encodings, strict=True)
        }
    )
