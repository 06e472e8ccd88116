"""Lists of points in text, such as XYZ, PTS and CSV, read a block of lines at a time."""

import io
import re
from collections.abc import Iterator
from itertools import filterfalse
from pathlib import Path

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud import tables
from forge_perception.cloud.contents import Contents, join_rows
from forge_perception.cloud.list_layout import NO_ROW, Layout
from forge_perception.errors import CloudError

COUNT = re.compile(r'[ \t"]*(\d+)[ \t,;|"]*')


def parse_row(line: str, layout: Layout, decimal: str) -> list[float]:
    cells = tables.split(line, layout.delimiter)
    if len(cells) <= max(layout.used):
        raise CloudError(f"{line[:60]!r} is not three numbers; is the file cut short?")
    if layout.delimiter == "," and any(map(tables.is_number, cells[layout.width :])):
        raise CloudError("has more cells than other rows; is a comma in it a decimal one?")
    mark, other = ("comma", ".") if decimal == "," else ("point", ",")
    own = [cells[k] for k in layout.used]
    for cell in own:
        if cell not in tables.INVALID and (not tables.is_number(cell) or other in cell):
            raise CloudError(
                f"{cell[:40]!r} is not a plain number with a decimal {mark}, as in this file"
            )
    return [tables.to_number(cell, "") for cell in own]


def parse_rows(rows: list[str], layout: Layout, decimal: str) -> tuple[Array, list[int]]:
    """The points, and rows that `parse_row` must look at: pandas passes short and long ones."""
    import pandas

    text, space = "\n".join(rows), layout.delimiter == " "
    try:
        table = pandas.read_csv(
            io.BytesIO(text.encode()),
            sep=r"\s+" if space else layout.delimiter,
            header=None,
            usecols=layout.used,
            dtype=float,
            decimal=decimal,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=tables.INVALID,
        )
    except ValueError:
        table = []
    if len(table) != len(rows):  # as after a quotation mark that is not closed
        return np.empty((len(rows), 3)), list(range(len(rows)))
    values = table.to_numpy()  # its columns are in the file's order
    doubtful = [
        k
        for k in np.flatnonzero(np.isnan(values[:, -1])).tolist()
        if '"' in rows[k] or len(rows[k].split(None if space else layout.delimiter)) < layout.width
    ]
    if layout.delimiter == "," and text.count(",") != len(rows) * (layout.width - 1):
        # Inside quotation marks, a comma is no separator.
        bare = re.sub(r'"[^"\n]*"', "0", text).split("\n")
        doubtful += [k for k, row in enumerate(bare) if row.rstrip(", ").count(",") >= layout.width]
    return values[:, np.argsort(np.argsort(layout.used))], sorted(doubtful)


def parse_block(lines: list[str], first: int, rows: list[str], layout: Layout) -> Array:
    """The points of `rows`, which are among `lines`, whose first has that number in the file."""
    sign = '"' if layout.delimiter == "," else ","  # without which a row has no decimal comma
    some = (row for row in rows[:: len(rows) // 500 + 1] if sign in row)
    sample = (tables.split(row, layout.delimiter) for row in some)
    own = (cells[k] for cells in sample for k in layout.used if k < len(cells))
    decimal = "," if any("," in cell and "." not in cell for cell in own) else "."
    points, doubtful = parse_rows(rows, layout, decimal)
    for k in doubtful:
        try:
            points[k] = parse_row(rows[k], layout, decimal)
        except CloudError as error:
            raise CloudError(f"line {first + lines.index(rows[k])}: {error}") from None
    return points


def point_blocks(path: Path, layout: Layout) -> Iterator[Array]:
    """A line with one whole number counts the points after it, or else all those before it."""
    no_row = re.compile(f"{NO_ROW.pattern}|{re.escape(layout.header)}").fullmatch
    first, total = 1, 0
    promises: list[tuple[int, int, int]] = []  # the line, the points before it, and its count
    for text in tables.read_blocks(path):
        lines = text.splitlines()
        start = layout.start if first == 1 else 0
        rows = list(filterfalse(no_row, lines[start:]))
        before = total
        for k, line in enumerate(lines if len(rows) + start < len(lines) else lines[:start]):
            if k >= start and not no_row(line):
                before += 1
            elif count := COUNT.fullmatch(line):
                promises.append((first + k, before, int(count[1])))
        if rows:
            yield parse_block(lines, first, rows, layout)
        first, total = first + len(lines), total + len(rows)
    for number, before, promised in promises:
        if before + promised > total and not before == promised == total:
            raise CloudError(
                f"is truncated: line {number} promises {promised:,} points, "
                f"and {total - before:,} follow"
            )


def read_point_list(path: Path, layout: Layout) -> Contents:
    return Contents(join_rows(point_blocks(path, layout), 3), unit=layout.unit)
