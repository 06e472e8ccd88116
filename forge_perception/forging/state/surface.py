"""A part's model: points with normals, its outline, and a fast search for the nearest point."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import unit
from forge_perception.forging.preprocess.voxels import voxel_ids, voxel_sample
from forge_perception.jit import njit

TABLE_CELLS = 100_000
OUTLINE_STEP = 2.5  # pitches along the outline from one of its points to the next
COMMON = 600  # points of one normal that count fully, at least
MAX_OUTLINE = 400
FLASH_WEIGHT = 0.2  # of the rest of the part's


class Lookup(NamedTuple):
    """A coarse table gives a point close by, and a walk among neighbours the nearest."""

    points: Array
    neighbours: Array  # (K, 10)
    table: Array  # (X, Y, Z)
    corner: Array
    voxel: float


@njit(cache=True, nogil=True, inline="always")
def nearest_point(lookup: Lookup, x: float, y: float, z: float) -> int:
    points, table, corner = lookup.points, lookup.table, lookup.corner
    best = table[
        int(min(max((x - corner[0]) / lookup.voxel, 0), table.shape[0] - 1)),
        int(min(max((y - corner[1]) / lookup.voxel, 0), table.shape[1] - 1)),
        int(min(max((z - corner[2]) / lookup.voxel, 0), table.shape[2] - 1)),
    ]
    least, start = np.inf, -1
    while start != best:
        start = best
        for k in range(lookup.neighbours.shape[1]):
            j = lookup.neighbours[start, k]
            square = (x - points[j, 0]) ** 2 + (y - points[j, 1]) ** 2 + (z - points[j, 2]) ** 2
            if square < least:
                least, best = square, j
    return int(best)


@njit(cache=True, nogil=True)
def surface_offsets(lookup: Lookup, normals: Array, points: Array) -> tuple[Array, Array, Array]:
    rows, (along, across) = np.empty(len(points), np.int64), np.zeros((2, len(points)))
    for i in range(len(points)):
        rows[i] = j = nearest_point(lookup, points[i, 0], points[i, 1], points[i, 2])
        for axis in range(3):
            offset = points[i, axis] - lookup.points[j, axis]
            along[i] += offset * normals[j, axis]
            across[i] += offset**2
        across[i] = np.sqrt(max(across[i] - along[i] ** 2, 0))
    return rows, along, across


@dataclass(frozen=True)
class Surface:
    points: Array  # (K, 3) in the model's frame, whose origin is near their middle
    normals: Array  # (K, 3), outward
    core: Array  # (K,) false on flash, which counts little in a pose
    outline: Array  # (L, 3) on the edges that the camera saw past
    outward: Array  # (L, 3) their normals, square to the camera's ray
    pitch: float  # m between the points
    optional: Array  # (K,) true where a part may lack material, as near its flash

    @cached_property
    def lookup(self) -> Lookup:
        corner = self.points.min(0) - 3 * self.pitch
        size = self.points.max(0) + 3 * self.pitch - corner
        voxel = max(float(np.cbrt(size.prod() / TABLE_CELLS)), self.pitch)
        table = np.full((size / voxel).astype(int) + 1, -1, np.int32)
        table[tuple(((self.points - corner) / voxel).astype(int).T)] = np.arange(len(self.points))
        nearest = ndimage.distance_transform_edt(table < 0, None, False, True)
        neighbours = cKDTree(self.points).query(self.points, min(10, len(self.points)))[1]
        return Lookup(self.points, neighbours, table[tuple(nearest)], corner, voxel)

    @cached_property
    def radius(self) -> float:
        return float(np.linalg.norm(self.points[self.core], axis=1).max())

    @cached_property
    def sides(self) -> Array:
        """The normal that must face the camera for each point of the outline to be in sight: at a
        sharp edge its surface's, and where the surface only rolls out of sight its own.
        """
        normals = self.normals[self.offsets(self.outline)[0]]
        sharp = (normals * self.outward).sum(1, keepdims=True) < 0.5
        return np.where(sharp, normals, self.outward)

    @cached_property
    def errors(self) -> Array:
        """How far the true surface may be from each point's plane, between it and the next ones."""
        arms = self.points[self.lookup.neighbours[:, 1:5]] - self.points[:, None]
        return np.asarray(np.sqrt(np.square(arms @ self.normals[..., None]).mean((1, 2))) / 2)

    @cached_property
    def weights(self) -> Array:
        """Common normals count less. Their noise would drown the few that fix the part sideways."""
        ids = voxel_ids(self.normals + 0.25, 0.5)
        common = np.bincount(ids, self.core)[ids] / max(self.core.sum() / 20, COMMON)
        rough = self.errors / (2 * np.median(self.errors) + 1e-4)
        weights = self.core / np.maximum(np.maximum(common, rough**2), 1)
        # Flash is too uneven to place a part, but tells the tilt of one that is all dome.
        sheet = ~self.core & (self.normals[:, 2] > 0.97)
        return np.asarray(
            weights + sheet * min(FLASH_WEIGHT * weights.sum() / (sheet.sum() or 1), 1)
        )

    def offsets(self, points: Array) -> tuple[Array, Array, Array]:
        """Each point's nearest one here, and its distance along that normal and across it."""
        return surface_offsets(self.lookup, self.normals, np.ascontiguousarray(points, float))


def fit_normals(points: Array, around: Array, count: int) -> tuple[Array, Array]:
    """Normals, of either sign, of the planes through that many neighbours; and their RMS error."""
    near = around[cKDTree(around).query(points, [*range(1, min(count, len(around)) + 1)])[1]]
    near -= near.mean(1, keepdims=True)
    variances, axes = np.linalg.eigh(near.transpose(0, 2, 1) @ near / near.shape[1])
    return axes[..., 0], np.sqrt(abs(variances[:, 0]))


def estimate_normals(points: Array, around: Array, eye: Array, density: float = 1) -> Array:
    """Toward the camera, from points `around` that are `density` times as many as one frame's.

    A wide neighbourhood serves wherever it is as flat as a narrow one.
    """
    (narrow, narrow_error), (wide, wide_error) = (
        fit_normals(points, around, round(count * min(density, 12) ** 0.75)) for count in (9, 30)
    )
    normals = np.where((wide_error < 1.7 * np.median(narrow_error))[:, None], wide, narrow)
    return np.asarray(normals * np.where(((eye - points) * normals).sum(1) < 0, -1, 1)[:, None])


def without_outliers(points: Array) -> Array:
    """Which points have about the usual company, as flying pixels have not."""
    reach = cKDTree(points).query(points, [min(5, len(points))])[0][:, 0]
    return np.asarray(reach <= 2.5 * np.median(reach))


def find_outline(points: Array, usable: Array, eye: Array, pitch: float) -> tuple[Array, Array]:
    """`Surface.outline` and `outward`: the `usable` points beyond which the surface ends."""
    offsets = points[cKDTree(points).query(points, min(30, len(points)))[1]] - points[:, None]
    rays, inward = unit(points - eye), offsets.mean(1)
    inward -= rays * (inward * rays).sum(1, keepdims=True)
    outward = -unit(inward + 1e-12)
    beyond = (offsets @ outward[..., None])[..., 0].max(1)
    rows = np.flatnonzero(usable & (beyond < 0.6 * pitch))
    rows = rows[voxel_sample(points[rows], OUTLINE_STEP * pitch)]
    rows = rows[:: len(rows) // MAX_OUTLINE + 1]
    return points[rows], outward[rows]
