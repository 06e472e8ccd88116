"""Turns the mOSD tabletop scenes into labelled PLY files in a work frame, for `train`.

    python examples/mosd.py MOSD_FOLDER OUT_FOLDER

Each scene is an .npz with `depth_mm` and `label`. Its labels play no part in levelling it.
"""

import sys
from pathlib import Path

import numpy as np

from forge_perception.cloud.files import write_labeled
from forge_perception.cloud.transforms import axes_about, fit_plane


def convert(scene: Path, out: Path) -> None:
    with np.load(scene) as data:
        rows, columns = np.nonzero(data["depth_mm"])
        z, labels = data["depth_mm"][rows, columns] / 1000, data["label"][rows, columns]
    points = np.column_stack([(columns - 319.5) * z / 525, (rows - 239.5) * z / 525, z])
    # The table is the plane that has many points on it and none under it.
    rng = np.random.default_rng(0)
    some = rng.choice(points, 5000)

    def levelled(cloud: np.ndarray, flat: np.ndarray) -> np.ndarray:
        centre, normal = fit_plane(flat)
        return (cloud - centre) @ axes_about(-normal * np.sign(normal @ centre))

    def support(flat: np.ndarray) -> float:
        heights = levelled(some, flat)[:, 2]
        return np.mean(abs(heights) < 0.01) - 10 * np.mean(heights < -0.03)

    flat = max(rng.choice(some, (300, 3)), key=support)
    for _ in range(3):
        flat = some[abs(levelled(some, flat)[:, 2]) < 0.004]
    best = levelled(points, flat)
    best[:, :2] -= np.median(best[:, :2], axis=0)
    write_labeled(out, best, labels)


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    for scene in sorted(source.glob("*.npz")):
        convert(scene, target / scene.stem.rstrip("0123456789") / f"{scene.stem}.ply")
