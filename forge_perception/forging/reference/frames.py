"""The frames that a die is calibrated or taught from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from forge_perception.arrays import Array
from forge_perception.cloud.points import as_points
from forge_perception.cloud.units import looks_like_mm
from forge_perception.errors import CloudError, FrameError
from forge_perception.forging.preprocess.depth_image import in_view

MAX_FRAMES = 50
MIN_POINTS = 500
MIN_RANGE, MAX_RANGE = 0.01, 20.0  # m


def valid_points(frames: Sequence[ArrayLike]) -> list[Array]:
    """Of each frame, which has to be in metres and in the camera's frame."""
    if isinstance(frames, np.ndarray) and frames.ndim == 2:
        frames = [frames]
    if not 1 <= len(frames) <= MAX_FRAMES:
        raise CloudError(f"give 1 to {MAX_FRAMES} frames, not {len(frames)}")
    clouds = []
    for number, frame in enumerate(frames):
        try:
            points = as_points(frame)
        except CloudError as error:
            raise FrameError({number: str(error)}) from error
        points = points[np.isfinite(points).all(1)]
        seen = points[in_view(points)]
        if len(seen) < 0.95 * len(points):
            problem = "it is not in a camera's frame, with z pointing from the camera to the die"
        elif looks_like_mm(distance := float(np.median(seen[:, 2]))):
            problem = f"it is {distance:.0f} m from the camera: its unit is probably mm, not m"
        elif len(seen := seen[(seen[:, 2] > MIN_RANGE) & (seen[:, 2] < MAX_RANGE)]) < MIN_POINTS:
            problem = f"it has only {len(seen)} valid points"
        else:
            clouds.append(seen)
            continue
        raise FrameError({number: problem})
    return clouds


def place_of(points: Array) -> str:
    x, y, z = points.reshape(-1, 3).mean(0) * 1e3
    return f"x {x:.0f}, y {y:.0f}, z {z:.0f} mm"
