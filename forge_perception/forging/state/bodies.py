"""Workpieces and cavities as objects with a pose."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import axes_about, rigid, turn
from forge_perception.forging.preprocess.bounding_box import ROUND, oriented_box
from forge_perception.forging.reference.impression import Impression


@dataclass(frozen=True)
class Height:
    """By how many metres a workpiece is too high. Below zero, it is not."""

    shown: float = 0.0  # by its flash, or by a lying billet's width
    suspected: float = 0.0  # unless the upper die holds far more of it than the lower


@dataclass(frozen=True)
class Seat:
    """How far a workpiece is from where it belongs."""

    offset: float  # m, sideways
    yaw: float  # rad
    tilt: float  # rad
    spread: tuple[float, float, float] = (0.0, 0.0, 0.0)  # one sigma of each of those
    doubt: str = ""  # why these cannot vouch for a seated workpiece
    height: Height = Height()


@dataclass(frozen=True)
class Body:
    """`pose` is the centre of the box around what is in sight: x along its length, toward the
    lighter end, and z up from its parting plane. Yaw is known only up to `symmetry` turns.
    """

    pose: Array  # (4, 4)
    extent: Array  # (3,) m
    confidence: float
    symmetry: int  # 1 for none; ROUND where yaw means nothing
    seat: Seat | None = None


def boxed(centre: Array, yaw: float, slope: Array, points: Array) -> tuple[Array, Array]:
    rotation = axes_about(np.append(-slope, 1))
    heading = np.array([np.cos(yaw), np.sin(yaw), slope @ [np.cos(yaw), np.sin(yaw)]]) @ rotation
    rotation = rotation @ turn(z=float(np.arctan2(heading[1], heading[0])))
    height = points[:, 2] - (points[:, :2] - centre) @ slope
    origin = np.append(centre, (height.min() + height.max()) / 2)
    return rigid(rotation, origin), np.ptp(rotation.T @ points.T, axis=1)


@njit(cache=True, nogil=True)
def robust_slope(points: Array) -> Array:
    """Of height along x and y, ignoring outliers."""
    design, heights = np.ones((3, len(points))), points[:, 2].astype(np.float64)
    design[0], design[1] = points[:, 0] - points[:, 0].mean(), points[:, 1] - points[:, 1].mean()
    weights = np.ones(len(points))
    for _ in range(5):
        weighted = design * weights
        fit = np.linalg.solve(weighted @ design.T + 1e-10 * np.eye(3), weighted @ heights)
        misses = np.abs(heights - fit @ design)
        weights = 1 / (1 + (misses / (2 * np.median(misses) + 1e-4)) ** 2)
    return fit[:2]


def plain_body(points: Array, confidence: float, level: bool = False) -> Body:
    """From its points alone."""
    centre, yaw, (length, width) = oriented_box(points[:, :2])
    lopsided = np.linalg.norm(points[:, :2].mean(0) - centre) > 0.035 * length
    symmetry = 1 if lopsided and length > 1.2 * width else 2 if length > 1.2 * width else ROUND
    slope = np.zeros(2) if level else robust_slope(points)
    return Body(*boxed(centre, yaw, slope, points), confidence, symmetry)


def cavity_body(impression: Impression) -> Body:
    centre, yaw, size = impression.box
    depth = impression.deepest
    pose = rigid(turn(z=yaw), [*centre, -depth / 2])
    return Body(pose, np.append(size, depth), 1.0, impression.symmetry)
