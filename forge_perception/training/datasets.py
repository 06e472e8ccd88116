"""Labelled data in files: the user's own, and what `simulate` writes."""

import itertools
import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.files import clouds_in, read_cloud, write_labeled
from forge_perception.cloud.transforms import apply, from_pose, rigid
from forge_perception.errors import CloudError, SettingsError
from forge_perception.forging.network.architecture import Label
from forge_perception.forging.reference.die_file import read_die
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.params.values import read_params
from forge_perception.sim.scans import Scan
from forge_perception.storage import replacing
from forge_perception.training.settings import DataSettings

FORMAT_VERSION = 1
LABEL_FIELDS = ("label", "labels", "class", "classification", "category")
MAX_CLASSES = 32


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    ranges: list[tuple[int, int]]  # of the label values in the files

    @classmethod
    def parse(cls, text: str) -> "Classes":
        """`a,b` gives the values 0 and 1; `a=1-9,b=20` gives ranges."""
        names, ranges = [], []
        for number, item in enumerate(text.split(",")):
            if not (
                found := re.fullmatch(r"\s*([^=]*[^=\s])\s*(?:=\s*(\d+)(?:-(\d+))?)?\s*", item)
            ):
                raise SettingsError(f"classes: {item!r} is not `name`, `name=3` or `name=3-9`")
            names.append(found[1])
            ranges.append((int(found[2] or number), int(found[3] or found[2] or number)))
        ordered = sorted(ranges)
        overlap = any(high >= low for (_, high), (low, _) in itertools.pairwise(ordered))
        if overlap or not 2 <= len(set(names)) == len(names) <= MAX_CLASSES:
            raise SettingsError(
                f"classes needs 2 to {MAX_CLASSES} names, with no name or value twice"
            )
        return cls(tuple(names), ranges)


class LabelledFrames:
    """The frames of a folder, in the work frame. Values that no class has are left unlabelled."""

    def __init__(self, settings: DataSettings, unit: str, names: tuple[str, ...]) -> None:
        self.settings, self.unit = settings, unit or None
        self.paths = files_of(Path(settings.data))
        self.classes = Classes.parse(settings.classes or ",".join(names))
        if set(self.classes.names) == set(names):  # in whatever order they were typed
            self.classes = Classes(
                names, [self.classes.ranges[self.classes.names.index(n)] for n in names]
            )
        given = read_params(Path(settings.params), "forging_segmenter") if settings.params else {}
        cell = SegmenterSettings(sensor_pose=given.get("sensor_pose", ()), die=given.get("die", ""))
        pose = from_pose(cell.sensor_pose) if cell.sensor_pose else None
        self.die = read_die(cell.die, pose) if cell.die else None
        own = self.die.sensor_pose if self.die and self.die.has_camera else pose
        self.pose = rigid() if own is None else own

    def read(self, path: Path) -> tuple[Array, Array]:
        cloud = read_cloud(path, self.unit)
        # CloudCompare puts `scalar_` before a field's name, and saves it as floats.
        fields = {
            name.lower().removeprefix("scalar_"): values for name, values in cloud.fields.items()
        }
        wanted = (
            (self.settings.label_field.lower().removeprefix("scalar_"),)
            if self.settings.label_field
            else LABEL_FIELDS
        )
        found = [name for name in wanted if name in fields]
        if len(found) != 1:
            raise CloudError(
                f"{path}: name its label field with --label-field; "
                f"it has {', '.join(fields) or 'only x, y and z'}"
            )
        values = np.rint(fields[found[0]].astype(float))
        labels = np.full(len(values), Label.INVALID, np.uint8)
        for label, (low, high) in enumerate(self.classes.ranges):
            labels[(values >= low) & (values <= high)] = label
        strays = (
            (labels == Label.INVALID)
            & np.isfinite(values + cloud.points[:, 2])
            & (values != Label.INVALID)
        )
        if (strays.any() and not self.settings.classes) or (labels == Label.INVALID).all():
            some = (
                ", ".join(f"{value:g}" for value in np.unique(values[strays])[:8])
                or "no known value"
            )
            raise CloudError(
                f"{path}: its labels hold {some}; say which class each is with --classes"
            )
        with np.errstate(invalid="ignore"):
            return apply(self.pose, cloud.points).astype(np.float32), labels


def files_of(folder: Path) -> list[Path]:
    """Labelled results of `segment` count too, since users correct those."""
    paths = clouds_in(folder) + sorted(folder.glob("*.labeled.p??")) if folder.is_dir() else []
    if not (paths := [path for path in paths if path.suffix.lower() in (".ply", ".pcd", ".npz")]):
        raise CloudError(f"{folder}: is not a folder with PLY or PCD files")
    return paths


def write_scan(path: Path, scan: Scan) -> None:
    """The points, labelled by pass, and beside them a JSON file of the true rims."""
    write_labeled(path, scan.points, np.repeat(np.arange(len(scan.passes)), scan.passes))
    holes = [
        {"center": hole.center.tolist(), "radius": hole.radius, "rim": rim.round(8).tolist()}
        for hole, rim in zip(scan.holes, scan.rims, strict=True)
    ]
    with replacing(path.with_suffix(".json")) as scratch:
        scratch.write_text(
            json.dumps({"format_version": FORMAT_VERSION, "passes": scan.passes, "holes": holes})
        )


def read_scan(path: Path, unit: str) -> Scan:
    try:
        truth = json.loads(path.with_suffix(".json").read_bytes())
        if truth["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format is {truth['format_version']}, not {FORMAT_VERSION}")
        rims = [np.array(hole["rim"], float).reshape(-1, 3) for hole in truth["holes"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise CloudError(
            f"{path.with_suffix('.json')}: does not give the scan's true rims ({error})"
        ) from error
    return Scan(read_cloud(path, unit or None).points, rims, truth.get("passes", []))
