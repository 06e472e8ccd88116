"""Nominal holes, from a CSV or YAML file. Its lengths are millimetres unless it says otherwise."""

import csv
import math
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import yaml

from forge_perception.arrays import Array
from forge_perception.cloud import tables
from forge_perception.cloud.tables import LENGTH_UNITS, Column
from forge_perception.errors import SettingsError
from forge_perception.holes.result import Nominal

FORMAT_VERSION = 1
MAX_BYTES = 2_000_000
MAX_HOLES = 2000
NAMES = {
    "name": ("name", "id", "hole", "hole name", "hole id", "label", "feature", "tag"),
    **{
        axis: (axis, f"center {axis}", f"centre {axis}", f"nominal {axis}", f"{axis} nominal")
        for axis in "xyz"
    },
    **{
        f"n{axis}": (f"n{axis}", f"normal {axis}", ijk)
        for axis, ijk in zip("xyz", "ijk", strict=True)
    },
    "diameter": ("diameter", "dia", "d", "ø", "⌀", "nominal diameter"),
    "tolerance": ("tolerance", "tol", "diameter tolerance", "diameter tol", "dia tol"),
    "upper": ("upper", "upper tolerance", "upper tol", "tol plus", "tol+", "+tol", "plus"),
    "lower": ("lower", "lower tolerance", "lower tol", "tol minus", "tol-", "-tol", "minus"),
    "position": ("position", "position tolerance", "position tol", "pos tol", "true position"),
    "mmc": ("mmc",),
    "thickness": ("thickness", "min thickness", "sheet thickness", "material thickness"),
    "depth": ("depth", "hole depth"),
    "depth tolerance": ("depth tolerance", "depth tol"),
    "partial": ("partial",),
}
# Headings that ask nothing of the part.
REMARKS = re.compile(
    r"(note|comment|remark|description|desc|info|unnamed)s?\b.*|title|author|date|customer|material"
    r"|(part|drawing|balloon|item|row|line)( (no|nr|number|name|id))?|rev|revision|index|no|nr|"
)
RESULT_COLUMNS = ("verdict", "position limit", "diameter u95")
FLAGS = dict.fromkeys(("yes", "y", "true", "1", "x", "m", "mmc"), True) | dict.fromkeys(
    ("", "no", "n", "false", "0", "-", "rfs"), False
)
SUMMARIES: dict[str, Callable[..., Array]] = {
    "total": np.sum,
    "totals": np.sum,
    "sum": np.sum,
    "average": np.mean,
    "mean": np.mean,
}
Row = tuple[str, list[Column], list[str]]  # where it stands, the headings, the cells


def key_of(column: Column) -> str | None:
    compact = column.name.replace(" ", "")
    return next(
        (key for key, names in NAMES.items() if compact in (n.replace(" ", "") for n in names)),
        None,
    )


def place_and_size(columns: list[Column], cells: list[str]) -> Array:
    """A row's x, y and diameter as typed, with NaN for each that is no number."""
    by_key = dict(zip(map(key_of, columns), cells, strict=False))
    texts = (number_and_unit(by_key.get(key, ""))[0] for key in ("x", "y", "diameter"))
    return np.array([float(t.replace(",", ".")) if tables.is_number(t) else np.nan for t in texts])


def number_and_unit(cell: str) -> tuple[str, str | None]:
    return re.fullmatch(r"(?s)(?:[±øØ⌀]|\+/?-)?\s*(.*?)\s*(mm)?", cell).groups()  # type: ignore[union-attr, return-value]


def is_hole(row: Row, line: str, above: list[Row]) -> bool:
    """Not a comment, nor a spreadsheet's total. A hole may have the name of either, as `#2A`."""
    where, columns, cells = row
    summary = SUMMARIES.get(cells[0].lower().strip(":"))
    if not (summary or tables.is_comment(line)):
        return True
    given = np.isfinite(own := place_and_size(columns, cells))
    if summary is None:
        if given.sum() > 1 and not re.fullmatch(r"#[^\s#].*", cells[0]):
            raise SettingsError(
                f"{where}: {cells[0]!r} may be a comment or a hole; delete the line, or its mark"
            )
        return bool(given.sum() > 1)
    holes = np.reshape([place_and_size(*each[1:]) for each in above], (-1, 3))
    if not (given.all() and len(holes) and np.allclose(summary(holes, 0), own, 1e-3, 0.006)):
        return bool(given.all())
    if summary is np.mean:
        raise SettingsError(
            f"{where}: {cells[0]!r} may be a hole or the mean of those above; delete or rename it"
        )
    return False


def table_rows(path: Path, lines: list[str], first: int, delimiter: str) -> list[Row]:
    """The rows under the header, which is line `first`."""
    columns = tables.columns_of(lines[first - 1], delimiter)
    rows: list[Row] = []
    below = enumerate(lines[first:], first + 1)
    for number, line in below:
        text = line
        while (
            text.count('"') % 2
            and f'{delimiter}"' in delimiter + text
            and (more := next(below, None))
        ):
            text += " " + more[1]  # a cell with a line break in it
        if tables.is_blank(text) or text == lines[first - 1]:
            continue
        cells = tables.split(text, delimiter)
        row = f"{path}, line {number}", columns, cells
        if not rows and (measured := tables.with_units(columns, cells)):
            columns = measured
        elif is_hole(row, text, rows):
            rows.append(row)
    marks = {
        mark
        for *_, cells in rows
        for cell in filter(tables.is_number, cells)
        for mark in ".,"
        if mark in cell
    }
    for where, _, cells in rows if len(marks) > 1 else ():
        if grouped := next(
            (cell for cell in cells if re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", cell)), ""
        ):
            raise SettingsError(
                f"{where}: {grouped} is ambiguous, as the file has both decimal marks"
            )
    return rows


def csv_rows(path: Path) -> list[Row]:
    lines = tables.read_text(path).splitlines()
    for first, line in enumerate(lines[: tables.PREAMBLE], 1):
        for delimiter in tables.DELIMITERS:
            if {"x", "y", "diameter"} <= set(map(key_of, tables.columns_of(line, delimiter))):
                return table_rows(path, lines, first, delimiter)
    raise SettingsError(f"{path}: no line names the columns x, y and diameter")


def yaml_rows(path: Path) -> list[Row]:
    try:
        content = yaml.load(tables.read_text(path), yaml.BaseLoader)  # text stays text: 010, no
    except yaml.YAMLError as error:
        raise SettingsError(f"{path}: {error}") from error
    top = (
        {key.lower(): value for key, value in content.items()}
        if isinstance(content, dict)
        else {"holes": content}
    )
    if top.get("format_version", "1") != str(FORMAT_VERSION):
        raise SettingsError(f"{path}: has format {top['format_version']}, not {FORMAT_VERSION}")
    holes, unit = top.get("holes"), str(top.get("unit", top.get("units", "mm"))).lower()
    if unit not in LENGTH_UNITS:
        raise SettingsError(f"{path}: unit must be one of {', '.join(LENGTH_UNITS)}, not {unit!r}")
    if not isinstance(holes, list) or not all(isinstance(hole, dict) for hole in holes):
        raise SettingsError(f"{path}: needs `holes`, a list with x, y and diameter for each")
    shared = {
        key: top[key]
        for key in top
        if key not in ("holes", "unit", "units", "format_version", "name")
    }
    rows = []
    for number, own in enumerate(holes, 1):
        keys = {key_of(Column.of(key)) for key in own}
        hole = {
            key: each for key, each in shared.items() if key_of(Column.of(key)) not in keys - {None}
        } | own
        columns = [Column(column.name, column.unit or unit) for column in map(Column.of, hole)]
        cells = [value.strip() if isinstance(value, str) else "..." for value in hole.values()]
        rows.append((f"{path}, hole {number}", columns, cells))
    return rows


def refuse_unjudged(where: str, columns: list[Column], cells: list[str]) -> None:
    """A requirement that is read and not judged would let a bad part pass."""
    if any(column.name in RESULT_COLUMNS for column in columns):
        raise SettingsError(
            f"{where}: this is a result, whose figures are measured ones and no tolerances; "
            "copy its name, x, y and diameter into a table of their own"
        )
    for column, cell in zip(columns, cells, strict=False):
        if cell and not (key_of(column) or REMARKS.fullmatch(column.name)):
            raise SettingsError(
                f"{where}: {column.name!r} is not judged; take it out, or begin its heading with "
                f"`note`. These are: {', '.join(NAMES)}"
            )


def parse_row(row: Row, number: int, tolerance: float, position: float, alone: bool) -> Nominal:
    where, columns, cells = row
    if any(cells[len(columns) :]):
        raise SettingsError(
            f"{where}: has more cells than the header; is a comma both decimal and separator?"
        )
    refuse_unjudged(where, columns, cells)
    given: dict[str, tuple[str, str | None]] = {}
    for column, cell in zip(columns, cells, strict=False):
        if (key := key_of(column)) in given:
            raise SettingsError(f"{where}: two columns give {key}")
        if key and cell:
            given[key] = cell, column.unit
    usual = next((c.unit for c in columns if c.unit and key_of(c) in ("x", "diameter")), "mm")
    listed = set(map(key_of, columns))

    def length(key: str, default: float | None = None) -> float:
        if key not in given:
            if default is None:
                raise SettingsError(f"{where}: {key} is missing")
            return default
        cell, unit = given[key]
        text, suffix = number_and_unit(cell)
        if not tables.is_number(text) or not math.isfinite(value := float(text.replace(",", "."))):
            raise SettingsError(f"{where}: {key} must be a plain number, not {cell!r}")
        return value * LENGTH_UNITS[suffix or unit or usual]

    diameter = length("diameter")
    if not 0.001 <= diameter <= 0.5:
        raise SettingsError(
            f"{where}: a diameter of {diameter * 1e3:g} mm cannot be right; for another unit than "
            "millimetres, head the columns `x (m)`, `diameter (m)` and so on"
        )
    if "upper" in given or "lower" in given:
        upper, lower = length("upper"), length("lower")
        # In a column called "minus", 0.1 means -0.1. Elsewhere the sign counts, as in ISO 286.
        heading = next(column.name for column in columns if key_of(column) == "lower")
        lower = -abs(lower) if "-" in heading or "minus" in heading else lower
        if lower > 0 and not given["lower"][0].startswith("+"):
            raise SettingsError(f"{where}: lower is {given['lower'][0]!r}; give it a sign, + or -")
    else:
        upper = length("tolerance", tolerance or None)
        lower = -upper
    zone = length("position", position or (0.0 if alone else None))
    if not (lower < upper and max(-lower, upper) < diameter / 2 and zone >= 0):
        raise SettingsError(
            f"{where}: tolerances are deviations from the diameter, and leave no range here"
        )
    for key in ("mmc", "partial"):
        if (cell := given.setdefault(key, ("", None))[0]).lower() not in FLAGS:
            raise SettingsError(f"{where}: {key} must be yes or no, not {cell!r}")
    through = given.get("depth", ("",))[0].lower() in ("", "-", "thru", "through")
    depth, play = (
        (0, 0) if through else (length("depth"), length("depth tolerance", (upper - lower) / 2))
    )
    if not (through or 0 < play < depth) or length("thickness", 1.0) <= 0:
        raise SettingsError(f"{where}: thickness, depth and depth tolerance must be above zero")
    name = given.get("name", (str(number),))[0]
    if "\ufffd" in name:
        raise SettingsError(f"{where}: the name {name!r} is not UTF-8; save the file as CSV UTF-8")
    normal = np.array([length(key, 0.0) for key in ("nx", "ny", "nz")])
    normal = normal / np.linalg.norm(normal) if normal.any() else np.eye(3)[2]
    center = np.array([length("x"), length("y"), length("z", None if "z" in listed else 0.0)])
    return Nominal(
        name,
        center,
        normal,
        diameter,
        diameter + lower,
        diameter + upper,
        zone,
        FLAGS[given["mmc"][0].lower()],
        length("thickness", 0.0) or None,
        None if through else (depth - play, depth + play),
        FLAGS[given["partial"][0].lower()],
    )


def read_nominals(path: Path, tolerance: float = 0.0, position: float = 0.0) -> list[Nominal]:
    """`tolerance` and `position`, in metres, serve the holes for which the file gives none."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SettingsError(
                f"{path}: is larger than the limit of {MAX_BYTES:,} bytes for nominals"
            )
        rows = yaml_rows(path) if path.suffix.lower() in (".yaml", ".yml") else csv_rows(path)
    except (OSError, csv.Error) as error:
        raise SettingsError(f"{path}: cannot be read ({error})") from error
    if not 0 < len(rows) <= MAX_HOLES:
        raise SettingsError(f"{path}: lists {len(rows)} holes, and 1 to {MAX_HOLES} are accepted")
    nominals: dict[str, Nominal] = {}
    for number, row in enumerate(rows, 1):
        nominal = parse_row(row, number, tolerance, position, len(rows) == 1)
        if nominals.setdefault(nominal.name, nominal) is not nominal:
            raise SettingsError(f"{row[0]}: an earlier hole is also called {nominal.name!r}")
    return list(nominals.values())
