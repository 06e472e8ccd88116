"""The body of a PLY or PCD file: records of numbers, as bytes or as lines of text."""

import io
from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.contents import Contents
from forge_perception.cloud.tables import to_number
from forge_perception.errors import CloudError

MAX_HEADER = 1 << 18  # bytes
BLOCK = 50_000  # lines
PADDING = "_"  # the name of a field that holds nothing


def truncated(count: int) -> CloudError:
    return CloudError(f"is truncated: its header promises {count:,} points or faces")


def to_contents(columns: dict[str, Array], unit: str | None) -> Contents:
    """Bytes that are read at the wrong place give many different, huge numbers."""
    contents = Contents.from_columns(columns, unit)
    some = abs(contents.values[:: len(contents.values) // 500 + 1].ravel())
    if len(set(some[some > 1e15].tolist())) > max(3, len(some) // 100):
        raise CloudError("is damaged: its data does not fit its header; was it copied as text?")
    return contents


def read_binary(file: BinaryIO, count: int, layout: Any) -> Array:
    """As many of `count` records as the file holds. `layout` is what `np.dtype` takes."""
    start, dtype = file.tell(), np.dtype(layout)
    held = (file.seek(0, io.SEEK_END) - start) // dtype.itemsize
    file.seek(start)
    return np.fromfile(file, dtype, min(count, held))


def text_lines(file: BinaryIO) -> Iterator[str]:
    """The rest of the file, with any line ends and without blank lines."""
    return filter(str.strip, io.TextIOWrapper(file, "latin-1"))


def read_ascii(
    lines: Iterator[str], count: int, fields: dict[str, tuple[int, str]]
) -> dict[str, Array]:
    """`fields` gives each one's place in a line, and its type."""
    used = [place for place, _ in fields.values()]

    def parse(number: int, cells: list[str]) -> list[float]:
        if len(cells) > max(used):
            return [to_number(cells[k], f"point {number:,}") for k in used]
        if number == count:
            raise truncated(count)
        return [np.nan] * len(used)  # PCL and Open3D pass over a short line too

    columns = {name: np.empty(count, dtype) for name, (_, dtype) in fields.items()}
    for start in range(0, count, BLOCK):
        wanted = min(BLOCK, count - start)
        if len(block := list(islice(lines, wanted))) < wanted:
            raise truncated(count)
        try:
            table = np.loadtxt(block, usecols=used, comments=None, ndmin=2)
        except (ValueError, IndexError):
            table = np.array([parse(k, line.split()) for k, line in enumerate(block, start + 1)])
        with np.errstate(all="ignore"):
            for column, values in zip(columns.values(), table.T, strict=True):
                column[start : start + wanted] = values
    return columns
