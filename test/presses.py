"""A press from closed formulas, seen by a slanted camera. It shares no code with the simulators."""

from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

SEATS = {"left": (-0.09, 0.0), "right": (0.09, 0.0)}
BOLSTER = -0.05


def pose(x=0.0, y=0.0, z=0.0, roll=0.0, pitch=0.0, yaw=0.0):
    """Metres and degrees."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", [roll, pitch, yaw], degrees=True).as_matrix()
    matrix[:3, 3] = x, y, z
    return matrix


def moved(matrix, points):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


CAMERA = pose(0, -0.9, 1.0, roll=-138) @ pose(yaw=4)


def key(x, y):
    """The half thickness of a forging with a large and a small head; 0 outside it."""
    heads = [(0.028, 0.018, np.hypot(x, y - 0.04)), (0.017, 0.012, np.hypot(x - 0.006, y + 0.05))]
    heads.append((0.011, 0.008, np.hypot(x, np.maximum(abs(y) - 0.045, 0))))
    return np.max(
        [top * np.sqrt(np.clip(2 * (1 - (r / size) ** 2), 0, 1)) for size, top, r in heads], 0
    )


def forging(flash=0.01, scale=1.0, keep=1.0):
    def holds(x, y, z):
        x, y, z = x / scale, y / scale, z / scale
        half = key(x, y)
        sheet = (z > 0) & (z < 0.0035) & (np.hypot(x / (0.022 + flash), y / (0.066 + flash)) < 1)
        return (sheet | (half > 0) & (z > -half) & (z < 0.0035 + 0.8 * half)) & (y < keep)

    return holds


def billet(length=0.1, radius=0.016):
    return lambda x, y, z: (abs(y) < length / 2) & (np.hypot(x, z - radius) < radius)


def slug(height=0.06, radius=0.025):
    return lambda x, y, z: (np.hypot(x, y) < radius) & (z > 0) & (z < height)


def block(length, width, height):
    return lambda x, y, z: (abs(x) < length / 2) & (abs(y) < width / 2) & (z > 0) & (z < height)


def at(station, solid, x=0.0, y=0.0, **more):
    return solid, pose(SEATS[station][0] + x, SEATS[station][1] + y, **more)


def die_set(holder):
    """An impression on the left and a flat station on the right, in a holder with two pins."""

    def holds(x, y, z):
        top = np.where((abs(x) < 0.21) & (abs(y) < 0.15), holder, BOLSTER)
        on_die = (abs(x) < 0.17) & (abs(y) < 0.11)
        top[on_die] = -key(x[on_die] - SEATS["left"][0], y[on_die])
        top[np.hypot(abs(x) - 0.19, y - 0.13) < 0.012] = 0.05
        return z < top

    return holds


def heights_met(rays, solid, placement, top, bottom):
    """Where each ray first enters the solid, or -inf."""
    inverse = np.linalg.inv(placement)
    origin, slopes = moved(inverse, CAMERA[:3, 3]), rays @ inverse[:3, :3].T

    def inside(rows, z):
        return solid(*(origin + slopes[rows] * (CAMERA[2, 3] - z)[..., None]).T)

    met, rows = np.full(len(rays), -np.inf), np.arange(len(rays))
    for z in np.arange(top, bottom, -0.002):
        hit = inside(rows, np.array(z))
        met[rows[hit]], rows = z, rows[~hit]
    rows = np.flatnonzero(np.isfinite(met))
    for step in 0.001 / 2 ** np.arange(7):
        met[rows] += step * inside(rows, met[rows] + step)
    return met


@cache
def rays_of(columns):
    """In the press's frame, each one metre down."""
    v, u = np.mgrid[-0.14 : 0.14 : columns * 0.75j, -0.19 : 0.19 : columns * 1j].reshape(2, -1)
    rays = np.column_stack([u, v, np.ones_like(u)]) @ CAMERA[:3, :3].T
    return rays / -rays[:, 2:]


@cache
def empty_heights(columns, holder, shift):
    return heights_met(rays_of(columns), die_set(holder), pose(shift), 0.052, BOLSTER - 0.003)


def frame(*things, columns=280, holder=-0.02, ram=0.24, shift=0.0, drift=None, erase=(), seed=0):
    """Points (N, 3) in the camera's frame. A thing is a solid with its pose; `erase` numbers those
    that glare takes. `ram` is the height of the upper die's face.
    """
    rng, rays = np.random.default_rng(seed), rays_of(columns)
    heights = empty_heights(columns, holder, shift).copy()
    lost = rng.random(len(rays)) < 0.01
    for number, (solid, placement) in enumerate(things):
        reach = getattr(solid, "reach", 0.11)
        centre = CAMERA[:2, 3] + rays[:, :2] * (CAMERA[2, 3] - placement[2, 3])
        near = np.flatnonzero(np.hypot(*(centre - placement[:2, 3]).T) < reach)
        met = heights_met(
            rays[near], solid, placement, placement[2, 3] + 0.08, placement[2, 3] - 0.04
        )
        lost[near[met > heights[near]]] |= number in erase
        heights[near] = np.maximum(heights[near], met)
    on_wall = CAMERA[2, 3] - (-0.11 - CAMERA[1, 3]) / rays[:, 1]  # of the upper die's front
    front = (on_wall > ram) & (abs(rays[:, 0] * (CAMERA[2, 3] - on_wall)) < 0.17)
    heights[front] = np.maximum(heights, on_wall)[front]
    heights += rng.normal(0, 2e-4, len(heights))
    heights[lost] = np.nan
    points = CAMERA[:3, 3] + rays * (CAMERA[2, 3] - heights)[:, None]
    points = moved(np.linalg.inv(CAMERA) @ (np.eye(4) if drift is None else drift), points)
    return points.astype(np.float32)


def tongs(station, height=0.02):
    """A bar that comes in from the right of the view, down to the near end of that seat."""

    def holds(x, y, z):
        return (x > 0) & (abs(y) < 0.006) & (abs(z - 0.15 * x) < 0.006)

    holds.reach = 0.45
    return at(station, holds, y=-0.05, z=height)


def true_motion(station, drift=None, **displacement):
    """In the camera's frame, from the seat to there."""
    seat, there = at(station, None)[1], at(station, None, **displacement)[1]
    motion = (np.eye(4) if drift is None else drift) @ there @ np.linalg.inv(seat)
    return np.linalg.inv(CAMERA) @ motion @ CAMERA


def motion_error(given, true, station):
    """Millimetres at the seat's middle, and degrees."""
    middle = moved(np.linalg.inv(CAMERA), np.array([*SEATS[station], 0]))
    turn = Rotation.from_matrix(given[:3, :3] @ true[:3, :3].T).magnitude()
    return np.linalg.norm(moved(given, middle) - moved(true, middle)) * 1e3, np.degrees(turn)


@cache
def taught_die():
    from forge_perception import calibrate_die

    die = calibrate_die([frame(seed=100), frame(ram=0.27, seed=101)])
    parts = [
        frame(at("left", forging(flash)), seed=102 + k) for k, flash in enumerate((0.008, 0.012))
    ]
    die = die.teach("left", parts)
    die = die.teach("right", [frame(at("right", slug()), seed=104)], stage="slug")
    return die.teach("right", [frame(at("right", billet()), seed=105)], stage="billet")
