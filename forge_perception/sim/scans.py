"""Whole scans of a sheet, with their true holes."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, rigid, turn
from forge_perception.holes.measure.circle import Circle, fit_circle
from forge_perception.sim.gocator import Gocator, Pass
from forge_perception.sim.meshes import join
from forge_perception.sim.sheets import Sheet, support

SPEED = 0.08  # m/s


@dataclass(frozen=True)
class Effects:
    rough: bool = False  # burrs, rolled edges, shadows, a support, spikes
    losses: bool = False  # glare, lost profiles, dropouts
    jitter: bool = False  # a robot's errors, and poses at 20 Hz
    harsh: bool = False  # a poor sensor on a poor part: noise, curled edges, holes out of round


EFFECTS = {
    "clean": Effects(),
    "steady": Effects(rough=True),
    "rough": Effects(rough=True, losses=True),
    "jitter": Effects(rough=True, losses=True, jitter=True),
    "harsh": Effects(rough=True, losses=True, jitter=True, harsh=True),
}


@dataclass(frozen=True)
class Scan:
    points: Array  # (N, 3) float32
    rims: list[Array]
    passes: list[int]  # how many of the points each pass gave, in order

    @property
    def holes(self) -> list[Circle]:
        return [fit_circle(rim, steps=4) for rim in self.rims]


def robot_error(rng: Generator, sweep: Pass) -> Array:
    """Per profile (rows, 1, 3): how far the reported pose is from the true one."""
    time = np.arange(len(sweep.profiles)) * abs(sweep.step) / SPEED
    samples = np.arange(0, time[-1] + 0.05, 0.05)
    sampled = np.column_stack(
        [np.interp(time, samples, rng.normal(0, 1e-5, len(samples))) for _ in range(3)]
    )
    # A ring of the arm above 10 Hz falls between poses that come at 20 Hz.
    ring = np.sin(2 * np.pi * rng.uniform(10, 25, 3) * time[:, None] + rng.uniform(0, 7, 3))
    late = rng.normal(0, 0.0005) * SPEED * np.sign(sweep.step) * sweep.start[:3, 1]
    return np.asarray(sampled + ring * rng.uniform(0, 2e-5, 3) + rng.normal(0, 3e-5, 3) + late)[
        :, None
    ]


def blot(rng: Generator, points: Array, outline: Array, fuzz: float) -> None:
    """Blanks the points (rows, columns, 3) within an outline, whose edge frays by `fuzz`."""
    centre = outline.mean(0)
    edge = (outline - centre) @ np.array([1, 1j, 0])
    reach = abs(edge).max() + 3 * fuzz
    row, column = np.nonzero(abs(points[..., 1] - centre[1]) < reach)
    offsets = (points[row, column] - centre) @ np.array([1, 1j, 0])
    near = abs(offsets) < reach
    row, column, offsets = row[near], column[near], offsets[near]
    limit = np.interp(np.angle(offsets), np.angle(edge), abs(edge), period=2 * np.pi)
    lost = abs(offsets) < limit + rng.normal(0, fuzz, len(limit))
    points[row[lost], column[lost]] = np.nan


def spoil(rng: Generator, sweep: Pass, points: Array, sheet: Sheet) -> None:
    """Glare at the rims, lost profiles, stray dropouts and a support that returns little light."""
    ring = np.column_stack([np.cos(a := np.linspace(-3.1, 3.1, 24)), np.sin(a), 0 * a])
    for rim in sheet.rims:
        if rng.random() < 0.2:
            size = np.linalg.norm(rim[0] - rim.mean(0)) * rng.uniform(0.1, 0.35)
            blot(rng, points, rng.choice(rim) + ring * min(size, 0.005), 0.0002)
    rows = len(points)
    for first in rng.integers(0, rows, rng.poisson(rng.choice([0, rows / 250]))):
        points[first : first + rng.choice([1, 1, 2, 3, 5])] = np.nan
    below = sweep.faces >= len(sheet.mesh.faces)
    run = int(rng.integers(1, 6))  # weak returns come and go in runs along the line
    chance = rng.random((rows, points.shape[1] // run + 1), np.float32).repeat(run, 1)
    points[below & (chance[:, : points.shape[1]] < rng.choice([0, rng.uniform(0, 0.97)]))] = np.nan
    points.reshape(-1, 3)[rng.integers(0, below.size, int(below.size * rng.uniform(0, 0.004)))] = (
        np.nan
    )


def scan_sheet(
    rng: Generator,
    sheet: Sheet,
    effects: Effects,
    pitch: float = 0.00025,
    step: float = 0.00025,
    aside: float = 0.03,
) -> Scan:
    """Scans along the sheet's x axis, give or take; the line's middle is up to `aside` off it."""
    placed = rigid(turn(*rng.normal(0, 0.02, 2)) @ turn(z=np.pi / 2 + rng.normal(0, 0.05)))
    mesh = sheet.mesh
    if effects.rough and rng.random() < 0.6:
        mesh = join([mesh, support(rng, mesh)])
    mesh = mesh.moved(placed)
    rims, dropouts = (
        [apply(placed, each) for each in group] for group in (sheet.rims, sheet.dropouts)
    )
    sensor = Gocator(
        pitch,
        step,
        noise=rng.uniform(1e-5, 7e-5 if effects.harsh else 3e-5),
        shadows=effects.rough,
        curl=rng.uniform(0, 0.001 if effects.harsh else 0.0002) * effects.rough * rng.integers(2),
        spikes=rng.uniform(0, 0.001) * effects.rough,
    )
    width = np.ptp(sheet.mesh.vertices[:, 1])
    count = max(
        int(np.ceil((width + 2 * aside) / (1700 * pitch))),
        1 + (effects.rough and rng.random() < 0.3),
    )
    lines = (np.arange(count) - (count - 1) / 2) * min(width / count, 1400 * pitch)
    fuzz = rng.uniform(0.0001, 0.0005, len(dropouts))
    clouds = []
    for number, line in enumerate(lines + rng.uniform(-aside, aside)):
        sweep = sensor.sweep(rng, mesh, rigid(translation=[line, 0, 0]), number % 2 == 1)
        points = sweep.points()
        for dropout, fray in zip(dropouts, fuzz, strict=True):
            blot(rng, points, dropout, fray)
        if effects.losses:
            spoil(rng, sweep, points, Sheet(sheet.mesh, rims, dropouts))
        if effects.jitter:
            points += robot_error(rng, sweep)
        clouds.append(points[np.isfinite(points[..., 2])].astype(np.float32))
    return Scan(np.concatenate(clouds), rims, [len(cloud) for cloud in clouds])
