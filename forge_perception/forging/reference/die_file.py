"""A die in one NPZ file: arrays, and one JSON text for the names. Reading it runs no code."""

import json
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from forge_perception.arrays import Array
from forge_perception.errors import SettingsError
from forge_perception.forging.preprocess.depth_image import DepthImage
from forge_perception.forging.preprocess.grid import Grid2D
from forge_perception.forging.reference import impression, top_view
from forge_perception.forging.reference.die import Die
from forge_perception.forging.reference.empty_die import EmptyDie
from forge_perception.forging.reference.height_band import HeightBand
from forge_perception.forging.reference.impression import Impression
from forge_perception.forging.reference.old_die_file import die_from_top_view
from forge_perception.forging.reference.stage import Stage, Station
from forge_perception.forging.reference.top_view import TopView
from forge_perception.forging.state.surface import Surface
from forge_perception.storage import replacing

FORMAT_VERSION = 3
MAX_BYTES = 2_000_000_000  # unpacked
# These names and their fields' are the format: renaming one needs a new version.
RECORDS = {
    "Grid2D": (Grid2D, "origin cell shape"),
    "HeightBand": (HeightBand, "grid up low high"),
    "Surface": (Surface, "points normals core outline outward pitch optional"),
    "Impression": (Impression, "grid depth pitch"),
    "TopView": (TopView, "impressions grid heights"),
    "Stage": (
        Stage,
        "name surface hull seat taught_pose extent area flash grasp symmetry axis stretch_sigma "
        "height_sigma thickness misfit whole",
    ),
    "Station": (Station, "name stages limits"),
}


def encode(value: Any, arrays: dict[str, Array]) -> Any:
    """As JSON, with each array put into `arrays` under the name that stands for it."""
    if isinstance(value, np.ndarray):
        arrays[name := f"array_{len(arrays)}"] = value
        return {"array": name}
    if (kind := type(value).__name__) in RECORDS:
        names = RECORDS[kind][1].split()
        return {"record": kind, "items": {n: encode(getattr(value, n), arrays) for n in names}}
    if isinstance(value, dict):
        return {"items": {key: encode(each, arrays) for key, each in value.items()}}
    if isinstance(value, list | tuple):
        return [encode(each, arrays) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def decode(value: Any, file: Any) -> Any:
    if isinstance(value, list):
        return tuple(decode(each, file) for each in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return file[value["array"]]
    fields = {key: decode(each, file) for key, each in value["items"].items()}
    return RECORDS[value["record"]][0](**fields) if "record" in value else fields


def write_die(path: Path, die: Die) -> None:
    empty, arrays = die.empty, dict[str, Array]()
    contents = {
        "points": empty.image.points.astype(np.float32),
        "grid": empty.image.grid,
        "sensor_pose": empty.sensor_pose,
        "noise": empty.noise,
        "blur": empty.blur,
        "top_view": die.top_view,
        "walls": die.walls.astype(np.float32),
        "stations": die.stations,
        "has_camera": die.has_camera,
    }
    text = json.dumps(encode(contents, arrays))
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, format_version=FORMAT_VERSION, contents=text, **arrays)  # type: ignore[arg-type]


def old_top_view(file: Any) -> TopView:
    """Formats 1 and 2. The first has no `pitch`, and is taken to be dense."""
    depths = [file[f"depth_{k}"].astype(float) for k in range(len(file["origins"]))]
    if not depths or not all((depth > 0).any() for depth in depths):
        raise ValueError("it has no impression")
    if not np.isfinite(heights := file["heights"]).any():
        raise ValueError("it has no heights")
    pitch = float(file.get("pitch", impression.CELL))
    impressions = [
        Impression(Grid2D(origin, impression.CELL, depth.shape), depth, pitch)
        for origin, depth in zip(file["origins"], depths, strict=True)
    ]
    return TopView(
        impressions, Grid2D(file["heights_origin"], top_view.CELL, heights.shape), heights
    )


def read_die(path: str | Path, sensor_pose: Array | None = None) -> Die:
    """`sensor_pose` (4, 4) is that of the parameters file, which formats 1 and 2 do not hold."""
    try:
        with np.load(path) as file:
            if sum(entry.file_size for entry in file.zip.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES // 10**6} MB")
            if (version := int(file["format_version"])) in (1, 2):
                return die_from_top_view(old_top_view(file), sensor_pose)
            if version != FORMAT_VERSION:
                raise ValueError(f"its format is {version}, and this release reads 1 to 3")
            own = decode(json.loads(str(file["contents"])), file)
        image = DepthImage.of(own["points"], own["grid"])
        empty = EmptyDie(image, own["sensor_pose"], own["noise"], own["blur"])
        return Die(empty, own["top_view"], own["walls"], own["stations"], own["has_camera"])
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        EOFError,
        BadZipFile,
        zlib.error,
    ) as error:
        raise SettingsError(f"{path}: cannot be read as a die file ({error})") from error
