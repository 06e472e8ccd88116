"""Clouds in files."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud import point_lists, tables
from forge_perception.cloud.points import MAX_POINTS, check_count
from forge_perception.cloud.tables import LENGTH_UNITS
from forge_perception.errors import CloudError
from forge_perception.storage import replacing

# Sizes, in a file's own numbers, that a part or a die's scene can have in each unit.
PLAUSIBLE = {"m": (0.008, 4.5), "mm": (20.0, 8000.0)}
MAX_TEXT_BYTES = 400_000_000
UNIT_COMMENT = "unit m"
RESULT_MARKS = (".labeled", ".holes", ".boundary", ".cavity")


class Contents(NamedTuple):
    points: Array
    fields: dict[str, Array]
    unit: str | None  # that the file states
    may_be_mirrored: bool = False


@dataclass(frozen=True)
class Cloud:
    points: Array  # (N, 3) in metres, in the file's order, invalid points included
    unit: str  # of the file
    unit_source: str  # "given", "file" or "scale"
    fields: dict[str, Array] = field(default_factory=dict)  # the rest, such as labels
    may_be_mirrored: bool = False  # a Gocator's frame is right- or left-handed, as it is mounted


def header_of(path: Path, count: bytes, end: bytes) -> tuple[int, str | None]:
    """The promised number of points, checked before anything is allocated, and a stated unit."""
    with path.open("rb") as file:
        header = file.read(65536).split(end)[0]
    if not (promise := re.search(count, header)):
        raise CloudError(f"has no {path.suffix[1:].upper()} header that gives a number of points")
    points = int(promise[1])
    check_count(points)
    stated = re.search(rb"(?im)^(?:comment|#) +units?[ :=]+(mm|m)\s*$", header)
    return points, stated[1].decode().lower() if stated else None


def split_fields(columns: dict[str, Array], promised: int) -> tuple[Array, dict[str, Array]]:
    columns = {name.lower(): values for name, values in columns.items()}
    if not set("xyz") <= set(columns):
        raise CloudError(f"has no x, y and z; its fields are {', '.join(columns)}")
    axes = [np.ravel(columns.pop(axis)) for axis in "xyz"]
    if any(len(axis) != promised or axis.dtype.kind == "O" for axis in axes):
        raise CloudError(f"is truncated or damaged: its header promises {promised:,} points")
    return np.stack(axes, 1), {
        name: np.ravel(values) for name, values in columns.items() if values.size == promised
    }


def read_ply(path: Path) -> Contents:
    from trimesh.exchange.ply import load_ply

    promised, unit = header_of(path, rb"element +vertex +(\d+)", b"end_header")
    if not promised:
        return Contents(np.empty((0, 3)), {}, unit)
    with path.open("rb") as file:
        loaded = load_ply(file, fix_texture=False, skip_materials=True)
    data = loaded["metadata"]["_ply_raw"]["vertex"]["data"]
    columns = data if isinstance(data, dict) else {name: data[name] for name in data.dtype.names}
    return Contents(*split_fields(columns, promised), unit)


def read_pcd(path: Path) -> Contents:
    from pypcd4 import PointCloud

    promised, unit = header_of(path, rb"(?m)^POINTS +(\d+)", b"\nDATA")
    # pypcd4 takes only version 0.7, and single spaces; PCL reads and writes more than that.
    content = re.sub(rb"(?m)^VERSION .*$", b"VERSION 0.7", path.read_bytes(), count=1)
    if b"\nDATA ascii" in content[:65536]:
        content = b"\n".join(b" ".join(line.split()) for line in content.splitlines())
    data = np.atleast_1d(PointCloud.from_fileobj(io.BytesIO(content)).pc_data)
    columns = {name: data[name] for name in data.dtype.names or ()}
    return Contents(*split_fields(columns, promised), unit)


def read_numpy(path: Path) -> Contents:
    if path.suffix.lower() == ".npy":
        arrays = {"points": np.load(path, mmap_mode="r")}
    else:
        with np.load(path) as archive:
            if sum(entry.file_size for entry in archive.zip.infolist()) > 40 * MAX_POINTS:
                raise CloudError(f"unpacks to more than the limit of {MAX_POINTS:,} points")
            arrays = dict(archive)
    name = next(
        (n for n in ("points", "xyz") if n in arrays),
        next(iter(arrays)) if len(arrays) == 1 else None,
    )
    if name is None:
        raise CloudError(f"needs an array called `points`, and has {', '.join(arrays)}")
    points = arrays.pop(name)
    check_count(points.size // 3)
    if points.dtype.names:
        columns = {name: points[name] for name in points.dtype.names}
        return Contents(*split_fields(columns, points.size), None)
    if (
        points.ndim not in (2, 3)
        or not 3 <= points.shape[-1] <= 12
        or points.dtype.kind not in "fiu"
    ):
        raise CloudError(f"must hold numbers of shape (N, 3), not {points.dtype} {points.shape}")
    points = np.array(points[..., :3]).reshape(-1, 3)
    return Contents(
        points,
        {name: each.ravel() for name, each in arrays.items() if each.size == len(points)},
        None,
    )


def read_text(path: Path) -> Contents:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise CloudError(
            f"is past the limit of {MAX_TEXT_BYTES:,} bytes for text: save it as binary PLY"
        )
    lines = tables.read_text(path).splitlines()
    if (start := point_lists.surface_start(lines)) is not None:
        return Contents(point_lists.read_gocator_surface(path, lines, start), {}, "mm", True)
    points, unit = point_lists.read_point_list(path, lines)
    return Contents(points, {}, unit)


def read_first_of_bag(path: Path) -> Contents:
    from forge_perception.cloud.bags import Bag
    from forge_perception.cloud.codec import decode

    with Bag(path) as bag:
        return Contents(
            decode(next(message for *_, message in bag.messages([bag.cloud_topic("")]))),
            {},
            None,
        )


BAG_SUFFIXES = (".bag", ".db3", ".mcap")
READERS: dict[str, Callable[[Path], Contents]] = {
    ".ply": read_ply,
    ".pcd": read_pcd,
    **dict.fromkeys((".npy", ".npz"), read_numpy),
    **dict.fromkeys((".xyz", ".pts", ".csv", ".tsv", ".txt", ".asc"), read_text),
    **dict.fromkeys(BAG_SUFFIXES, read_first_of_bag),
}


def is_bag(path: Path) -> bool:
    return path.suffix.lower() in BAG_SUFFIXES or (path / "metadata.yaml").is_file()


def clouds_in(folder: Path) -> list[Path]:
    """The files and bags that `read_cloud` knows, without hidden ones and our own results."""
    known = (each for each in folder.iterdir() if each.suffix.lower() in READERS or is_bag(each))
    return sorted(
        each
        for each in known
        if not each.name.startswith(".") and not each.stem.endswith(RESULT_MARKS)
    )


def unit_by_scale(points: Array) -> str:
    some = points[:: len(points) // 20_000 + 1]
    some = some[np.isfinite(some).all(1) & some.any(1)]
    if not len(some):
        raise CloudError("has no valid point" if len(points) else "is empty")
    size = np.ptp(np.percentile(some, [1, 99], axis=0), axis=0).max()
    for unit, (low, high) in PLAUSIBLE.items():
        if low <= size <= high:
            return unit
    raise CloudError(
        f"is {size:.3g} across, which does not tell its unit: give --unit m or --unit mm"
    )


def read_cloud(path: str | Path, unit: str | None = None) -> Cloud:
    """`unit` is the file's, "m" or "mm". Without it, the file or its scale must tell."""
    path = Path(path).expanduser()
    if unit is not None and unit not in LENGTH_UNITS:
        raise CloudError(f"unit must be m or mm, not {unit!r}")
    try:
        if not path.exists():
            raise CloudError("no such file")
        reader = read_first_of_bag if is_bag(path) else READERS.get(path.suffix.lower())
        if reader is None:
            raise CloudError(f"is none of the known kinds: {' '.join(READERS)}")
        points, fields, stated, may_be_mirrored = reader(path)
        if unit and stated and unit != stated:
            raise CloudError(f"states that it is in {stated}, not in {unit}")
        source = "given" if unit else "file" if stated else "scale"
        unit = unit or stated or unit_by_scale(points)
    except CloudError as error:
        raise CloudError(
            str(error) if str(error).startswith(str(path)) else f"{path}: {error}"
        ) from None
    except Exception as error:  # each library has errors of its own for a damaged file
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise CloudError(f"{path}: is truncated, damaged or unreadable ({cause})") from error
    points = points.astype(np.float32 if points.dtype.str[1:] == "f4" else np.float64, copy=False)
    with np.errstate(invalid="ignore"):
        metres = points * LENGTH_UNITS[unit] if unit != "m" else points
    return Cloud(metres, unit, source, fields, may_be_mirrored)


def write_labeled(path: Path, points: Array, labels: Array) -> None:
    """A binary PLY or PCD, in metres, with a `label` for each point."""
    some = points[:: len(points) // 1000 + 1]
    far = points.dtype == np.float64 and abs(some[np.isfinite(some)]).max(initial=0) > 16
    real = "<f8" if far else "<f4"
    table = np.rec.fromarrays(
        [*points.T, labels], dtype=[*((axis, real) for axis in "xyz"), ("label", "<u4")]
    )
    if path.suffix.lower() == ".pcd":
        size = real[-1]
        header = [
            f"# {UNIT_COMMENT}",
            "VERSION 0.7",
            "FIELDS x y z label",
            f"SIZE {size} {size} {size} 4",
        ]
        header += ["TYPE F F F U", "COUNT 1 1 1 1", f"WIDTH {len(table)}", "HEIGHT 1"]
        header += ["VIEWPOINT 0 0 0 1 0 0 0", f"POINTS {len(table)}", "DATA binary"]
    else:
        header = [
            "ply",
            "format binary_little_endian 1.0",
            f"comment {UNIT_COMMENT}",
            f"element vertex {len(table)}",
        ]
        header += [f"property {'double' if far else 'float'} {axis}" for axis in "xyz"]
        header += ["property int label", "end_header"]  # Open3D skips a uint
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(("\n".join(header) + "\n").encode())
        table.tofile(file)
