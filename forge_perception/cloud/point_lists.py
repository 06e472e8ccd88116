"""Points in text: XYZ, PTS and CSV lists, and the Gocator's surface CSV."""

import io
import re
from pathlib import Path

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud import tables
from forge_perception.cloud.points import check_count
from forge_perception.errors import CloudError

AXES = {
    axis: (
        axis,
        f"{axis} coordinate",
        f"{axis} coord",
        f"pos {axis}",
        f"position {axis}",
        f"point {axis}",
        f"points {k}",
    )
    for k, axis in enumerate("xyz")
}
INVALID = ["", "nan", "-nan", "NaN", "NAN", "-nan(ind)", "N/A", "#N/A", "NA", "null", "NULL"]


def find_table(path: Path, lines: list[str]) -> tuple[int, str, list[tables.Column]]:
    """The index of the first line of points, the delimiter, and the header's columns if any."""
    head = lines[: tables.PREAMBLE]
    for index, line in enumerate(head):
        for delimiter in tables.DELIMITERS:
            columns = tables.columns_of(line, delimiter)
            if all(any(column.name in names for column in columns) for names in AXES.values()):
                below = next((text for text in head[index + 1 :] if not skipped(text)), delimiter)
                own = delimiter if len(tables.split(below, delimiter)) > 2 else delimiter_of(below)
                return index + 1, own or delimiter, columns
    for index, line in enumerate(head):
        if not skipped(line) and (found := delimiter_of(line)):
            for before in head[:index]:
                if sum(map(tables.is_number, tables.split(before, found))) > 1 and not skipped(
                    before
                ):
                    raise CloudError(
                        f"{path}, line {head.index(before) + 1}: "
                        f"{before[:60]!r} is not three numbers"
                    )
            return index, found, []
    raise CloudError(f"{path}: no line with three numbers among its first {len(head)}")


def skipped(line: str) -> bool:
    return tables.is_blank(line) or tables.is_comment(line)


def delimiter_of(line: str) -> str | None:
    for delimiter in tables.DELIMITERS:
        if sum(map(tables.is_number, tables.split(line, delimiter))) >= 3:
            return delimiter
    return None


def unnamed_columns(path: Path, number: int, rows: list[list[str]], delimiter: str) -> list[int]:
    numeric = [k for k, cell in enumerate(rows[0]) if tables.is_number(cell)]
    first = [row[numeric[0]] for row in rows if len(row) > numeric[0]]
    counts = (
        all(map(str.isdecimal, first))
        and len(first) > 1
        and set(np.diff(list(map(int, first)))) == {1}
    )
    if len(numeric) > 3 and counts:
        raise CloudError(
            f"{path}, line {number}: its first column may be x or a count; "
            "add a header with x, y and z"
        )
    if (
        len(numeric) > 3
        and delimiter == ","
        and not any(re.search("[.,]", "".join(row)) for row in rows)
    ):
        raise CloudError(
            f"{path}, line {number}: its commas may be decimal ones; add a header with x, y and z"
        )
    return numeric[:3]


def read_point_list(path: Path, lines: list[str]) -> tuple[Array, str | None]:
    """Points (N, 3) and, if the header gives one, their unit."""
    import pandas

    first, delimiter, columns = find_table(path, lines)
    header = lines[first - 1] if columns else None
    numbers = [
        n for n, line in enumerate(lines[first:], first + 1) if not skipped(line) and line != header
    ]
    below = tables.split(lines[numbers[0] - 1], delimiter) if numbers and columns else []
    if measured := tables.with_units(columns, below):
        columns, numbers = measured, numbers[1:]
    if path.suffix.lower() == ".pts":  # each scan of a PTS file starts with its count of points
        counts = [int(line) for line in lines if line.strip().isdecimal()]
        numbers = [n for n in numbers if not lines[n - 1].strip().isdecimal()]
        if sum(counts) > len(numbers):
            raise CloudError(
                f"{path}: is truncated: it promises {sum(counts):,} points and has {len(numbers):,}"
            )
    check_count(len(numbers))
    if not numbers:
        return np.empty((0, 3)), None
    sample = [tables.split(lines[n - 1], delimiter) for n in numbers[:: len(numbers) // 500 + 1]]
    if columns:
        used = [tables.find_columns(path, first, columns, names) or 0 for names in AXES.values()]
        if any(any(row[len(columns) :]) for row in sample):
            raise CloudError(
                f"{path}, line {first}: the rows have more cells than this header; "
                "is a comma both decimal and separator?"
            )
    else:
        used = unnamed_columns(
            path,
            numbers[0],
            [tables.split(lines[n - 1], delimiter) for n in numbers[:50]],
            delimiter,
        )
    units = {columns[k].unit for k in used} - {None} if columns else set()
    if len(units) > 1:
        raise CloudError(f"{path}, line {first}: x, y and z have different units")
    commas = any("," in row[k] for row in sample for k in used if k < len(row))
    try:
        table = pandas.read_csv(
            io.StringIO("\n".join(lines[n - 1] for n in numbers)),
            sep=r"\s+" if delimiter == " " else delimiter,
            header=None,
            usecols=used,
            decimal="," if commas else ".",
            skipinitialspace=True,
            keep_default_na=False,
            na_values=INVALID,
            low_memory=False,
        )[used]
    except ValueError as error:
        raise CloudError(
            f"{path}, from line {numbers[0]}: its rows are not a table ({error})"
        ) from error
    if len(table) != len(numbers):
        raise CloudError(f"{path}: has a quotation mark that is not closed on its line")
    numeric = all(dtype.kind in "fiu" for dtype in table.dtypes)
    points = table.to_numpy(float, copy=True) if numeric else np.full(table.shape, np.nan)
    doubtful = np.flatnonzero(np.isnan(points).any(1))
    known: dict[str, list[float]] = {}
    for row in doubtful:
        line = lines[numbers[row] - 1]
        if line not in known:
            known[line] = parse_line(
                f"{path}, line {numbers[row]}", tables.split(line, delimiter), used, commas
            )
        points[row] = known[line]
    return points, units.pop() if units else None


def parse_line(where: str, cells: list[str], used: list[int], commas: bool) -> list[float]:
    """A line that is not plainly three numbers: an invalid point, or an error to name."""
    if len(cells) <= max(used):
        raise CloudError(
            f"{where}: {' '.join(cells)[:60]!r} is not three numbers; is the file cut short?"
        )
    for cell in (cells[k] for k in used):
        if cell not in INVALID and (not tables.is_number(cell) or ",."[commas] in cell):
            mark = "comma" if commas else "point"
            raise CloudError(
                f"{where}: {cell[:40]!r} is not a plain number with a decimal {mark}, "
                "as in this file"
            )
    return [np.nan if cells[k] in INVALID else float(cells[k].replace(",", ".")) for k in used]


def surface_start(lines: list[str]) -> int | None:
    return next(
        (k for k, line in enumerate(lines[:2000]) if line.lstrip('"').startswith("Y\\X")), None
    )


def read_gocator_surface(path: Path, lines: list[str], start: int) -> Array:
    """The valid points, in millimetres, of the grid under a `Y\\X` line."""
    delimiter = next((each for each in tables.DELIMITERS if each in lines[start]), ",")

    def numbers(index: int, skip: int = 0) -> Array:
        try:
            cells = tables.split(lines[index], delimiter)[skip:]
            return np.array([float(cell.replace(",", ".") or "nan") for cell in cells])
        except ValueError as error:
            raise CloudError(f"{path}, line {index + 1}: {error}") from error

    end = next(
        (k for k in range(start, len(lines)) if lines[k].lstrip('"').startswith("End")), None
    )
    if end is None:
        raise CloudError(f"{path}: is truncated: its surface has no End line")
    if surface_start(lines[end:]) is not None:
        raise CloudError(f"{path}: holds more than one surface; export one frame at a time")
    x = numbers(start, 1)
    points = [np.empty((0, 3))]
    for row in (numbers(k) for k in range(start + 1, end) if not tables.is_blank(lines[k])):
        valid = np.flatnonzero(np.isfinite(row[1 : len(x) + 1]))
        points.append(np.column_stack([x[valid], np.full(len(valid), row[0]), row[valid + 1]]))
    return np.concatenate(points)
