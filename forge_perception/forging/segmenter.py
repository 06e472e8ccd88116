"""The forging pipeline that the node, the CLI and Python users share."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from forge_perception.arrays import Array
from forge_perception.cloud.points import as_points
from forge_perception.cloud.transforms import apply, from_pose, rigid, turn
from forge_perception.cloud.units import wrong_unit
from forge_perception.forging.network.architecture import CLASSES, Label
from forge_perception.forging.network.labeler import Labeler
from forge_perception.forging.preprocess.crop import crop_and_level
from forge_perception.forging.reference.die import Die
from forge_perception.forging.reference.die_file import read_die
from forge_perception.forging.result import CALIBRATE, Body, Judgement, Reason, Segmentation, State
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.forging.state.decision import judge, refusal
from forge_perception.forging.state.evidence import die_moved, gather
from forge_perception.forging.state.residual import Residual
from forge_perception.forging.warm_up import warm_up_die
from forge_perception.machine import one_blas_thread
from forge_perception.stopwatch import Stopwatch


def cavities_of(die: Die) -> list[Body]:
    return [
        Body(
            rigid(turn(z=each.box[1]), [*each.box[0], -each.deepest / 2]),
            np.append(each.box[2], each.deepest),
            1.0,
            each.symmetry,
        )
        for each in die.top_view.impressions
    ]


class Segmenter(Labeler):
    """Labels clouds of a die-forging scene, and judges them against a taught die.

    Keywords override fields of `SegmenterSettings`. `die` may be a path, or a `Die` itself.
    """

    def __init__(self, settings: SegmenterSettings | None = None, **overrides: Any) -> None:
        given = overrides.pop("die") if isinstance(overrides.get("die"), Die) else None
        self.settings = replace(settings or SegmenterSettings(), **overrides)
        super().__init__(self.settings)
        pose = from_pose(self.settings.sensor_pose) if self.settings.sensor_pose else None
        self.die: Die | None = given
        if self.settings.die and not given:
            self.die = read_die(Path(self.settings.die).expanduser(), pose)
        self.workspace = np.array([-self.extent / 2, self.extent / 2])
        if self.settings.workspace:
            self.workspace = np.clip(np.reshape(self.settings.workspace, (2, 3)), *self.workspace)
        self.warm_up()

    @property
    def sensor_pose(self) -> Array | None:
        """The camera's pose in the work frame, if the settings or the die file hold it."""
        if self.settings.sensor_pose:
            return from_pose(self.settings.sensor_pose)
        return self.die.sensor_pose if self.die and self.die.has_camera else None

    @one_blas_thread
    def warm_up(self) -> None:
        """Loads or compiles every loop and kernel now, so that the first frame is not slow."""
        x, y = np.mgrid[-0.2:0.2:150j, -0.2:0.2:150j].reshape(2, -1)
        ridge = 0.02 * np.sqrt(np.maximum(1 - (x / 0.09) ** 2 - (y / 0.03) ** 2, 0))
        bump = np.column_stack([x, y, ridge]).astype(np.float32)
        for points in (bump, bump[::2], bump[::3]):
            cropped = crop_and_level(as_points(points), rigid(), self.extent)
            self.label(cropped, self.die.top_view if self.die else None)
        if self.die:
            warm_up_die(self.die, self.settings)

    def labels_of(self, cloud: Array, pose: Array, die: Die | None) -> Array:
        """`pose` takes the cloud to the work frame."""
        cropped = crop_and_level(cloud, pose, self.extent, self.workspace, level=not die)
        labels = np.full(len(cloud), Label.INVALID, np.uint8)
        if len(cropped.points):
            labels[cropped.index] = self.label(cropped, die.top_view if die else None)
        return labels

    @one_blas_thread
    def segment(self, points: ArrayLike, sensor_pose: Array | None = None) -> Segmentation:
        """`points` (N, 3) are in metres: with a die, in the frame that it was taught in.

        `sensor_pose` (4, 4) stands in for the setting of that name.
        """
        watch, cloud, die = Stopwatch(), as_points(points), self.die
        if sensor_pose is None:
            sensor_pose = rigid() if (own := self.sensor_pose) is None else own
        if die is None:
            labels = self.labels_of(cloud, sensor_pose, None)
            watch.lap("network")
            advice = f"there is no die file to compare with; {CALIBRATE}, then `teach`"
            judgement = Judgement(State.UNKNOWN, Reason.NO_DIE, advice)
        else:
            labels, judgement = self.compare(die, cloud, sensor_pose, watch)
        if judgement.state == State.UNKNOWN and (unit := wrong_unit(cloud)):
            judgement = refusal(die, self.settings, Reason.BAD_FRAME, unit)
        workpieces, cavities = [], []
        if die and judgement.state != State.UNKNOWN:
            to_work = sensor_pose @ np.linalg.inv(die.sensor_pose) if die.has_camera else rigid()
            found = [each.workpiece for each in judgement.stations.values() if each.workpiece]
            workpieces = [replace(each, pose=sensor_pose @ each.pose) for each in found]
            workpieces.sort(key=lambda each: -each.extent.prod())
            cavities = [replace(each, pose=to_work @ each.pose) for each in cavities_of(die)]
        watch.lap("scene")
        return Segmentation(
            **vars(judgement),
            labels=labels,
            workpieces=workpieces,
            cavities=cavities,
            sensor_pose=sensor_pose,
            times=watch.laps,
        )

    def withhold(self, result: Segmentation, code: Reason, text: str) -> Segmentation:
        """For a frame that may not show the die as it is now: its labels, and no state."""
        judgement = refusal(self.die, self.settings, code, text)
        return replace(result, **vars(judgement), workpieces=[], cavities=[])

    def compare(
        self, die: Die, cloud: Array, sensor_pose: Array, watch: Stopwatch
    ) -> tuple[Array, Judgement]:
        to_camera = rigid() if die.has_camera else np.linalg.inv(die.sensor_pose) @ sensor_pose
        if not np.allclose(to_camera, rigid()):
            with np.errstate(invalid="ignore"):
                cloud = as_points(apply(to_camera, cloud))
        residual = Residual.of(die.empty, cloud, self.settings)
        moved = die_moved(die, residual)
        watch.lap("prepare")
        if moved:  # against an outdated calibration, the die itself would look like something new
            labels = self.labels_of(cloud, die.sensor_pose, None)
        else:
            labels = self.labels_of(cloud, residual.to_work, die)
        watch.lap("network")
        # At the taught resolution, the user has seen what the camera can show.
        if residual.pitch > max(self.settings.min_object, 1.5 * die.empty.pitch):
            sparse = f"the points are {residual.pitch * 1e3:.0f} mm apart, more than min_object"
            return labels, refusal(die, self.settings, Reason.BAD_FRAME, sparse)
        if moved:
            return labels, refusal(die, self.settings, Reason.DIE_MOVED, f"{moved}; {CALIBRATE}")
        forging = (labels[residual.image.source] == Label.FORGING) & (self.classes == CLASSES)
        return labels, judge(die, gather(die, residual, forging), self.settings)
