"""How well a segmenter labels frames."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.cloud.points import as_points
from forge_perception.cloud.transforms import apply, rigid
from forge_perception.evaluation.metrics import TEST_STREAM, Confusion
from forge_perception.forging.network.architecture import CLASSES, Label
from forge_perception.forging.preprocess.crop import crop_and_level
from forge_perception.forging.preprocess.grid import Grid2D, clusters, pitch_of
from forge_perception.forging.segmenter import Segmenter
from forge_perception.progress import tracked
from forge_perception.sim.forge import Conditions, Frame, Station, random_part, random_station
from forge_perception.sim.parts import Part


@dataclass(frozen=True)
class Forges:
    """Numbered test stations."""

    seed: int
    families: tuple[str, ...]
    part: Part | None
    points: int
    conditions: Conditions

    def station(self, number: int) -> tuple[Station, Generator]:
        rng = np.random.default_rng([TEST_STREAM, self.seed, number])
        part = self.part or random_part(rng, self.families)
        return random_station(rng, part, self.points, self.conditions), rng

    def frames(self, count: int) -> Iterator[Frame]:
        for number in tracked(range(count), "frames"):
            station, rng = self.station(number)
            yield station.frame(rng)


def plane_baseline(points: Array, extent: Array) -> Array:
    """Labels from heights over the fitted die face, within that face's outline. No network."""
    view = crop_and_level(as_points(points), rigid(), extent)
    labels = np.full(len(points), Label.INVALID, np.uint8)
    labels[view.index] = Label.BACKGROUND
    if view.face:
        sample, height = view.points[view.sample], view.points[:, 2]
        face = sample[abs(sample[:, 2]) < 0.001]
        pitch = pitch_of(face)
        grid = Grid2D.around(sample, 0.004, 0.03)
        near = grid.distance_transform(face[clusters(face, 3 * pitch)[0]]) < 1.5 * pitch
        on_die = ndimage.binary_erosion(
            ndimage.binary_fill_holes(near), iterations=int(pitch / 0.002) + 2
        )
        on_die = grid.read(on_die, view.points, False)
        band = max(0.001, 3 * view.face.roughness)
        labels[view.index[on_die & (height > band) & (height < 0.1)]] = Label.FORGING
        labels[view.index[on_die & (height < -band)]] = Label.CAVITY
    return labels


def score_labels(
    segmenter: Segmenter,
    examples: Iterable[tuple[Array, Array]],
    each: Callable[[Array, Array, Array], None] | None = None,
) -> dict[str, Any]:
    """`each` is shown every frame's points, true labels and given labels.

    The points are in the work frame.
    """
    ours, baseline = Confusion(segmenter.classes), Confusion(CLASSES)
    frames = 0
    for points, truth in examples:
        die = segmenter.die
        if die and die.has_camera:
            labels = segmenter.segment(apply(np.linalg.inv(die.sensor_pose), points)).labels
        else:
            labels = segmenter.segment(points).labels
        ours.add(truth, labels)
        if segmenter.classes == CLASSES:
            baseline.add(truth, plane_baseline(points, segmenter.extent))
        if each:
            each(points, truth, labels)
        frames += 1
    scores = {"frames": frames, "iou": ours.iou()}
    return scores | ({"plane_baseline_iou": baseline.iou()} if baseline.counts.any() else {})
