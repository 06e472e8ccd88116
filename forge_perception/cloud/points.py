"""What both pipelines require of an array of points."""

import numpy as np
from numpy.typing import ArrayLike

from forge_perception.arrays import Array
from forge_perception.errors import CloudError
from forge_perception.jit import njit

MAX_POINTS = 40_000_000


def check_count(count: int) -> None:
    if count > MAX_POINTS:
        raise CloudError(f"{count:,} points are more than the limit of {MAX_POINTS:,}")


@njit(cache=True, nogil=True)
def census(points: Array) -> tuple[int, int]:
    """How many points are finite, and how many are exactly (0, 0, 0)."""
    finite = zeros = 0
    for i in range(len(points)):
        size = abs(points[i, 0]) + abs(points[i, 1]) + abs(points[i, 2])
        finite += size < np.inf
        zeros += size == 0
    return finite, zeros


def as_points(values: ArrayLike) -> Array:
    """A float (N, 3) array with at least one valid point, copied only if it has to change.

    Several points at exactly (0, 0, 0) are a driver's way to say "invalid", and become NaN.
    """
    points = np.asarray(values)
    if points.size == 0:
        raise CloudError("the cloud is empty")
    if points.ndim not in (2, 3) or points.shape[-1] != 3 or points.dtype.kind not in "fiu":
        raise CloudError(
            f"points must be numbers of shape (N, 3), not {points.dtype} {points.shape}"
        )
    points = points.reshape(-1, 3)
    check_count(len(points))
    if points.dtype not in (np.float32, np.float64):
        points = points.astype(np.float64)
    # One memory layout and flag set means one compiled version of each Numba loop per precision.
    points = np.ascontiguousarray(points).view()
    points.flags.writeable = False
    finite, zeros = census(points)
    if finite == (zeros if zeros > 1 else 0):
        raise CloudError(f"none of the cloud's {len(points):,} points is valid (NaN, inf or zero)")
    if zeros > 1:
        points = np.where(points.any(1, keepdims=True), points, points.dtype.type(np.nan))
        points.flags.writeable = False
    return points
