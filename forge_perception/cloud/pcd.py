"""PCD files, with all that PCL or Open3D lets pass in a header."""

import re
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lzf
import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud import records
from forge_perception.cloud.contents import Contents
from forge_perception.cloud.points import check_count
from forge_perception.cloud.units import stated_unit
from forge_perception.errors import CloudError

TYPES = {"f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"}


class Field(NamedTuple):
    name: str
    type: str
    size: int
    repeats: int  # COUNT


def whole_numbers(header: dict[str, list[str]], key: str, default: list[int]) -> list[int]:
    words = header.get(key, list(map(str, default)))[: len(default)]
    if len(words) < len(default) or not all(map(str.isdecimal, words)):
        raise CloudError(f"its {key} line needs {len(default)} whole number(s), not {words}")
    return list(map(int, words))


def fields_of(header: dict[str, list[str]]) -> list[Field]:
    if not (names := header.get("FIELDS") or header.get("COLUMNS")):
        raise CloudError("its PCD header has no FIELDS line")
    if len(kinds := header.get("TYPE", ["f"] * len(names))) != len(names):
        raise CloudError(f"its TYPE line has {len(kinds)} entries for {len(names)} fields")
    sizes = whole_numbers(header, "SIZE", [4] * len(names))
    counts = whole_numbers(header, "COUNT", [1] * len(names))
    return [
        Field(name, f"{kind[0].lower()}{size}", size, count)
        for name, kind, size, count in zip(names, kinds, sizes, counts, strict=True)
    ]


def places(fields: list[Field], widths: list[int]) -> dict[str, tuple[int, str]]:
    """Where each field of one number starts, and its type. Of two with one name, the first."""
    found: dict[str, tuple[int, str]] = {}
    for each, start in zip(fields, np.cumsum([0, *widths]).tolist(), strict=False):
        if each.repeats == 1 and each.name != records.PADDING and each.type in TYPES:
            found.setdefault(each.name, (start, f"<{each.type}"))
    return found


def read_binary(file: BinaryIO, fields: list[Field], count: int) -> dict[str, Array]:
    widths = [each.size * each.repeats for each in fields]
    layout = places(fields, widths)
    offsets, types = zip(*layout.values(), strict=True)
    dtype = {"names": list(layout), "formats": types, "offsets": offsets, "itemsize": sum(widths)}
    if len(table := records.read_binary(file, count, dtype)) < count:
        raise records.truncated(count)
    return {name: table[name] for name in layout}


def read_compressed(file: BinaryIO, fields: list[Field], count: int) -> dict[str, Array]:
    """The body holds one field after another. PCL leaves the padding out of it; others do not."""
    packed, size = struct.unpack("<II", file.read(8).ljust(8, b"\0"))
    if not packed or len(data := file.read(packed)) < packed:
        raise records.truncated(count)
    if size < count * sum(each.size * each.repeats for each in fields):
        fields = [each for each in fields if each.name != records.PADDING]
    widths = [each.size * each.repeats * count for each in fields]
    if size != sum(widths) or len(body := lzf.decompress(data, size) or b"") != size:
        raise CloudError(f"is damaged: its compressed data does not hold {count:,} points")
    return {
        name: np.frombuffer(body, dtype, count, start)
        for name, (start, dtype) in places(fields, widths).items()
    }


def read_pcd(path: Path) -> Contents:
    with path.open("rb") as file:
        head = file.read(records.MAX_HEADER)
        if not (end := re.search(rb"(?i)[\r\n][ \t]*DATA[ \t]+(\w+)[^\r\n]*(\r*\n|\r|\Z)", head)):
            raise CloudError("has no DATA line, so it is no PCD file, or is truncated")
        lines = re.split(r"[\r\n]+", head[: end.start()].decode("utf-8-sig", "replace"))
        header = {words[0].upper(): words[1:] for words in map(str.split, lines) if words}
        if not {"POINTS", "WIDTH"} & set(header):
            raise CloudError("its PCD header gives no number of points")
        (width,), (height,) = (whole_numbers(header, key, [1]) for key in ("WIDTH", "HEIGHT"))
        (count,) = whole_numbers(header, "POINTS", [width * height])
        check_count(count)
        fields, encoding = fields_of(header), end[1].lower()
        cells = places(fields, [each.repeats for each in fields])
        file.seek(end.end())
        if not count or not set("xyz") <= set(map(str.lower, cells)):
            columns = {name: np.empty(0) for name in cells}
        elif encoding.startswith(b"binary"):
            read = read_compressed if b"compressed" in encoding else read_binary
            columns = read(file, fields, count)
        else:
            columns = records.read_ascii(records.text_lines(file), count, cells)
    return records.to_contents(columns, stated_unit(lines))
