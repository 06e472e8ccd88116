"""From a raw cloud to what PBNet looks at: cropped, levelled on the die face, and sampled."""

from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.forging.preprocess.die_plane import Face, find_face
from forge_perception.jit import njit

DENSE = 20_000  # points in the workspace above which the BEV is built from a sample
SAMPLE_GRID = 192  # a dense cloud gives one point for each cell of this grid


@dataclass(frozen=True)
class CroppedCloud:
    index: Array  # (M,) rows of the cloud that lie in the workspace
    points: Array  # (M, 3) float32, those points in the face's frame
    sample: Array  # rows of `points` that make the BEV
    face: Face | None  # without one, `points` are in the work frame


@njit(cache=True, nogil=True)
def crop(points: Array, pose: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The rows, and the coordinates, of the points that `pose` puts inside a box."""
    index = np.empty(len(points), np.int32)
    kept = np.empty((len(points), 3), np.float32)
    count = 0
    for i in range(len(points)):
        a, b, c = points[i, 0], points[i, 1], points[i, 2]
        x = pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c + pose[0, 3]
        y = pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c + pose[1, 3]
        z = pose[2, 0] * a + pose[2, 1] * b + pose[2, 2] * c + pose[2, 3]
        if low[0] <= x <= high[0] and low[1] <= y <= high[1] and low[2] <= z <= high[2]:
            index[count] = i
            kept[count, 0], kept[count, 1], kept[count, 2] = x, y, z
            count += 1
    return index[:count], kept[:count]


@njit(cache=True, nogil=True)
def move(points: Array, pose: Array) -> None:
    for i in range(len(points)):
        a, b, c = points[i, 0], points[i, 1], points[i, 2]
        for axis in range(3):
            points[i, axis] = (
                pose[axis, 0] * a + pose[axis, 1] * b + pose[axis, 2] * c + pose[axis, 3]
            )


@njit(cache=True, nogil=True, inline="always")
def cell_of(x: float, y: float, extent: Array, grid: int) -> int:
    row = min(max(int((x / extent[0] + 0.5) * grid), 0), grid - 1)
    return row * grid + min(max(int((y / extent[1] + 0.5) * grid), 0), grid - 1)


@njit(cache=True, nogil=True)
def thin(points: Array, extent: Array, grid: int) -> Array:
    """One row per occupied cell, picked by a hash of the point and not by its order."""
    bits = points.view(np.uint32)
    lowest = np.full(grid * grid, 1 << 32)
    chosen = np.full(grid * grid, -1)
    for i in range(len(points)):
        cell = cell_of(points[i, 0], points[i, 1], extent, grid)
        mixed = np.int64(bits[i, 0]) * 73856093 ^ np.int64(bits[i, 1]) * 19349663
        key = (mixed * 83492791 >> 16) & 0xFFFFFFFF
        if key < lowest[cell]:
            lowest[cell], chosen[cell] = key, i
    return chosen[chosen >= 0]


def crop_and_level(
    points: Array, pose: Array, extent: Array, box: Array | None = None, level: bool = True
) -> CroppedCloud:
    """`pose` takes the cloud to the work frame. `box` (2, 3) may narrow the model's `extent`.

    Without `level`, the work frame is known to lie on the die face.
    """
    low, high = -extent / 2, extent / 2
    if box is not None:
        low, high = np.maximum(low, box[0]), np.minimum(high, box[1])
    index, inside = crop(points, pose, low, high)
    sample = thin(inside, extent, SAMPLE_GRID) if len(inside) > DENSE else np.arange(len(inside))
    face = find_face(inside[sample]) if level else None
    if face is not None:
        move(inside, np.linalg.inv(face.pose))
    return CroppedCloud(index, inside, sample, face)
