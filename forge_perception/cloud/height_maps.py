"""Grids of heights, in text or in an image, and the values that stand for no height."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud import tables
from forge_perception.cloud.contents import Contents, join_rows
from forge_perception.cloud.list_layout import COMMENT, Layout
from forge_perception.cloud.points import check_count
from forge_perception.cloud.units import looks_like_mm
from forge_perception.errors import CloudError

# The first seven digits of a row of nines, and of the limits of 16-bit, 32-bit and float types.
MARKER_DIGITS = re.compile(r"9{4,}\d?0*|3276700|6553[56]00|2147484|4294967|3402823|1797693")
MARKER_GAP = 0.01  # of its value, within which no real height lies


def is_marker(height: float) -> bool:
    digits = f"{abs(height):.6e}"[:8].replace(".", "")
    if digits == "1000000":  # nines that were rounded
        return height <= -1e4 or height >= 1e6
    if digits == "3276800":  # above 0, it is the middle of an unsigned range
        return height < 0
    if digits.startswith("999") and -1000 < height < 1000:  # a real height may be 0.9999 or 99.99
        return height < -9 or (digits.startswith("99999") and height > 9)
    return bool(MARKER_DIGITS.fullmatch(digits))


def find_markers(heights: Array) -> Array | None:
    """Where a profiler wrote a value such as -99999.9999 or -32.768 for an invalid height.

    Such a value has telling digits, and lies apart from all real heights, below or above them.
    """
    found = None
    for extreme in (np.fmin, np.fmax):
        value = float(extreme.reduce(heights, None, initial=np.nan))
        if np.isinf(value):
            value = float(extreme.reduce(heights, None, initial=np.nan, where=np.isfinite(heights)))
        if is_marker(value):
            low, high = sorted((value, value * (1 - MARKER_GAP)))
            near = (low <= heights) & (heights <= high)
            if all(map(is_marker, np.unique(heights[near]).tolist())):
                found = near if found is None else found | near
    return found


def row_of(line: str, number: int, delimiter: str, width: int, skip: int = 0) -> Array:
    """`width` numbers of a wide line, after `skip` cells. It may leave out empty last cells."""
    plain = delimiter != " " and '"' not in line
    cells = (line.split(delimiter) if plain else tables.split(line, delimiter))[skip:]
    if any(map(str.strip, cells[width:])):
        raise CloudError(f"line {number}: has more than the {width:,} values of a row")
    cells = cells[:width] + [""] * (width - len(cells))
    try:
        return np.array([float(cell.replace(",", ".")) if cell else np.nan for cell in cells])
    except ValueError:
        return np.array([tables.to_number(cell.strip(), f"line {number}") for cell in cells])


def has_labels(heights: Array) -> bool:
    """Whether the first column counts the rows or gives their positions, unlike the second."""
    steps = np.diff(heights[1:, :2], axis=0)
    if len(steps) < 3:
        return False
    with np.errstate(invalid="ignore"):
        even = np.ptp(steps, axis=0) < 0.1 * abs(steps[0])
    return bool(even[0] and not even[1])


def read_text_grid(path: Path, layout: Layout) -> Contents:
    rows = (
        row_of(line, number, layout.delimiter, layout.width)
        for number, line in islice(tables.numbered_lines(path), layout.start, None)
        if line.strip() and not COMMENT.match(line)
    )
    heights = join_rows(rows, layout.width, cells_per_point=1)
    top, left = int(has_labels(heights.T)), int(has_labels(heights))
    return Contents(heights[top:, left:], is_grid=True)


def read_image(path: Path) -> Contents:
    from PIL import Image

    with Image.open(path) as image:
        if image.mode[0] not in "IF":
            raise CloudError(
                "is a colour or 8-bit picture, and a height map needs one channel of 16 or 32 bits"
            )
        if getattr(image, "n_frames", 1) > 1:
            raise CloudError("holds several images; save the height map alone")
        check_count(image.width * image.height)
        return Contents(np.array(image), is_grid=True)


def grid_points(values: Array, pitch: Sequence[float] | None) -> Array:
    """(H * W, 3) in metres. `pitch` is from column to column, row to row, and of a value of 1."""
    rows, columns = values.shape
    if pitch is None:
        raise CloudError(
            f"is a grid of {columns:,} x {rows:,} heights, with no x or y: give its pitches in "
            "metres with --grid-pitch X Y Z. A list of points needs a header with x, y and z"
        )
    if len(pitch) != 3 or not all(0 < abs(each) < np.inf for each in pitch):
        raise CloudError(f"--grid-pitch needs three numbers other than 0, not {pitch}")
    if looks_like_mm(size := max(abs(pitch[0]) * columns, abs(pitch[1]) * rows)):
        raise CloudError(f"would be {size:.0f} m across: --grid-pitch is in metres, not in mm")
    points = np.empty((rows, columns, 3))
    heights = points[..., 2]
    heights[:] = values
    if values.dtype.kind in "iu" and values.min(initial=0) == 0:
        heights[values == 0] = np.nan  # unsigned images keep 0 for an invalid pixel
    if (markers := find_markers(heights)) is not None:
        heights[markers] = np.nan
    heights *= pitch[2]
    points[..., 0] = np.arange(columns) * pitch[0]
    points[..., 1] = np.arange(rows)[:, None] * pitch[1]
    return points.reshape(-1, 3)
