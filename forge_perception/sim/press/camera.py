"""Where a press's camera is, what it takes in, and how it drifts."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.spatial import ConvexHull

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, rigid, turn
from forge_perception.sim.mech_eye import FULL_FRAME, MechEye
from forge_perception.sim.press.die_set import DieSet

VGA = 640 * 480
SPARSE = 10_000  # points, as in the paper's frames


@dataclass(frozen=True)
class Conditions:
    """Ranges that a press's disturbances are drawn from."""

    noise: tuple[float, float] = (0.00015, 0.0005)  # m
    flying: tuple[float, float] = (0.0, 0.6)  # as MechEye's
    baseline: tuple[float, float] = (0.1, 0.3)  # m
    dropouts: tuple[float, float] = (0.0, 0.04)  # share of the pixels
    glare_spots: int = 8  # on the die in one frame, at most
    flakes: int = 15  # likewise
    drift: float = 0.0005  # m at the die, typically


SHOP = Conditions()
CALM = Conditions((0.0001, 0.0001), (0, 0), (0, 0), (0, 0), 0, 0, 0.0)


@dataclass(frozen=True)
class Camera:
    pose: Array  # (4, 4) in the press's frame, at hour 0
    distance: float  # m to the die
    holder_view: float  # m of image width that just takes in the holder
    holder_share: float  # of that image, which the holder's top fills
    zoom_out: float  # from that, to take in some of the press too
    noise: float
    flying: float
    baseline: float
    dropouts: float
    drift: Array  # (3, 6): amplitude, period in hours and phase, of three shifts and three turns

    def pose_at(self, hours: float) -> Array:
        amplitude, period, phase = self.drift
        change = amplitude * (np.sin(2 * np.pi * hours / period + phase) - np.sin(phase))
        return np.asarray(rigid(turn(*change[3:]), change[:3]) @ self.pose)

    def sensor(self, points: int, pose: Array) -> MechEye:
        """A sparse frame has that many points over the holder, and shows little else. A full one
        has the real camera's wide view.
        """
        view = self.holder_view * (1 if points <= SPARSE else self.zoom_out)
        if points <= SPARSE:
            points = round(points / self.holder_share)
        if points >= FULL_FRAME:
            view = max(view, self.distance)
        return MechEye(pose, self.distance, view, points, self.noise, 0, self.flying, self.baseline)


def corners(half_size: Array, z: float) -> Array:
    return np.array([[*(half_size * signs), z] for signs in itertools.product((-1, 1), repeat=2)])


def random_camera(rng: Generator, die: DieSet, conditions: Conditions) -> Camera:
    tilt, azimuth, roll = np.radians(rng.uniform([30, -18, -6], [55, 18, 6]))
    aim = turn(z=azimuth) @ turn(x=np.pi + tilt) @ turn(z=roll)
    distance = rng.uniform(np.clip(3.6 * die.holder_half_size.max(), 1.2, 2.8), 3.0)
    pose = rigid(aim, -distance * aim[:, 2])
    tallest = max(station.height for station in die.stations)
    wanted = [corners(die.holder_half_size, die.holder_top), corners(die.half_size, tallest)]
    seen = apply(np.linalg.inv(pose), np.concatenate(wanted))
    view = 2 * distance * (abs(seen[:, :2] / seen[:, 2:]) * [1, 4 / 3]).max()
    noise, flying, baseline, dropouts = (
        rng.uniform(*span)
        for span in (conditions.noise, conditions.flying, conditions.baseline, conditions.dropouts)
    )
    # The turns are about the die's middle, and move a point 1 m from it as far as the shifts do.
    amplitude = np.full(6, conditions.drift / np.sqrt(3))
    drift = np.array([amplitude, rng.uniform(8, 30, 6), rng.uniform(0, 2 * np.pi, 6)])
    zoom_out = rng.uniform(1.05, 1.35)
    share = ConvexHull(distance * seen[:4, :2] / seen[:4, 2:]).volume / (view**2 * 3 / 4)
    return Camera(pose, distance, view, share, zoom_out, noise, flying, baseline, dropouts, drift)
