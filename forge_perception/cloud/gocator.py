"""The Gocator's CSV export: named sections, each up to a line `End`. Its lengths are mm."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud import tables
from forge_perception.cloud.contents import Contents, join_rows
from forge_perception.cloud.height_maps import row_of
from forge_perception.errors import CloudError

Lines = Iterator[tuple[int, str]]
SIGNATURE = re.compile(
    r'\n"?(?:Y\\X|CSV Version|(?:Profile|RawProfile|SurfacePointCloud)\W+Frame(?: Count)?\W+'
    r"(?:Source|Column Count))"
)


def is_export(head: str) -> bool:
    return bool(SIGNATURE.search("\n" + head[:200_000]))


def first_cell(line: str) -> str:
    return re.split(r"[,;\t]", line[:40], maxsplit=1)[0].strip(' "')


def delimiter_of(line: str) -> str:
    return next((each for each in tables.DELIMITERS if each in line), ",")


def until_end(lines: Lines, name: str) -> Lines:
    for number, line in lines:
        if first_cell(line) == "End":
            return
        if line.strip():
            yield number, line
    raise CloudError(f"is truncated: its Gocator {name} section has no End line")


def valid_points(x: Array, y: Array | float, z: Array) -> Array:
    points = np.column_stack(np.broadcast_arrays(x, y, z))
    return points[np.isfinite(x + y + z)]


def surface(header: tuple[int, str], lines: Lines) -> Iterator[Array]:
    """A grid with x along its header, and y at the start of each row."""
    number, line = header
    delimiter = delimiter_of(line)
    width = line.count(delimiter) + 1
    x = row_of(line, number, delimiter, width - 1, skip=1)
    for number, line in lines:
        row = row_of(line, number, delimiter, width)
        yield valid_points(x, row[0], row[1:])


def point_cloud(lines: Lines) -> Iterator[Array]:
    """Two lines of attributes, a header, and then rows of x, y, z, x, y, z and so on."""
    (_, names), (number, values) = next(lines, (0, "")), next(lines, (0, ""))
    delimiter = delimiter_of(names)
    attributes = dict(zip(*(tables.split(n, delimiter) for n in (names, values)), strict=False))
    sizes = [attributes.get(name, "") for name in ("Row Count", "Column Count")]
    if not all(map(str.isdecimal, sizes)):
        raise CloudError("its Gocator SurfacePointCloud section has no Row Count and Column Count")
    rows, columns = map(int, sizes)
    next(lines, None)
    for number, line in lines:
        yield valid_points(*row_of(line, number, delimiter, 3 * columns).reshape(-1, 3).T)
        rows -= 1
    if rows:
        raise CloudError(f"its Gocator SurfacePointCloud section does not have {sizes[0]} rows")


def profiles(lines: Lines, name: str) -> Iterator[Array]:
    """A row for each frame and axis. Profile has x in its header, and RawProfile in rows."""
    number, line = next(((n, line) for n, line in lines if "Axis" in line), (0, ""))
    delimiter = delimiter_of(line)
    names = tables.split(line, delimiter)
    if not {"Source", "Y", "Axis"} <= set(names):
        raise CloudError(f"its Gocator {name} section has no columns Source, Y and Axis")
    skip = names.index("Axis") + 1
    width = len(names) - skip
    x = row_of(line, number, delimiter, width, skip) if name == "Profile" else np.nan
    sources, positions = set(), set()
    for number, line in lines:
        frame = dict(zip(names[:skip], tables.split(line[:1000], delimiter), strict=False))
        if frame.get("Axis") == "X":
            x = row_of(line, number, delimiter, width, skip)
        elif frame.get("Axis") == "Z":
            y = tables.to_number(frame["Y"], f"line {number}")
            sources.add(frame["Source"])
            positions.add(y)
            yield valid_points(np.asarray(x), y, row_of(line, number, delimiter, width, skip))
    if len(sources) > 1:
        raise CloudError(f"is a Gocator {name} export of several sensors; export one at a time")
    if len(positions) < 2:
        raise CloudError(
            f"is a Gocator {name} export with all profiles at one Y, so it is no surface: "
            "set the sensor's encoder or travel speed, or record in Surface mode"
        )


def point_blocks(lines: Lines) -> Iterator[Array]:
    found = False
    for number, line in lines:
        name = first_cell(line)
        if name == "Y\\X":
            blocks = surface((number, line), until_end(lines, "surface"))
        elif name == "SurfacePointCloud":
            blocks = point_cloud(until_end(lines, name))
        elif name in ("Profile", "RawProfile") and tables.is_blank(line.replace(name, "")):
            blocks = profiles(until_end(lines, name), name)
        else:
            continue
        if found:
            raise CloudError("holds more than one surface; export one frame at a time")
        found = True
        yield from blocks
    if not found:
        raise CloudError(
            "is a Gocator export with no surface, SurfacePointCloud, Profile or RawProfile section"
        )


def read_export(path: Path) -> Contents:
    """Its valid points. The sensor's frame is right- or left-handed, as it is mounted."""
    points = join_rows(point_blocks(tables.numbered_lines(path)), 3)
    return Contents(points, unit="mm", may_be_mirrored=True)
