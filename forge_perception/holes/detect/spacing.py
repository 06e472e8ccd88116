"""How a scan samples its surfaces: how finely, and which ways they face."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import unit
from forge_perception.errors import CloudError
from forge_perception.jit import njit

GAP_PER_PITCH = 1.33  # as it is measured on a square grid
NEIGHBOURS = 80
PATCHES = 250
VIEW_CONE = np.cos(np.radians(32))  # a face this near a view's direction is searched from it
MAX_VIEWS = 5
NEAREST = 20  # neighbours that give a patch's own plane
LAYER = 0.0003  # m from that plane past which a point is on another surface, such as the underside


@dataclass(frozen=True)
class Spacing:
    gap: float  # m, the widest empty circle between a surface's points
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
    """(P, NEIGHBOURS, 3) nearest first, about points spread by area and not by density."""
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
    if len(drawn) < 1.5 * NEIGHBOURS:
        raise CloudError(f"the scan has too few points to hold a hole ({len(drawn)} valid)")
    centres = np.column_stack([np.bincount(cube, axis) for axis in drawn.T]) / counts[:, None]
    tree = cKDTree(drawn, balanced_tree=False)
    few = drawn[:: len(drawn) // 30]  # of a scan that fills hardly any cube
    centres = drawn[tree.query(centres[full][: 4 * PATCHES])[1]] if full.sum() > 8 else few
    return np.asarray(drawn[tree.query(centres, NEIGHBOURS)[1]])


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


def principal_axes(patches: Array, used: Array) -> tuple[Array, Array, Array]:
    """Each patch about the mean of its `used` points, and their variances and axes."""
    weights = used[..., None] / used.sum(1)[:, None, None]
    centred = patches - (patches * weights).sum(1, keepdims=True)
    variances, axes = np.linalg.eigh((centred * weights).transpose(0, 2, 1) @ centred)
    return centred, variances, axes


def on_own_surface(patches: Array) -> Array:
    """(P, NEIGHBOURS): which points are on the same surface as the patch's first."""
    _, variances, axes = principal_axes(patches[:, :NEAREST], np.ones((len(patches), NEAREST)))
    offsets = patches - patches[:, :1]
    limit = np.maximum(LAYER, 0.2 * np.linalg.norm(offsets[:, -1:], axis=2))
    is_flat = variances[:, :1] < 0.4 * variances[:, 1:2]
    return np.asarray((abs(offsets @ axes[:, :, :1])[..., 0] < limit) | ~is_flat)


def widest_gaps(flat: Array, sizes: Array) -> Array:
    """The radius of the widest empty circle within each patch (P, N) of complex places."""
    probes = (np.random.default_rng(0).uniform(-0.8, 0.8, (24, 2)) * sizes) @ np.array([1, 1j])
    offsets = (flat[:, None] - probes[:, :, None]).astype(np.complex64)
    nearest = np.take_along_axis(offsets, np.argpartition(abs(offsets), 8)[..., :8], 2)
    # A probe that has fallen into a hole has its neighbours all on one side.
    surrounded = abs((nearest / (abs(nearest) + 1e-20)).mean(2)) < 0.5
    radii = (abs(nearest).min(2) * surrounded).max(1)
    return np.asarray(radii[surrounded.sum(1) >= np.median(surrounded.sum(1)) / 2])


def without_strays(sample: Array) -> Array:
    """Leaves out what lies further from the main body than that body is wide."""
    low, high = np.percentile(sample, [4, 96], axis=0)
    reach = (high - low).max()
    return np.asarray(sample[((low - reach <= sample) & (sample <= high + reach)).all(1)])


def draw_sample(points: Array) -> Array:
    """A few thousand valid points. A point that is repeated comes with all its copies."""
    sample = random_subset(points, 4000 / len(points))
    if len(sample) < 200:
        sample = random_subset(points, 1.0)
    if not len(sample):
        raise CloudError("the scan's coordinates are too large to be lengths")
    return without_strays(sample)


def measure_spacing(points: Array, toward: Array, sample: Array | None = None) -> Spacing:
    """`toward` (K, 3) are the unit directions in which the sensor stood."""
    sample = draw_sample(points) if sample is None else sample
    patches = neighbourhoods(points, sample)
    used = on_own_surface(patches)
    patches, variances, axes = principal_axes(patches, used)
    sizes = np.sqrt(np.maximum(variances[:, None, 1:], 0))
    flat = np.where(used, patches @ axes[:, :, 1:] @ np.array([1, 1j]), 1e9)
    gap = 2.1 * float(np.median(widest_gaps(flat, sizes)))
    if gap == 0 or np.median(variances[:, 1]) < 0.003 * np.median(variances[:, 2]):
        raise CloudError("the scan's points lie on a line, not on a surface: is it one profile?")
    planar = variances[:, 0] < 0.15 * variances[:, 1]
    return Spacing(gap, choose_views(axes[planar, :, 0], toward), sample)
