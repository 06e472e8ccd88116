"""A whole cell: a Mech-Eye at a press, and a Gocator that a UR5 carries over a sheet."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, rigid, to_pose, turn
from forge_perception.holes.measure.circle import Circle, fit_circle
from forge_perception.sim.gocator import Gocator, Pass
from forge_perception.sim.meshes import Mesh, box, join
from forge_perception.sim.press.camera import SPARSE, VGA, Conditions
from forge_perception.sim.press.placement import Displacement
from forge_perception.sim.press.press import Press, random_press
from forge_perception.sim.press.scene import Frame
from forge_perception.sim.scans import SPEED
from forge_perception.sim.settings import CellSettings
from forge_perception.sim.sheets import random_sheet

CELL_STREAM = 3
CYCLE = {  # the station, the stage, and its displacement
    "empty": None,
    "seated_billet": ("upset", "billet", None),
    "seated_forging": ("finish", "forging", None),
    "shifted_forging": ("finish", "forging", Displacement(x=0.012, y=0.02)),
    "reversed_forging": ("finish", "forging", Displacement(yaw=np.pi)),
}
CONDITIONS = Conditions((0.0003, 0.0004), (0.2, 0.4), (0.1, 0.2), (0, 0.01), 2, 5, 0.0002)
TEACHING_FRAMES = 3
HAND_EYE = rigid(turn(z=0.04) @ turn(x=np.pi), [0.01, -0.03, 0.42])  # the sensor in the tool frame
SHEET_POSE = rigid(turn(z=np.pi / 2 + 0.03), [0.45, 0.0, 0.05])  # in the robot's base
DIE_POSE = rigid(translation=[0.45, 0.75, 0.05])
RUN_UP = 0.05  # s of straight travel before and after each pass
TRANSIT = 0.3  # s between passes
REST = 2.6  # s between scans, enough to end one by its pause


@dataclass(frozen=True)
class Motion:
    """Passes on one clock, with the sensor's straight moves between them."""

    passes: list[Pass]
    rate: float  # profiles a second

    @cached_property
    def starts(self) -> Array:
        lengths = [len(each.profiles) / self.rate + 2 * RUN_UP + TRANSIT for each in self.passes]
        return RUN_UP + np.cumsum([0, *lengths])

    @property
    def duration(self) -> float:
        return float(self.starts[-1]) - TRANSIT

    def profiles(self) -> list[tuple[float, Array]]:
        """Each profile's time, and its points in the sensor's frame."""
        timed = zip(self.starts, self.passes, strict=False)
        return [
            (start + row / self.rate, line)
            for start, each in timed
            for row, line in enumerate(each.profiles)
        ]

    def sensor_pose(self, time: float) -> Array:
        number = int(
            np.clip(
                np.searchsorted(self.starts, time + RUN_UP, "right") - 1, 0, len(self.passes) - 1
            )
        )
        current = self.passes[number]
        end = len(current.profiles) / self.rate + RUN_UP
        own = time - self.starts[number]
        pose = current.pose(min(own, end) * self.rate)
        if own > end and number + 1 < len(self.passes):
            goal = self.passes[number + 1].pose(-RUN_UP * self.rate)
            pose[:3, 3] += (own - end) / TRANSIT * (goal - pose)[:3, 3]
        return pose


class SimulatedCell:
    def __init__(self, settings: CellSettings) -> None:
        self.settings = settings
        rng = np.random.default_rng([CELL_STREAM, settings.seed, 0])
        self.press = random_press(
            rng,
            ("rod",),
            settings.points,
            CONDITIONS,
            stations=("flat", "impression"),
            length=0.24,
            billets=False,
            stepped=False,
            round_inserts=False,
        )
        self.frames: dict[int, Frame] = {}
        rng = np.random.default_rng([CELL_STREAM, settings.seed, 1])
        self.sheet = random_sheet(
            rng, (settings.sheet_length, 0.2), 16, smallest=0.004, form="flat"
        )

    def frame(self, number: int) -> Frame:
        """The die at that point of its cycle, which begins empty."""
        step = number % len(CYCLE)
        if step not in self.frames:
            rng = np.random.default_rng([CELL_STREAM, self.settings.seed, 2, step])
            pieces = {}
            if load := list(CYCLE.values())[step]:
                pieces[load[0]] = self.press.workpiece(rng, *load)
            self.frames[step] = self.press.frame(rng, pieces)
        return self.frames[step]

    @cached_property
    def teaching_press(self) -> Press:
        """With dense frames, unless those would have a wider view than the node gets later."""
        points = self.settings.points
        return self.press if points <= SPARSE else replace(self.press, points=max(points, VGA // 2))

    @cached_property
    def calibration_frame(self) -> Frame:
        return self.teaching_press.frame(np.random.default_rng(CELL_STREAM))

    @cached_property
    def teaching_frames(self) -> dict[tuple[str, str], list[Frame]]:
        """By station and stage."""
        press, rng = (
            self.teaching_press,
            np.random.default_rng([CELL_STREAM, self.settings.seed, 4]),
        )
        return {
            (name, stage): [
                press.frame(rng, {name: press.workpiece(rng, name, stage)})
                for _ in range(TEACHING_FRAMES)
            ]
            for name, stage in press.seats
        }

    @property
    def holes(self) -> list[Circle]:
        """In the robot's base."""
        return [fit_circle(apply(SHEET_POSE, rim)) for rim in self.sheet.rims]

    @cached_property
    def bench(self) -> Mesh:
        """The sheet over a table, in the robot's base."""
        table = box(0, 0, self.settings.sheet_length + 0.01, 0.5, -0.04, -0.03)
        return join([self.sheet.mesh, table]).moved(SHEET_POSE)

    @cached_property
    def motion(self) -> Motion:
        settings = self.settings
        rng = np.random.default_rng([CELL_STREAM, settings.seed, 3])
        sensor = Gocator(step=SPEED / settings.profile_rate, shadows=True)
        lines = (np.arange(settings.passes) - (settings.passes - 1) / 2) * 0.04
        over = [rigid(translation=SHEET_POSE[:3, 3] + [line, 0, 0]) for line in lines]
        passes = [sensor.sweep(rng, self.bench, pose, k % 2 == 1) for k, pose in enumerate(over)]
        return Motion(passes, settings.profile_rate)

    def scan(self) -> Array:
        points = np.concatenate([each.points().reshape(-1, 3) for each in self.motion.passes])
        return np.asarray(points[np.isfinite(points[:, 2])], np.float32)

    def write_nominals(self, path: Path) -> dict[str, object]:
        """The sheet's drawing. Returns the inspector's parameters for this cell."""
        holes = sorted(map(fit_circle, self.sheet.rims), key=lambda hole: hole.center[0])
        sizes = [np.array([*hole.center[:2], 2 * hole.radius]) * 1e3 for hole in holes]
        rows = [f"H{k},{x:.3f},{y:.3f},{d:.3f},0.5,0.6\n" for k, (x, y, d) in enumerate(sizes, 1)]
        path.write_text("name,x,y,diameter,tolerance,position\n" + "".join(rows), "utf-8")
        return {"nominals": str(path.resolve()), "hand_eye": to_pose(HAND_EYE).tolist()}
