"""Where a forging lies relative to the impression that shapes it.

Its outline is the impression's, grown by a flash of unknown width, and its top mostly mirrors the
impression's depth. Points that are missing count neither way, so glare does not move the answer.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from forge_perception.arrays import Array
from forge_perception.forging.die import Impression
from forge_perception.forging.outline import ROUND, wrap

MAX_POINTS = 700  # of each kind
SOFTNESS = 0.003  # m over which a point goes from fitting the outline to contradicting it
MAX_FLASH = 0.03


@dataclass(frozen=True)
class Match:
    shift: Array  # (2,) of the impression's centroid
    yaw: float
    flash: float  # m
    misfit: float  # share of the workpiece's points, in and around it, that contradict the outline
    margin: float  # how much worse the best other orientation fits


@njit(cache=True, nogil=True, fastmath=True)
def cost(pose: Array, points: Array, own: int, maps: Array, frame: Array) -> tuple[float, float]:
    """A cost that is lower where the pose is likelier, and the misfit.

    `pose` is x y yaw flash, and the first `own` points are the workpiece's. `maps` stacks distance
    and depth; `frame` is the centroid's row and column, and the cell's size.
    """
    cos, sin = np.cos(pose[2]) / frame[2], np.sin(pose[2]) / frame[2]
    wrong = sd = dd = dh = dx = dy = hh = 0.0
    for i in range(len(points)):
        x, y = points[i, 0] - pose[0], points[i, 1] - pose[1]
        row = min(max(int(frame[0] + cos * x + sin * y + 0.5), 0), maps.shape[0] - 1)
        column = min(max(int(frame[1] - sin * x + cos * y + 0.5), 0), maps.shape[1] - 1)
        beyond = (maps[row, column, 0] - pose[3]) / SOFTNESS
        over = max(0.5 + (beyond if i < own else -beyond), 0.0) ** 2
        wrong += over / (1 + over / 3)
        if i < own:
            depth = maps[row, column, 1]
            sd, dd, dh, hh = (
                sd + depth,
                dd + depth * depth,
                dh + depth * points[i, 2],
                hh + points[i, 2] ** 2,
            )
            dx, dy = dx + depth * points[i, 3], dy + depth * points[i, 4]
    # Columns 2 to 4 are centred and orthonormal, so this is the regression on depth and a plane.
    explained = max(dh, 0.0) ** 2 / (dd - sd * sd / own - dx * dx - dy * dy + 1e-9)
    unexplained = max(1 - explained / (hh + 1e-12), 0.0)
    return wrong / own + 0.25 * np.log(unexplained + 0.03), wrong / (3 * own)


@njit(cache=True, nogil=True)
def descend(
    pose: Array, steps: Array, rounds: int, points: Array, own: int, maps: Array, frame: Array
) -> float:
    """A compass search from `pose`, which it overwrites."""
    best = cost(pose, points, own, maps, frame)[0]
    scale = 1.0
    for _ in range(rounds):
        moved = False
        for axis in range(4):
            for sign in (-1.0, 1.0):
                before = pose[axis]
                pose[axis] += sign * scale * steps[axis]
                trial = cost(pose, points, own, maps, frame)[0]
                if trial < best and -0.01 < pose[3] < MAX_FLASH:
                    best, moved = trial, True
                    break
                pose[axis] = before
        scale *= 1.0 if moved else 0.5
        if scale < 0.06:
            break
    return best


def register(impression: Impression, piece: Array, around: Array, pitch: float) -> Match:
    """`piece` are the workpiece's points (N, 3), `around` those of the die and bolster near it."""
    centroid, plan = impression.centroid, impression.plan
    stride = len(piece) // MAX_POINTS + 1
    area = len(piece) * pitch**2
    piece, around = piece[::stride].astype(float), around[::stride]
    flat = np.linalg.qr(piece[:, :2] - piece[:, :2].mean(0))[0]
    heights = piece[:, 2] - piece[:, 2].mean()
    points = np.zeros((len(piece) + len(around), 5))
    points[:, :2] = np.concatenate([piece, around])[:, :2] - centroid
    points[: len(piece), 2:] = np.column_stack([heights - flat @ (flat.T @ heights), flat])
    data = (
        points,
        len(piece),
        impression.maps,
        np.append((centroid - plan.origin) / plan.cell, plan.cell),
    )

    reach = impression.box[2][0] / 2
    steps = np.array([0.004, 0.004, 0.004 / reach, 0.003])
    flash = float(np.clip((area - impression.area) / (3 * impression.box[2].sum()), -0.005, 0.02))
    period = 2 * np.pi / impression.symmetry if impression.symmetry != ROUND else 1e-9
    middle = points[: len(piece), :2].mean(0)
    yaws = np.arange(0, period, np.radians(10))
    costs = [cost(np.array([*middle, yaw, flash]), *data)[0] for yaw in yaws]
    dips = [
        k for k in np.argsort(costs) if costs[k] <= min(costs[k - 1], costs[(k + 1) % len(costs)])
    ]
    poses = np.array([[0, 0, 0, flash]] + [[*middle, yaws[k], flash] for k in dips[:3]])
    final = np.array([descend(pose, steps, 30, *data) for pose in poses])
    best = poses[final.argmin()]

    others = final[[abs(wrap(yaw - best[2], impression.symmetry)) > 0.25 for yaw in poses[:, 2]]]
    margin = float(others.min(initial=np.inf) - final.min())
    return Match(
        best[:2], wrap(best[2], impression.symmetry), float(best[3]), cost(best, *data)[1], margin
    )
