"""Where the table in a text file starts, and which of its columns are x, y and z."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import filterfalse, islice

import numpy as np

from forge_perception.cloud import tables
from forge_perception.cloud.contents import MAX_COLUMNS
from forge_perception.cloud.tables import Column, is_number
from forge_perception.cloud.units import stated_unit
from forge_perception.errors import CloudError

AXES = [
    re.compile(rf"(pos |position |point )?{axis}|{axis} (coord|coordinate|pos|position)|points {k}")
    for k, axis in enumerate("xyz")
]
# Names of other columns. They tell `# time x y z` from `# exported x y z`.
OTHER_COLUMN = re.compile(
    r"[a-z]|n[xyzor]|id|idx|index|point|name|label|row|col|column|intensity|\w*(time|stamp).*"
)
NAMES_Z = re.compile("z|points|height")  # a quick first test for a header
PROSE = re.compile(r",|\b(and|or|the|is|are|of|for|with)\b")
COMMENT = re.compile(f"{tables.COMMENT.pattern}|%.*")  # MATLAB's too
TOTALS = r'"?(?i:total|sum|mean|average)[ \t,;|:"].*'  # under a spreadsheet's columns
COUNT_LINE = r"[ \t]*\d+[ \t]*"
NO_ROW = re.compile(  # the lookahead lets most rows through at once
    rf"(?!-|[0-9]+[.,])(?:{tables.BLANK.pattern}|{COMMENT.pattern}|{COUNT_LINE}|{TOTALS})"
)
SAMPLE = 40  # lines from which the layout is judged


@dataclass(frozen=True)
class Layout:
    start: int  # the index of the first row's line
    delimiter: str
    width: int  # cells in a row
    used: list[int]  # the columns of x, y and z; none in a grid of heights
    header: str = ""  # which may come again further down
    unit: str | None = None


def is_value(cell: str) -> bool:
    return cell in tables.INVALID or is_number(cell)


def delimiter_of(line: str) -> str | None:
    """That splits the line into three numbers or more, of which one may be missing."""
    for delimiter in tables.DELIMITERS:
        if delimiter in line:
            values = list(filter(is_value, tables.split(line, delimiter)))
            if len(values) > 2 and len(list(islice(filter(is_number, values), 2))) == 2:
                return delimiter
    return None


def filled_width(cells: list[str]) -> int:
    return max((k for k, cell in enumerate(cells, 1) if cell), default=0)


def axes_in(text: str) -> tuple[str, list[Column], list[int]]:
    """The delimiter under which it names x, y and z, its columns, and the places of those."""
    for delimiter in tables.DELIMITERS:
        columns = tables.columns_of(text, delimiter)
        if not any(AXES[2].fullmatch(each.name) for each in columns):
            columns = [Column("z", c.unit) if c.name == "height" else c for c in columns]
        found = [[k for k, c in enumerate(columns) if axis.fullmatch(c.name)] for axis in AXES]
        if all(found):
            return delimiter, columns, [k for places in found for k in places]
    return "", [], []


def header_columns(number: int, line: str, delimiter: str, width: int) -> list[Column]:
    """The line's columns if it is the header of such rows, and not prose that mentions axes."""
    comment = COMMENT.match(line)
    text = re.sub(r"^\W*[a-zA-Z ]{4,}:|^\s*%", "", line) if comment else line  # as `# Columns:`
    own, columns, axes = axes_in(text)
    others = [each.name for k, each in enumerate(columns[: max(axes, default=0)]) if k not in axes]
    unknown = list(filterfalse(OTHER_COLUMN.fullmatch, others))
    if others and (own == " " or comment) and len(columns) != width:
        return []
    if any(re.fullmatch(r"[\d +-]+", name) for name in unknown):  # as `X,0.1,Y,0.1,Z,0.01`
        return []
    if unknown and own == " " and (delimiter != " " or PROSE.search(text)):
        return []
    if comment and own == " " and (unknown or (len(columns) > width and axes != [0, 1, 2])):
        raise CloudError(
            f"line {number}: this comment may name the columns, or not; "
            "make it a header without the comment sign, or remove it"
        )
    return columns


def find_header(
    lines: list[str], first_row: int, delimiter: str, width: int
) -> tuple[int, list[Column]]:
    """Its index and columns, if any. One that names every column wins, then one not commented."""
    found = [
        (index, columns)
        for index, line in enumerate(lines[: max(first_row, tables.PREAMBLE)])
        if NAMES_Z.search(line.lower()) and (index < first_row or not COMMENT.match(line))
        if (columns := header_columns(index + 1, line, delimiter, width))
    ]
    return max(
        found,
        key=lambda each: (len(each[1]) == width, not COMMENT.match(lines[each[0]])),
        default=(-1, []),
    )


def named_axes(number: int, columns: list[Column]) -> list[int]:
    used = []
    for name, axis in zip("xyz", AXES, strict=True):
        first, *more = (k for k, column in enumerate(columns) if axis.fullmatch(column.name))
        if more:
            raise CloudError(
                f"line {number}: columns {first + 1} and {more[0] + 1} are both {name}"
            )
        used.append(first)
    return used


def find_first_row(lines: list[str], after: int, delimiter: str, used: list[int]) -> int:
    """A line with two of the three numbers is a row too, so that its fault is reported."""
    for index in range(after + 1, len(lines)):
        if NO_ROW.fullmatch(lines[index]):
            continue
        cells = tables.split(lines[index], delimiter)
        own = [cells[k] for k in used if k < len(cells)]
        is_size = filled_width(cells) == 2 and all(map(str.isdecimal, cells[:2]))  # `640 480`
        is_title = (
            after < 0 and own and re.fullmatch(r"[^\W\d]\D*", own[0]) and not is_value(own[0])
        )
        if sum(map(is_number, own)) > 1 and not (is_size and len(own) < 3) and not is_title:
            return index
    raise CloudError(f"line {after + 1}: the columns x, y and z of this header hold no numbers")


def check_unnamed(lines: list[str], layout: Layout) -> None:
    """Rows with more than three numbers, and no names for them, can mean different things."""
    following = filterfalse(NO_ROW.fullmatch, islice(lines, layout.start, None))
    rows = [tables.split(line, layout.delimiter) for line in islice(following, SAMPLE)]
    first = [row[min(layout.used)] for row in rows if len(row) > min(layout.used)]
    doubt = ""
    if all(map(str.isdecimal, first)) and set(np.diff(list(map(int, first)))) == {1}:
        doubt = "its first column may be x or a count"
    elif layout.delimiter == "," and not any(re.search("[.,]", "".join(row)) for row in rows):
        doubt = "its commas may be decimal ones"
    if doubt:
        raise CloudError(f"line {layout.start + 1}: {doubt}; add a header that names each column")


def sample_rows(lines: list[str]) -> tuple[str, list[list[str]]]:
    """The delimiter that most lines have, and some of those lines as cells."""
    step = len(lines) // SAMPLE + 1
    stretches = (reversed(lines[k : k + step]) for k in range(0, len(lines), step))
    picked = [next(filterfalse(NO_ROW.fullmatch, each), "") for each in stretches]
    sample = [(delimiter_of(line), line) for line in reversed(picked)]  # a tie goes to the last
    if not (votes := Counter(delimiter for delimiter, _ in sample if delimiter)):
        raise CloudError(f"has no line with three numbers among its first {len(lines):,}")
    delimiter = votes.most_common(1)[0][0]
    return delimiter, [tables.split(line, delimiter) for own, line in sample if own == delimiter]


def numeric_columns(rows: list[list[str]], width: int) -> list[int]:
    columns = [[row[k] for row in rows if k < len(row)] for k in range(width)]
    return [
        k
        for k, cells in enumerate(columns)
        if any(map(is_number, cells)) and 2 * sum(map(is_value, cells)) > len(cells)
    ]


def find_layout(lines: list[str]) -> Layout:
    """From the first lines of a file. The rows decide, and a header has to fit them."""
    delimiter, rows = sample_rows(lines)
    widths = sorted(map(filled_width, rows))
    width = widths[(len(widths) - 1) // 2]
    numeric = numeric_columns(rows, widths[-1])
    is_wide = len(numeric) > MAX_COLUMNS
    start = find_first_row(lines, -1, delimiter, numeric if is_wide else numeric[:3])
    at, columns = find_header(lines, start, delimiter, width)
    if columns:
        return named_layout(lines, at, columns, delimiter, width)
    if is_wide:
        return Layout(start, delimiter, max(map(len, rows)), [])
    if len(numeric) < 3:
        raise CloudError(f"line {start + 1}: its rows have only {len(numeric)} columns of numbers")
    layout = Layout(start, delimiter, width, numeric[:3], unit=stated_unit(lines[:start]))
    if sum(k < width for k in numeric) > 3:
        check_unnamed(lines, layout)
    return layout


def named_layout(
    lines: list[str], at: int, columns: list[Column], delimiter: str, width: int
) -> Layout:
    """Under the header at that index."""
    if width > len(columns) and not COMMENT.match(lines[at]):
        raise CloudError(
            f"line {at + 1}: the rows have more cells than this header; "
            "is a comma both decimal and separator?"
        )
    used = named_axes(at + 1, columns)
    start = find_first_row(lines, at, delimiter, used)
    for line in filterfalse(COMMENT.match, lines[at + 1 : start]):
        columns = tables.with_units(columns, tables.split(line, delimiter)) or columns
    if len(units := {columns[k].unit for k in used} - {None}) > 1:
        raise CloudError(f"line {at + 1}: x, y and z have different units")
    unit = units.pop() if units else stated_unit(lines[:start])
    layout = Layout(start, delimiter, max(width, len(columns)), used, lines[at], unit)
    if width > len(columns):
        check_unnamed(lines, layout)
    return layout
