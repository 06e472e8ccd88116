"""How a scan samples its surfaces: how finely, and which ways they face."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.spatial import cKDTree

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import unit
from forge_perception.errors import CloudError

NEIGHBOURS = 80
PATCHES = 250
VIEW_CONE = np.cos(np.radians(32))  # a face this near a view's direction is searched from it
MAX_VIEWS = 5


@dataclass(frozen=True)
class Spacing:
    gap: float  # m, the widest empty circle between a surface's points: 1.3 pitches on a grid
    views: list[Array]  # unit vectors from the part's faces toward the sensor's side
    sample: Array  # (K, 3) points that span the scan, without its strays


@njit(cache=True, nogil=True, inline="always")
def hash_to_unit(x: float, y: float, z: float) -> float:
    """A repeatable number in [0, 1) from three whole numbers, so that no choice rests on order."""
    key = np.int64(x) * 73856093 ^ np.int64(y) * 19349663 ^ np.int64(z) * 83492791
    key = (key ^ (key >> 29)) * 6364136223846793005
    key = (key ^ (key >> 32)) * 1442695040888963407
    return float((key >> 20) & 0xFFFFFFFF) / 2**32


@njit(cache=True, nogil=True)
def random_boxes(points: Array, per_metre: Array, share: float) -> Array:
    """Every finite point of a pseudo-random `share` of the boxes of a grid."""
    kept = np.empty(len(points), np.int32)
    count = 0
    for i in range(len(points)):
        x, y, z = (
            points[i, 0] * per_metre[0],
            points[i, 1] * per_metre[1],
            points[i, 2] * per_metre[2],
        )
        if (
            abs(x) + abs(y) + abs(z) < 1e15
            and hash_to_unit(np.floor(x), np.floor(y), np.floor(z)) < share
        ):
            kept[count] = i
            count += 1
    return points[kept[:count]].astype(np.float64)


def random_subset(points: Array, share: float) -> Array:
    return np.asarray(random_boxes(points, np.full(3, 1e6), share))


def neighbourhoods(points: Array, sample: Array) -> Array:
    """(P, NEIGHBOURS, 3) about centres spread evenly by area, however dense some places are."""
    sides = np.subtract(*np.percentile(sample, [95, 5], axis=0))
    # Whole columns are drawn: a cube's face could slice a level sheet and halve its density.
    across, sides = np.arange(3) != sides.argmin(), np.sort(sides)
    voxel = max(14 * float(np.sqrt(sides[1] * sides[2] / len(points))), 1e-6)
    share = PATCHES * 14**2 / len(points)
    while True:
        drawn = random_boxes(points, across / voxel, share)
        drawn = drawn[np.lexsort(drawn.T)]
        cubes = np.floor(drawn / voxel).astype(np.int64) @ np.array([1 << 42, 1 << 21, 1])
        _, cube, counts = np.unique(cubes, return_inverse=True, return_counts=True)
        full = counts >= 1.5 * NEIGHBOURS
        if counts[full].sum() > 0.4 * len(drawn) > 0 or (share >= 1 and voxel > sides[2]):
            break
        voxel, share = voxel * 1.5, share * 1.5
    if not full.any():
        raise CloudError(f"the scan has too few points to hold a hole ({len(drawn)} valid)")
    centres = np.column_stack([np.bincount(cube, axis) for axis in drawn.T]) / counts[:, None]
    tree = cKDTree(drawn, balanced_tree=False)
    return np.asarray(drawn[tree.query(centres[full][: 4 * PATCHES], NEIGHBOURS)[1]])


def choose_views(normals: Array, toward: Array) -> list[Array]:
    facing = normals @ toward.T
    facing = facing[np.arange(len(normals)), abs(facing).argmax(1)]
    steep = abs(facing) < 0.15  # walls, unless the whole part stands on edge
    normals = (normals * np.copysign(1, facing)[:, None])[
        ~steep | (steep.mean() > 0.3 if len(steep) else False)
    ]
    views: list[Array] = []
    while len(normals) and len(views) < MAX_VIEWS:
        cosines = normals @ normals.T
        view = unit(normals[cosines[(cosines > 0.98).sum(1).argmax()] > 0.98].mean(0))
        if views and (normals @ view > 0.98).sum() < 2:
            break
        views.append(view)
        normals = normals[normals @ view < VIEW_CONE]
    # A face too small to have been sampled is still in sight from the sensor's own side.
    return views + [side for side in toward if all(side @ view < VIEW_CONE for view in views)]


def measure_spacing(points: Array, toward: Array) -> Spacing:
    """`toward` (K, 3) are the unit directions in which the sensor stood."""
    sample = random_subset(points, 4000 / len(points))
    if len(sample) < 200:
        sample = random_subset(points, 1.0)
    if not len(sample):
        raise CloudError("the scan's coordinates are too large to be lengths")
    patches = neighbourhoods(points, sample)
    patches -= patches.mean(1, keepdims=True)
    variances, axes = np.linalg.eigh(patches.transpose(0, 2, 1) @ patches / NEIGHBOURS)
    flat = patches @ axes[:, :, 1:]
    sizes = np.sqrt(np.maximum(variances[:, None, 1:], 0))
    probes = np.random.default_rng(0).uniform(-0.8, 0.8, (24, 2)) * sizes
    plane = np.array([1, 1j])
    clearance = abs((probes @ plane)[:, :, None] - (flat @ plane)[:, None]).min(2).max(1)
    gap = 2.1 * float(np.median(clearance))
    if gap == 0 or np.median(variances[:, 1]) < 0.003 * np.median(variances[:, 2]):
        raise CloudError("the scan's points lie on a line, not on a surface: is it one profile?")
    planar = variances[:, 0] < 0.15 * variances[:, 1]
    return Spacing(gap, choose_views(axes[planar, :, 0], toward), sample)
