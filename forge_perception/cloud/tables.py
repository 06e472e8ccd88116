"""Delimited text as people and spreadsheets save it. Point lists and nominals both start here."""

import csv
import json
import re
from dataclasses import dataclass
from pathlib import Path

from forge_perception.errors import CloudError

DELIMITERS = (";", "\t", "|", ",", " ")  # a comma comes late, because it may be a decimal one
LENGTH_UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "um": 1e-6, "in": 0.0254, "inch": 0.0254}
PREAMBLE = 200  # lines within which the table must begin
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?(nan|inf)", re.IGNORECASE)
CELL_ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NUM!", "#REF!", "#VALUE!")
TYPOGRAPHY = {"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u200b": "", "\x1a": ""}


def read_text(path: Path) -> str:
    data = path.read_bytes()
    text = data.decode(json.detect_encoding(data), "replace")
    for typed, plain in TYPOGRAPHY.items():
        text = text.replace(typed, plain)
    return text


def split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = line.replace("\t", " ").strip()
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    ]


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def is_blank(line: str) -> bool:
    return not line.strip(' \t,;|"')


def is_comment(line: str) -> bool:
    text = line.lstrip(' \t"')
    return text.startswith(("#", "//")) and not text.startswith(CELL_ERRORS)


@dataclass(frozen=True)
class Column:
    name: str  # lower case, with single spaces, and without its unit
    unit: str | None

    @classmethod
    def of(cls, heading: str) -> "Column":
        heading = heading.lower().replace("\u00b5", "u").replace("\u03bc", "u")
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


def find_columns(
    path: Path, line: int, columns: list[Column], names: tuple[str, ...]
) -> int | None:
    """The one column that goes by any of those names."""
    found = [k for k, column in enumerate(columns) if column.name in names]
    if len(found) > 1:
        raise CloudError(
            f"{path}, line {line}: columns {found[0] + 1} and {found[1] + 1} are both {names[0]}"
        )
    return found[0] if found else None
