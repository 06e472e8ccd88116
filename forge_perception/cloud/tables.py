"""Delimited text as people and spreadsheets save it. Point lists and nominals both start here."""

import csv
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from forge_perception.cloud.units import LENGTH_UNITS as LENGTH_UNITS
from forge_perception.errors import CloudError

DELIMITERS = (";", "\t", "|", ",", " ")  # a comma comes late, because it may be a decimal one
PREAMBLE = 200  # lines within which the table must begin
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?(nan|inf)", re.IGNORECASE)
CELL_ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NUM!", "#REF!", "#VALUE!")
TYPOGRAPHY = {"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u200b": "", "\x1a": ""}
BLANK = re.compile(r'[ \t,;|"]*')
COMMENT = re.compile(rf'[ \t"]*(?!{"|".join(map(re.escape, CELL_ERRORS))})(?:#|//).*')
# How programs write a missing number. The last ones are from Microsoft's C library.
INVALID = {"", "N/A", "n/a", "#N/A", "NA", "null", "NULL", "nan", "-nan", "NaN", "NAN"}
INVALID |= {"nan(ind)", "-nan(ind)", "1.#QNAN", "-1.#QNAN", "1.#IND", "-1.#IND"}
BLOCK = 1 << 20  # characters


def read_blocks(path: Path) -> Iterator[str]:
    """The text in pieces of whole lines, so that a large file is never in memory at once."""
    with path.open("rb") as start:
        encoding = json.detect_encoding(start.read(4))
    with path.open(encoding=encoding, errors="replace") as file:
        while text := file.read(BLOCK):
            if len(rest := file.readline(BLOCK)) == BLOCK:
                raise CloudError(f"{path}: has a line of over {BLOCK:,} characters")
            text += rest
            for typed, plain in TYPOGRAPHY.items():
                text = text.replace(typed, plain)
            yield text


def read_text(path: Path) -> str:
    return "".join(read_blocks(path))


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    return enumerate((line for text in read_blocks(path) for line in text.splitlines()), 1)


def split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = line.replace("\t", " ").strip()
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    ]


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def to_number(cell: str, where: str) -> float:
    """With either decimal mark, and NaN for a missing one."""
    try:
        return math.nan if cell in INVALID else float(cell.replace(",", "."))
    except ValueError:
        raise CloudError(f"{where}: {cell[:40]!r} is not a number") from None


def is_blank(line: str) -> bool:
    return bool(BLANK.fullmatch(line))


def is_comment(line: str) -> bool:
    return bool(COMMENT.match(line))


@dataclass(frozen=True)
class Column:
    name: str  # lower case, with single spaces, and without its unit
    unit: str | None

    @classmethod
    def of(cls, heading: str) -> "Column":
        heading = re.sub("[\u00b5\u03bc\ufffd](?=m\\b)", "u", heading.lower())  # in any encoding
        heading = re.sub(r"(?<=[a-z])-(?=[a-z])", " ", heading)
        words = re.sub(r"[\s_()\[\]/#.:*]+", " ", heading).split()
        if len(words) > 1 and words[-1] in LENGTH_UNITS:
            stem = words[:-2] if len(words) > 2 and words[-2] == "in" else words[:-1]
            return cls(" ".join(stem), words[-1])
        return cls(" ".join(words), None)


def columns_of(line: str, delimiter: str) -> list[Column]:
    if delimiter == " ":
        line = re.sub(r"^\s*(#|//)\s*|\s+(?=[(\[])", "", line)
    return [Column.of(cell) for cell in split(line, delimiter)]


def with_units(columns: list[Column], cells: list[str]) -> list[Column] | None:
    """The columns with the units from the row under the header, if it is a row of units."""
    units = [Column.of(f"x {cell}").unit for cell in cells]
    if not any(units) or any(re.search(r"\d", cell) for cell in cells):
        return None
    units += [None] * len(columns)
    return [
        Column(each.name, each.unit or unit) for each, unit in zip(columns, units, strict=False)
    ]
