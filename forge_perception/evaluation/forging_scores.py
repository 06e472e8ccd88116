"""How well a segmenter labels frames and judges seats."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.cloud.points import as_points
from forge_perception.cloud.transforms import rigid
from forge_perception.errors import CloudError
from forge_perception.evaluation.metrics import TEST_STREAM, Confusion, summary
from forge_perception.forging.network.architecture import CLASSES, Label
from forge_perception.forging.preprocess.bounding_box import wrap
from forge_perception.forging.preprocess.crop import crop_and_level
from forge_perception.forging.preprocess.grid import Grid2D, clusters, pitch_of
from forge_perception.forging.reference.calibrate import calibrate_die
from forge_perception.forging.segmenter import Segmentation, Segmenter
from forge_perception.progress import tracked
from forge_perception.sim.forge import Conditions, Frame, Station, random_part, random_station
from forge_perception.sim.oddities import ODDITIES
from forge_perception.sim.parts import Part

FRAMES_PER_DIE = 10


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
    """`each` is shown every frame's points, true labels and given labels."""
    ours, baseline = Confusion(segmenter.classes), Confusion(CLASSES)
    frames = 0
    for points, truth in examples:
        labels = segmenter.segment(points).labels
        ours.add(truth, labels)
        if segmenter.classes == CLASSES:
            baseline.add(truth, plane_baseline(points, segmenter.extent))
        if each:
            each(points, truth, labels)
        frames += 1
    scores = {"frames": frames, "iou": ours.iou()}
    return scores | ({"plane_baseline_iou": baseline.iou()} if baseline.counts.any() else {})


def pose_errors(frame: Frame, result: Segmentation) -> tuple[float, float, float]:
    assert frame.workpiece
    body = result.workpieces[0]
    truth = (
        result.sensor_pose
        @ np.linalg.inv(frame.sensor_pose)
        @ frame.die_pose
        @ frame.workpiece.pose
    )
    error = np.linalg.inv(truth) @ body.pose
    # Which end counts as the lighter one is a convention; whether the part is reversed is a state.
    yaw = wrap(wrap(float(np.arctan2(error[1, 0], error[0, 0])), 2), body.symmetry)
    return float(np.hypot(*error[:2, 3])), yaw, float(np.arccos(min(error[2, 2], 1)))


def dies(
    segmenter: Segmenter, forges: Forges, frames: int, calibrated: bool
) -> Iterator[tuple[Station, Generator, Array]]:
    """Sets the segmenter up for one station after another, and gives each with its sensor's pose.

    A die is calibrated from one dense frame without glare, and left out if that is refused.
    """
    for number in tracked(range(-(-frames // FRAMES_PER_DIE)), "dies"):
        station, rng = forges.station(number)
        segmenter.die, pose = None, station.die_pose @ station.camera.pose
        if calibrated:
            try:
                empty = station.empty_frame(rng, max(forges.points, 300_000))
                calibration = calibrate_die(empty.cloud, segmenter)
            except CloudError:
                continue
            segmenter.die, pose = calibration.die, calibration.sensor_pose
        yield station, rng, pose
    segmenter.die = None


def score_oddities(
    segmenter: Segmenter, forges: Forges, frames: int, calibrated: bool = True
) -> dict[str, Any]:
    """The states that each kind is given, once on every die, and the IoU of its labels."""
    states: dict[str, Counter[str]] = {name: Counter() for name in ODDITIES}
    labels = {name: Confusion(CLASSES) for name in ODDITIES}
    for station, rng, pose in dies(segmenter, forges, frames, calibrated):
        for name, oddity in ODDITIES.items():
            frame = station.frame(rng, "absent", spares=(oddity(rng, station.die),))
            result = segmenter.segment(frame.cloud, pose)
            states[name][result.state] += 1
            labels[name].add(frame.labels, result.labels)
    return {
        name: dict(sorted(states[name].items())) | {"forging_iou": labels[name].iou()["forging"]}
        for name in ODDITIES
    }


def score_states(
    segmenter: Segmenter, forges: Forges, frames: int, calibrated: bool = True
) -> dict[str, Any]:
    """A workpiece with no point in the workspace counts as absent."""
    outcomes: Counter[str] = Counter()
    wrongly_empty = {"on_the_die": 0, "off_the_die": 0}
    errors, wrongly_seated, dropped = [], 0, 0
    for station, rng, pose in dies(segmenter, forges, frames, calibrated):
        for _ in range(FRAMES_PER_DIE):
            frame = station.frame(rng)
            result = segmenter.segment(frame.cloud, pose)
            in_view = np.count_nonzero(
                (frame.labels == Label.FORGING) & (result.labels != Label.INVALID)
            )
            outcomes[f"{frame.state if in_view else 'empty'} called {result.state}"] += 1
            if in_view and (piece := frame.workpiece):
                far = piece.offset > 0.01 or max(piece.yaw, piece.tilt) > np.radians(5)
                wrongly_seated += bool(far and result.state == "seated")
                if result.workpieces:
                    errors.append(pose_errors(frame, result))
                dropped += 1
                if segmenter.segment(frame.erased(rng).cloud, pose).state == "empty":
                    under = station.die.block_under(piece.pose[None, :3, 3])
                    wrongly_empty[
                        "on_the_die" if under > station.die.heights.min() else "off_the_die"
                    ] += 1
    right = sum(count for name, count in outcomes.items() if len(set(name.split(" called "))) == 1)
    offsets, yaws, tilts = np.reshape(errors, (-1, 3)).T
    return {
        "frames": outcomes.total(),
        "calibrations_refused": -(-(frames - outcomes.total()) // FRAMES_PER_DIE),
        "right_percent": 100 * right / max(outcomes.total(), 1),
        "outcomes": dict(sorted(outcomes.items())),
        "seated_though_10_mm_or_5_deg_out": wrongly_seated,
        "frames_with_points_dropped": dropped,
        "of_those_called_empty": wrongly_empty,
        "position_error_mm": summary(offsets, 1e3),
        "yaw_error_deg": summary(np.degrees(yaws)),
        "tilt_error_deg": summary(np.degrees(tilts)),
    }
