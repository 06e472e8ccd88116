"""Finds the die face near the work frame's origin, so that PBNet sees heights from the face."""

from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import axes_about, rigid
from forge_perception.jit import njit

MAX_HEIGHT = 0.021  # m of the face above or below the origin
MAX_SLOPE = 0.048  # 2.75 degrees
REACH = 0.33  # m from the origin within which the face is sought
BIN = 0.001
SLOPE_STEP = 0.008
MIN_POINTS = 60
NOISY = 0.0008  # m, more than the camera makes of a flat face


@dataclass(frozen=True)
class Face:
    pose: Array  # (4, 4) in the work frame: z is the face's normal, the origin lies on it
    roughness: float  # m, the spread of its points about the plane


@njit(cache=True, nogil=True)
def strongest_plane(points: Array, weights: Array) -> Array:
    """Slopes and height of the near-level plane with the most weight within a bin or so."""
    bins = int(2 * MAX_HEIGHT / BIN) + 1
    best, plane = 0.0, np.zeros(3)
    slopes = np.arange(-MAX_SLOPE, MAX_SLOPE + 1e-9, SLOPE_STEP)
    for slope_x in slopes:
        for slope_y in slopes:
            votes = np.zeros(bins)
            for i in range(len(points)):
                height = points[i, 2] - slope_x * points[i, 0] - slope_y * points[i, 1]
                if abs(height) < MAX_HEIGHT:
                    votes[int((height + MAX_HEIGHT) / BIN)] += weights[i]
            for k in range(1, bins - 1):
                height = (k + 0.5) * BIN - MAX_HEIGHT
                score = (votes[k] + 0.6 * (votes[k - 1] + votes[k + 1])) * (1 - 20 * abs(height))
                if score > best:
                    best, plane = score, np.array([slope_x, slope_y, height])
    return plane


@njit(cache=True, nogil=True)
def refine_plane(points: Array, plane: Array) -> float:
    """Refits `plane` to the points near it, and gives their spread about it; NaN for too few."""
    band, roughness = 1.5 * BIN, np.nan
    misses = np.empty(len(points))
    for _ in range(3):
        moments, count = np.zeros((3, 4)), 0
        for i in range(len(points)):
            row = (
                np.float64(points[i, 0]),
                np.float64(points[i, 1]),
                1.0,
                np.float64(points[i, 2]),
            )
            misses[count] = abs(row[3] - plane[0] * row[0] - plane[1] * row[1] - plane[2])
            if misses[count] < band:
                count += 1
                for j in range(3):
                    for k in range(4):
                        moments[j, k] += row[j] * row[k]
        if count < MIN_POINTS:
            return np.nan
        plane[:] = np.linalg.solve(moments[:, :3] + 1e-12 * np.eye(3), moments[:, 3].copy())
        roughness = 1.48 * np.median(misses[:count])
        band = min(max(3 * roughness, 0.0004), 0.002)
    return roughness


def find_face(points: Array) -> Face | None:
    """`points` (N, 3) are finite and in the work frame. None if no plane lies near the origin."""
    radius = np.sqrt(points[:, 0] ** 2 + points[:, 1] ** 2)
    near = points.compress(
        (radius < REACH) & (abs(points[:, 2]) < MAX_HEIGHT + MAX_SLOPE * radius), 0
    )
    if len(near) < MIN_POINTS:
        return None
    voters = near[:: len(near) // 1200 + 1].astype(float)
    # A flat floor or a wide flash can outnumber the face, but the face is what surrounds them.
    spread = np.square(voters[:, :2] - voters[:, :2].mean(0)).sum(1)
    plane = strongest_plane(voters, np.minimum(spread, 0.07**2))
    roughness = refine_plane(near, plane)
    if roughness > NOISY:  # on a narrow die, those votes can go to a plane that cuts its chamfers
        other = strongest_plane(voters, np.maximum(spread.max() / 2 - spread, 0))
        if (smoother := refine_plane(near, other)) < 0.8 * roughness and abs(
            other[2] - plane[2]
        ) < 0.004:
            plane, roughness = other, smoother
    if np.isnan(roughness) or np.hypot(*plane[:2]) > 1.5 * MAX_SLOPE:
        return None
    return Face(rigid(axes_about(np.append(-plane[:2], 1)), [0, 0, plane[2]]), roughness)
