"""Turns the mOSD tabletop scenes into labelled PLY files in a work frame, for `train`.

    python examples/mosd.py MOSD_FOLDER OUT_FOLDER

Each scene is an .npz with `depth_mm` and `label`. Its labels play no part in levelling it.
"""

import sys
from pathlib import Path

import numpy as np

from forge_perception.cloud.files import write_labeled
from forge_perception.cloud.transforms import apply
from forge_perception.forging.reference.calibrate import level_planes


def convert(scene: Path, out: Path) -> None:
    with np.load(scene) as data:
        rows, columns = np.nonzero(data["depth_mm"])
        z, labels = data["depth_mm"][rows, columns] / 1000, data["label"][rows, columns]
    points = np.column_stack([(columns - 319.5) * z / 525, (rows - 239.5) * z / 525, z])
    levelled = [apply(np.linalg.inv(pose), points) for pose in level_planes(points)]
    # The table is the plane that has many points on it and none under it.
    best = max(levelled, key=lambda p: np.mean(abs(p[:, 2]) < 0.01) - 10 * np.mean(p[:, 2] < -0.03))
    best[:, :2] -= np.median(best[:, :2], axis=0)
    write_labeled(out, best, labels)


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    for scene in sorted(source.glob("*.npz")):
        convert(scene, target / scene.stem.rstrip("0123456789") / f"{scene.stem}.ply")
