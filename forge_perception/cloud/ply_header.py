"""What a PLY file's header says about its body."""

import io
import re
import struct
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

from forge_perception.cloud.records import MAX_HEADER, PADDING
from forge_perception.cloud.units import stated_unit
from forge_perception.errors import CloudError

BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
TYPES = {  # as both `struct` and NumPy spell them
    name: code
    for code, names in {
        "b": "char int8",
        "B": "uchar uint8",
        "h": "short int16",
        "H": "ushort uint16",
        "i": "int int32",
        "I": "uint uint32",
        "q": "int64",
        "Q": "uint64",
        "e": "half float16",
        "f": "float float32",
        "d": "double float64",
    }.items()
    for name in names.split()
}


class Property(NamedTuple):
    name: str
    type: str
    length_type: str = ""  # of a list


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)


class Header(NamedTuple):
    is_ascii: bool
    elements: list[Element]
    unit: str | None


def size(element: Element) -> int:
    """In bytes, if it has no lists."""
    return element.count * sum(struct.calcsize(each.type) for each in element.properties)


def with_packed_rgb(properties: list[Property]) -> list[Property]:
    """PCL declares three colours for an integer `rgb`, but writes it whole."""
    return [
        Property(PADDING, each.type[0] + "I") if each.name == "red" else each
        for each in properties
        if each.name not in ("green", "blue")
    ]


def pcl_ascii_properties(elements: list[Element], cells: list[bytes]) -> list[Property]:
    """As the first line has them. Without a camera, PCL starts it with the lengths of all lists."""
    written = declared = elements[0].properties
    lengths = cells[: sum(bool(each.length_type) for each in declared)]
    if elements[-1].name != "camera" and all(map(bytes.isdigit, lengths)):
        skipped, remaining = Property(PADDING, "=d"), map(int, lengths)
        written = [skipped] * len(lengths)
        for each in declared:
            written += [skipped] * min(next(remaining), len(cells)) if each.length_type else [each]
    options = written, with_packed_rgb(written)
    return next((each for each in options if len(each) == len(cells)), declared)


def pcl_binary_properties(elements: list[Element], body_bytes: int) -> list[Property]:
    """As the body's size allows. Of padding PCL writes only the length, and garbles the rest."""
    vertex, *rest = elements
    written, garbled = [], False
    for each in vertex.properties:
        garbled |= each.name == PADDING
        if kind := each.length_type if each.name == PADDING else each.type:
            written.append(Property(PADDING, kind) if garbled else each)
    for element in rest:  # a cell of `range_grid` is a length byte, and an index if it has a vertex
        is_grid = element.name == "range_grid"
        body_bytes -= element.count + 4 * vertex.count if is_grid else size(element)
    options = (Element("", vertex.count, each) for each in (written, with_packed_rgb(written)))
    return next((each for each in options if size(each) == body_bytes), vertex).properties


def read_header(file: BinaryIO) -> Header:
    """Leaves the file at the start of its body."""
    head = file.read(MAX_HEADER)
    if not (magic := re.match(rb"(?i)(?:\xef\xbb\xbf)?\s*ply[ \t]*(\r*\n|\r)", head)):
        raise CloudError("does not start with `ply`, so it is no PLY file")
    newline = b"\r" if magic[1] == b"\r" else b"\n"  # the body may well start with the other one
    if not (end := re.search(newline + rb"[ \t]*end_header[ \t\r]*?" + newline, head)):
        raise CloudError("is truncated: its PLY header has no end_header")
    lines = [line.decode(errors="replace") for line in head[: end.start()].split(newline)]
    order, elements = "", list[Element]()
    for number, line in enumerate(lines, 1):
        try:
            match line.lower().split():
                case ["format", encoding, *_]:
                    order = BYTE_ORDERS[encoding]
                case ["element", name, count, *_]:
                    elements.append(Element(name, max(int(count), 0)))
                case ["property", "list", length, kind, name, *_]:
                    listed = Property(name, order + TYPES[kind], order + TYPES[length])
                    elements[-1].properties.append(listed)
                case ["property", kind, *name]:
                    elements[-1].properties.append(Property(" ".join(name), order + TYPES[kind]))
        except (LookupError, ValueError):
            elements = elements[:-1] if "property" in line else elements
            if any(each.name == "vertex" for each in elements):  # they can still be read
                break
            raise CloudError(f"line {number}: {line[:60]!r} is not valid in a PLY header") from None
    if not order:
        raise CloudError("its PLY header has no `format` line")
    if "comment PCL generated" in map(str.strip, lines) and elements:
        # PCL's writer departs from its own header, so much that PCL cannot read the result.
        elements[0].properties = (
            pcl_ascii_properties(elements, head[end.end() :].split(newline, 1)[0].split())
            if order == "="
            else pcl_binary_properties(elements, file.seek(0, io.SEEK_END) - end.end())
        )
    file.seek(end.end())
    return Header(order == "=", elements, stated_unit(lines))
