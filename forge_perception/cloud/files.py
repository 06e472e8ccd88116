"""Clouds in files."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud import gocator, height_maps, tables
from forge_perception.cloud.contents import MAX_COLUMNS, Contents
from forge_perception.cloud.list_layout import find_layout
from forge_perception.cloud.pcd import read_pcd
from forge_perception.cloud.ply import read_ply
from forge_perception.cloud.point_lists import read_point_list
from forge_perception.cloud.points import MAX_POINTS, check_count
from forge_perception.cloud.units import LENGTH_UNITS, unit_by_scale
from forge_perception.errors import CloudError
from forge_perception.storage import replacing

MAX_TEXT_BYTES = 400_000_000
UNIT_COMMENT = "unit m"
RESULT_MARKS = (".labeled", ".holes", ".boundary", ".cavity")


@dataclass(frozen=True)
class Cloud:
    points: Array  # (N, 3) in metres, in the file's order, invalid points included
    unit: str  # of the file
    unit_source: str  # "given", "file" or "scale"
    fields: dict[str, Array] = field(default_factory=dict)  # the rest, such as labels
    may_be_mirrored: bool = False  # a profiler's frame is right- or left-handed, as it is mounted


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
    if points.dtype.names:
        check_count(points.size)
        scalars = [name for name in points.dtype.names if not points.dtype[name].shape]
        return Contents.from_columns({name: np.ravel(points[name]) for name in scalars})
    numeric = points.dtype.kind in "fiu"
    if numeric and points.ndim == 2 and min(points.shape) > MAX_COLUMNS:
        check_count(points.size)
        return Contents(points, is_grid=True)
    if not (numeric and points.ndim in (2, 3) and 3 <= points.shape[-1] <= MAX_COLUMNS):
        raise CloudError(f"must hold numbers of shape (N, 3), not {points.dtype} {points.shape}")
    check_count(points.size // points.shape[-1])
    points = np.array(points[..., :3]).reshape(-1, 3)
    return Contents(
        points, {name: each.ravel() for name, each in arrays.items() if each.size == len(points)}
    )


def read_text(path: Path) -> Contents:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise CloudError(
            f"is past the limit of {MAX_TEXT_BYTES:,} bytes for text: save it as binary PLY"
        )
    head = next(tables.read_blocks(path), "")
    if "\0" in head[:1000]:
        raise CloudError("holds binary data, not text")
    if gocator.is_export(head):
        return gocator.read_export(path)
    layout = find_layout(head.splitlines())
    return (read_point_list if layout.used else height_maps.read_text_grid)(path, layout)


def read_first_of_bag(path: Path) -> Contents:
    from forge_perception.cloud.bags import Bag
    from forge_perception.cloud.codec import decode

    with Bag(path) as bag:
        for *_, message in bag.messages([bag.cloud_topic("")]):
            return Contents(np.array(decode(message)))
    raise CloudError("is damaged: it lists clouds, but holds none")


BAG_SUFFIXES = (".bag", ".db3", ".mcap")
IMAGE_SUFFIXES = (".png", ".tif", ".tiff")
READERS: dict[str, Callable[[Path], Contents]] = {
    ".ply": read_ply,
    ".pcd": read_pcd,
    **dict.fromkeys((".npy", ".npz"), read_numpy),
    **dict.fromkeys((".xyz", ".pts", ".csv", ".tsv", ".txt", ".asc"), read_text),
    **dict.fromkeys(IMAGE_SUFFIXES, height_maps.read_image),
    **dict.fromkeys(BAG_SUFFIXES, read_first_of_bag),
}


def is_bag(path: Path) -> bool:
    """A recorder that is cut off writes no metadata.yaml, but names its files after the folder."""
    if path.suffix.lower() in BAG_SUFFIXES or (path / "metadata.yaml").is_file():
        return True
    own = re.compile(re.escape(path.absolute().name) + r"(?:_(\d+))?\.(?:mcap|db3)(?:-\w+)?")
    found = [own.fullmatch(each.name) for each in path.iterdir()] if path.is_dir() else []
    return all(found) and any(each[1] in (None, "0") for each in filter(None, found))


def clouds_in(folder: Path, images: bool = False) -> list[Path]:
    """The files and bags that `read_cloud` knows, without hidden ones and our own results."""
    suffixes = set(READERS) - set(() if images else IMAGE_SUFFIXES)
    known = (each for each in folder.iterdir() if each.suffix.lower() in suffixes or is_bag(each))
    return sorted(
        each
        for each in known
        if not each.name.startswith(".")
        and not each.stem.endswith(RESULT_MARKS)
        and not each.name.endswith(".scene.png")
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Any failure in the block becomes a CloudError that names the file, in plain words."""
    try:
        if not path.exists():
            raise CloudError("no such file")
        if path.is_file() and not path.stat().st_size:
            raise CloudError("is empty")
        yield
    except CloudError as error:
        raise CloudError(
            str(error) if str(error).startswith(str(path)) else f"{path}: {error}"
        ) from None
    except MemoryError as error:
        raise CloudError(f"{path}: is damaged, or too large for the free memory") from error
    except Exception as error:  # each library has errors of its own for a damaged file
        damaged = f"is truncated or damaged, or is no {path.suffix[1:].upper()} file"
        raise CloudError(f"{path}: {getattr(error, 'strerror', None) or damaged}") from error


def in_metres(contents: Contents, unit: str | None) -> Cloud:
    points, stated = contents.values, contents.unit
    points = points.astype(np.float32 if points.dtype.str[1:] == "f4" else np.float64, copy=False)
    if unit and stated and LENGTH_UNITS[unit] != LENGTH_UNITS[stated]:
        raise CloudError(f"states that it is in {stated}, not in {unit}")
    if (markers := height_maps.find_markers(points[:, 2])) is not None:
        points[markers] = np.nan
    source = "given" if unit else "file" if stated else "scale"
    unit = unit or stated or unit_by_scale(points)
    if unit != "m":
        points *= LENGTH_UNITS[unit]
    return Cloud(points, unit, source, contents.fields, contents.may_be_mirrored)


def read_cloud(
    path: str | Path, unit: str | None = None, grid_pitch: Sequence[float] | None = None
) -> Cloud:
    """`unit` is the file's, "m" or "mm". Without it, the file or its scale must tell.

    A grid of heights needs `grid_pitch` instead: the metres from one column to the next, from one
    row to the next, and of a stored value of 1.
    """
    path = Path(path).expanduser()
    if unit is not None and unit not in LENGTH_UNITS:
        raise CloudError(f"unit must be m or mm, not {unit!r}")
    with reading(path), np.errstate(invalid="ignore"):  # signalling NaNs are invalid points too
        reader = read_first_of_bag if path.is_dir() else READERS.get(path.suffix.lower())
        if reader is None:
            raise CloudError(f"is none of the known kinds: {' '.join(READERS)}")
        contents = reader(path)
        if contents.is_grid:
            points = height_maps.grid_points(contents.values, grid_pitch)
            return Cloud(points, "m", "given", may_be_mirrored=True)
        return in_metres(contents, unit)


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
