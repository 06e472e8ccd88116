"""The forging pipeline that the node, the CLI and Python users share."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from forge_perception.arrays import Array
from forge_perception.cloud.points import as_points
from forge_perception.cloud.transforms import from_pose, rigid
from forge_perception.forging.network.architecture import CLASSES, Label
from forge_perception.forging.network.dense_labels import DOUBT, SURE, spread_labels
from forge_perception.forging.network.pbnet import PBNet
from forge_perception.forging.preprocess.crop import CroppedCloud, crop_and_level
from forge_perception.forging.preprocess.die_plane import Face
from forge_perception.forging.reference.die import Die, read_die
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.forging.state.bodies import Body, plain_body
from forge_perception.forging.state.drift import drift
from forge_perception.forging.state.registration import fit_billet
from forge_perception.forging.state.scene import CALIBRATE, judge, unknown
from forge_perception.forging.state.seating import seated_body
from forge_perception.forging.state.silhouette import silhouette
from forge_perception.machine import keep_freed_blocks, one_blas_thread
from forge_perception.models.file import load_model
from forge_perception.models.script import choose_device, freeze, inference
from forge_perception.stopwatch import Stopwatch

MIN_POINTS = 500  # in the workspace
CHUNK = 8192  # points through the head at once, so that its features stay in a CPU's cache


@dataclass(frozen=True)
class Segmentation:
    labels: Array  # (N,) uint8, one per input point
    state: str
    reason: str
    workpieces: list[Body]  # in the work frame, the largest first; none when the state is unknown
    cavities: list[Body]
    sensor_pose: Array  # (4, 4) that took the input to the work frame
    times: dict[str, float]  # s per stage


def wrong_unit(points: Array) -> str:
    some = points[:: len(points) // 500 + 1]
    some = some[np.isfinite(some).all(1)]
    if len(some) < 20:
        return ""
    size = float(np.ptp(np.percentile(some, [5, 95], axis=0), axis=0).max())
    if size > 80:
        return f"the cloud is {size:.0f} m across: its unit is probably mm, not m"
    if size < 0.01:
        return f"the cloud is {size * 1e3:.1f} mm across: its unit is probably m, not mm"
    return ""


def camera_over(sensor_pose: Array, face: Face) -> Array | None:
    """The camera's pose over the face, if the cloud's frame is one that looks down on it."""
    looks_down = sensor_pose[2, 2] < -0.5 and sensor_pose[2, 3] > 0.3
    return np.linalg.inv(face.pose) @ sensor_pose if looks_down else None


class Segmenter:
    """Labels clouds of a die-forging scene. Keywords override fields of `SegmenterSettings`."""

    def __init__(self, settings: SegmenterSettings | None = None, **overrides: Any) -> None:
        self.settings = replace(settings or SegmenterSettings(), **overrides)
        self.device = choose_device(self.settings)
        self.model = load_model(PBNet, self.settings.model)
        self.die = read_die(Path(self.settings.die).expanduser()) if self.settings.die else None
        self.classes: tuple[str, ...] = self.model.network.architecture.classes
        self.extent = np.array(self.model.network.architecture.workspace)
        self.workspace = np.array([-self.extent / 2, self.extent / 2])
        if self.settings.workspace:
            self.workspace = np.clip(np.reshape(self.settings.workspace, (2, 3)), *self.workspace)
        self.network = freeze(self.model.network, self.device)
        keep_freed_blocks()
        self.warm_up()

    def warm_up(self) -> None:
        """Loads or compiles every loop and kernel now, so that the first frame is not slow."""
        x, y = np.mgrid[-0.2:0.2:150j, -0.2:0.2:150j].reshape(2, -1)
        ridge = 0.02 * np.sqrt(np.maximum(1 - (x / 0.09) ** 2 - (y / 0.03) ** 2, 0))
        bump = np.column_stack([x, y, ridge]).astype(np.float32)
        for points in (bump, bump[::2] * np.array([1, 1, -1], np.float32), bump[::2]):
            self.segment(points, rigid())
        piece = bump[ridge > 0]  # for the fits that only some frames reach
        plain_body(piece, 1.0)
        fit_billet(silhouette(piece, piece[:0], 0.003))
        if self.die:  # which those frames do not show, so they were not compared with it
            for points in (bump, bump[::2], bump[::3]):
                self.label(crop_and_level(as_points(points), rigid(), self.extent), self.die)
            for impression in self.die.impressions:
                seated_body(piece, bump[ridge == 0], impression, 0.003, 1.0, None)

    def label(
        self, view: CroppedCloud, die: Die | None = None, exhaustive: bool = False
    ) -> tuple[Array, Array]:
        """The labels of the view's points, and PBNet's confidence in those of its sample.

        Only doubtful points of a dense cloud go through the head, unless `exhaustive`.
        """

        def inputs(rows: Array) -> torch.Tensor:
            points = view.points.take(rows, 0)
            return torch.from_numpy(die.compared(points) if die else points).to(self.device)

        with inference():
            sample = inputs(view.sample)
            scores, maps = self.network(sample, torch.zeros_like(sample[:, 0], dtype=torch.long))
            best = scores.T.contiguous().softmax(0).max(0)
            confidence, sampled = best.values.cpu().numpy(), best.indices.byte().cpu().numpy()
            if len(view.sample) == len(view.points):
                labels = np.empty_like(sampled)
                labels[view.sample] = sampled
                return labels, confidence
            sure = confidence > (1 if exhaustive else SURE)
            labels = spread_labels(view.points, view.sample, sampled, sure, self.extent)
            doubtful = np.flatnonzero(labels == DOUBT)
            if len(doubtful):
                points = inputs(doubtful)
                chunks = torch.split(points, CHUNK if self.device.type == "cpu" else 64 * CHUNK)
                scores = torch.cat([self.network.classify(chunk, maps) for chunk in chunks])
                labels[doubtful] = scores.argmax(1).byte().cpu().numpy()
        labels[view.sample] = sampled
        return labels, confidence

    @one_blas_thread
    def segment(self, points: ArrayLike, sensor_pose: Array | None = None) -> Segmentation:
        """`points` (N, 3) are in metres, in the work frame or in that of the sensor.

        `sensor_pose` (4, 4) stands in for the setting of that name.
        """
        watch = Stopwatch()
        cloud = as_points(points)
        if sensor_pose is None:
            sensor_pose = (
                from_pose(self.settings.sensor_pose) if self.settings.sensor_pose else rigid()
            )
        view = crop_and_level(cloud, sensor_pose, self.extent, self.workspace)
        labels = np.full(len(cloud), Label.INVALID, np.uint8)
        watch.lap("prepare")
        die = self.die if view.face else None
        moved = drift(die, view.face, view.points[view.sample]) if die and view.face else ""
        if moved:  # against an outdated calibration, the die itself would look like something new
            die = None
        inside, confidence = self.label(view, die) if len(view.points) else (labels[:0], labels[:0])
        labels[view.index] = inside
        watch.lap("network")
        if self.classes != CLASSES:
            scene = unknown(
                f"the model gives labels only: its classes are {', '.join(self.classes)}"
            )
        elif sensor_pose[2, 3] < -0.1 and sensor_pose[2, 2] > 0.5:
            scene = unknown(f"the camera's pose has it look up from under the die; {CALIBRATE}")
        elif len(view.sample) < MIN_POINTS:
            few = f"only {len(view.points)} of {len(cloud):,} points lie in the workspace"
            scene = unknown(f"{few}; {CALIBRATE}")
        elif view.face is None:
            scene = unknown(f"no die face lies at the work frame's origin; {CALIBRATE}")
        elif moved:
            scene = unknown(f"{moved}; {CALIBRATE}")
        else:
            sample = view.points[view.sample], inside[view.sample], confidence
            scene = judge(
                *sample, view.face, camera_over(sensor_pose, view.face), self.die, self.settings
            )
        if scene.state == "unknown":
            scene = unknown(wrong_unit(cloud) or scene.reason)
        watch.lap("scene")
        return Segmentation(
            labels,
            scene.state,
            scene.reason,
            scene.workpieces,
            scene.cavities,
            sensor_pose,
            watch.laps,
        )
