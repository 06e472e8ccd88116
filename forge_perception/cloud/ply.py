"""PLY files. Reading stops after the elements that are wanted, so what follows cannot matter."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud import records
from forge_perception.cloud.contents import Contents
from forge_perception.cloud.ply_header import Element, read_header
from forge_perception.cloud.points import check_count
from forge_perception.cloud.tables import to_number
from forge_perception.errors import CloudError

MAX_LIST = 1 << 20
Columns = dict[str, Any]  # of a list property, an array (N, K) or, where K varies, a list of lists


def read_row(element: Element, take: Callable[[str, int], Sequence[float]]) -> list[Any]:
    """`take(type, count)` gives the next numbers."""
    row: list[Any] = []
    for each in element.properties:
        (value,) = take(each.length_type or each.type, 1)
        if each.length_type and not 0 <= value <= MAX_LIST:
            raise CloudError(f"is damaged: its {element.name} data does not fit its header")
        row.append(take(each.type, int(value)) if each.length_type else value)
    return row


def to_columns(element: Element, rows: list[list[Any]]) -> Columns:
    return {
        each.name: values if each.length_type else np.array(values, each.type)
        for each, values in zip(element.properties, zip(*rows, strict=True), strict=True)
    }


def read_uniform(element: Element, first: list[Any], load: Callable[[Any], Array]) -> Columns:
    """All rows at once. Nothing, unless their lists are as long as those of the first row."""
    layout: list[Any] = []
    lengths = {}
    for k, (each, values) in enumerate(zip(element.properties, first, strict=True)):
        if each.length_type:
            lengths[f"length {k}"] = len(values)
            layout += [(f"length {k}", each.length_type), (str(k), each.type, (len(values),))]
        else:
            layout.append((str(k), each.type))
    table = load(layout)
    if len(table) < element.count and not lengths:
        raise records.truncated(element.count)
    if len(table) < element.count or any((table[k] != n).any() for k, n in lengths.items()):
        return {}
    return {each.name: table[str(k)] for k, each in enumerate(element.properties)}


def parse_line(element: Element, line: str) -> list[Any]:
    cells = iter(line.split())

    def take(_: str, count: int) -> list[float]:
        if len(values := [to_number(cell, element.name) for cell in islice(cells, count)]) < count:
            raise records.truncated(element.count)
        return values

    row = read_row(element, take)
    if element.name == "vertex" and next(cells, None):
        raise CloudError("is damaged: a vertex has more values than its header names")
    return row


def read_ascii(lines: Iterator[str], element: Element) -> Columns:
    if not any(each.length_type for each in element.properties):
        fields = {each.name: (k, each.type) for k, each in enumerate(element.properties)}
        return records.read_ascii(lines, element.count, fields)
    if len(own := list(islice(lines, element.count))) < element.count:
        raise records.truncated(element.count)
    first, load = parse_line(element, own[0]), partial(np.loadtxt, own, comments=None, ndmin=1)
    with suppress(ValueError, IndexError):  # the lines differ in length
        if columns := read_uniform(element, first, load):
            return columns
    return to_columns(element, [parse_line(element, line) for line in own])


def read_binary(file: BinaryIO, element: Element) -> Columns:
    def take(kind: str, count: int) -> tuple[float, ...]:
        layout = struct.Struct(f"{kind[0]}{count}{kind[1]}")
        if len(data := file.read(layout.size)) < layout.size:
            raise records.truncated(element.count)
        return layout.unpack(data)

    start, first = file.tell(), read_row(element, take)
    file.seek(start)
    if columns := read_uniform(element, first, partial(records.read_binary, file, element.count)):
        return columns
    file.seek(start)
    return to_columns(element, [read_row(element, take) for _ in range(element.count)])


def read_elements(path: Path, *names: str) -> tuple[list[Columns], str | None]:
    """Those elements, and the unit that the file states."""
    found: dict[str, Columns] = {}
    with path.open("rb") as file:
        header = read_header(file)
        lines = records.text_lines(file)
        for element in header.elements:
            check_count(element.count)
            if not (element.count and element.properties):
                found[element.name] = {each.name: np.empty(0) for each in element.properties}
            elif header.is_ascii:
                found[element.name] = read_ascii(lines, element)
            else:
                found[element.name] = read_binary(file, element)
            if set(names) <= set(found):
                return [found[name] for name in names], header.unit
    raise CloudError(f"has no `element {next(name for name in names if name not in found)}`")


def read_ply(path: Path) -> Contents:
    (vertices,), unit = read_elements(path, "vertex")
    scalars = {name: each for name, each in vertices.items() if getattr(each, "ndim", 0) == 1}
    scalars.pop(records.PADDING, None)
    return records.to_contents(scalars, unit)


def read_triangles(path: Path) -> tuple[Array, Array]:
    """Vertices (V, 3) and faces (F, 3). A polygon becomes a fan of triangles."""
    (vertices, faces), _ = read_elements(path, "vertex", "face")
    polygons: Any = faces.get("vertex_indices", faces.get("vertex_index", ()))
    if getattr(polygons, "shape", ())[1:] != (3,):
        polygons = [(p[0], *p[k : k + 2]) for p in polygons for k in range(1, len(p) - 1)]
    return Contents.from_columns(vertices).values, np.array(polygons, int).reshape(-1, 3)


def count_faces(path: Path) -> int:
    with path.open("rb") as file:
        return sum(each.count for each in read_header(file).elements if each.name == "face")
