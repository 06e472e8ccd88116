"""`locate`."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from forge_perception.cli.batch import Batch, Item, read_file
from forge_perception.cli.options import PASSED, settings_of
from forge_perception.cloud.files import READERS, is_bag, read_cloud
from forge_perception.cloud.meshes import has_faces, read_mesh
from forge_perception.cloud.transforms import to_pose
from forge_perception.forging.locator import Location, PartLocator
from forge_perception.forging.settings import LocatorSettings
from forge_perception.report.records import Record, heading


def locate(options: Namespace) -> int:
    path, unit = options.part, options.part_unit or options.unit
    is_cloud = is_bag(path) or (path.suffix.lower() in READERS and not has_faces(path))
    pitch = options.grid_pitch
    model = read_cloud(path, unit, pitch).points if is_cloud else read_mesh(path, unit or "")
    locator = PartLocator(model, **asdict(settings_of(LocatorSettings, options)))

    def search(scene: Path) -> tuple[Record, list[Location]]:
        cloud, facts = read_file(scene, options)
        return facts, locator.locate(cloud.points)

    def items(scene: Path) -> Iterator[Item]:
        yield Item(None, partial(search, scene))

    def finish(
        source: str, _: str, facts: Record, found: list[Location]
    ) -> tuple[Record, str, int]:
        parts = [asdict(each) | {"pose": to_pose(each.motion)} for each in found]
        lines = [
            f"  fit {part['fit']:.0%}, motion x y z qx qy qz qw: "
            + " ".join(f"{value:.5f}" for value in np.asarray(part["pose"]))
            for part in parts
        ]
        record = heading({"source": source} | facts) | {"parts": parts}
        return record, "\n".join(lines) or "  the part is not in sight", PASSED

    return Batch(options, []).run(items, finish)
