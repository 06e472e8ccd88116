"""Numbered simulated presses, taught as a user would, and their frames."""

import itertools
import time
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import mean_pose
from forge_perception.evaluation.metrics import TEST_STREAM
from forge_perception.forging.reference.calibrate import calibrate_die
from forge_perception.forging.reference.die import Die
from forge_perception.sim.press.bad_frames import BAD_KINDS, bad_frame
from forge_perception.sim.press.camera import SPARSE
from forge_perception.sim.press.press import Press, random_press
from forge_perception.sim.press.scene import Frame

STATES = ("empty", "seated", "misplaced", "seated", "misplaced") * 2  # of each press's frames
BAD_FRAMES_PER_PRESS = 60
EMPTY_FRAMES = 3  # to calibrate with, at most
PRESS, TEACHING, FRAME, BAD_FRAME, OCCUPANCY = range(5)  # streams of random numbers


@dataclass(frozen=True)
class Taught:
    die: Die
    seconds: float  # to calibrate and teach, without the simulator's time
    poses: dict[tuple[str, str], Array]  # by station and stage: the mean, in the camera's frame


@dataclass(frozen=True)
class Presses:
    """Numbered test presses. Each of their frames can be had again on its own."""

    seed: int
    families: tuple[str, ...]
    points: int
    teaching_frames: int = 5  # of each stage
    teaching_points: int = 0  # in those frames; by default as in the others
    stations: int | None = None  # of every die; by default one to four

    def rng(self, *keys: int) -> Generator:
        return np.random.default_rng([TEST_STREAM, self.seed, *keys])

    def press(self, number: int) -> Press:
        return numbered_press(self, number)

    def taught(self, number: int) -> Taught:
        """Raises ForgeError if the die cannot be taught."""
        press = replace(self.press(number), points=self.teaching_points or self.points)
        if self.points <= SPARSE:  # the same view, more finely
            press = replace(press, camera=replace(press.camera, zoom_out=1))
        rng = self.rng(number, TEACHING)
        empty = [press.frame(rng) for _ in range(min(EMPTY_FRAMES, self.teaching_frames))]
        start = time.perf_counter()
        die = calibrate_die([points_of(frame) for frame in empty])
        seconds, poses = time.perf_counter() - start, {}
        for name, stage in press.seats:
            pieces = [press.workpiece(rng, name, stage) for _ in range(self.teaching_frames)]
            clouds = [points_of(press.frame(rng, {name: piece})) for piece in pieces]
            start = time.perf_counter()
            die = die.teach(name, clouds, stage=stage)
            seconds += time.perf_counter() - start
            poses[name, stage] = np.linalg.inv(press.camera.pose_at(0)) @ mean_pose(
                [piece.pose for piece in pieces]
            )
        return Taught(die, seconds, poses)

    def frame(self, number: int, frame_number: int) -> Frame:
        """Empty, seated or misplaced. Frames are an hour apart, for the camera to drift."""
        press, rng = self.press(number), self.rng(number, FRAME, frame_number)
        pieces = press.random_pieces(rng, STATES[frame_number % len(STATES)])
        return press.frame(rng, pieces, frame_number + 1)

    def bad_frame(self, number: int, frame_number: int) -> Frame:
        """The kinds come in turn, and the next stands in for one that this press cannot show."""
        press, rng = self.press(number), self.rng(number, BAD_FRAME, frame_number)
        turns = itertools.count(number * BAD_FRAMES_PER_PRESS + frame_number)
        kinds = (BAD_KINDS[turn % len(BAD_KINDS)] for turn in turns)
        return next(filter(None, (bad_frame(rng, press, kind, frame_number + 1) for kind in kinds)))

    def occupancy_frame(self, number: int, occupancy: int) -> Frame:
        """With a seated workpiece in each station whose bit is set, from the left."""
        press, rng = self.press(number), self.rng(number, OCCUPANCY, occupancy)
        names = [name for bit, name in enumerate(press.stations) if occupancy >> bit & 1]
        return press.frame(rng, {name: press.workpiece(rng, name) for name in names}, occupancy + 1)


@lru_cache(maxsize=1)
def numbered_press(presses: Presses, number: int) -> Press:
    rng = presses.rng(number, PRESS)
    return random_press(rng, presses.families, presses.points, stations=presses.stations)


def points_of(frame: Frame) -> Array:
    return frame.cloud.reshape(-1, 3)
