"""Points in 3D cells: downsampling, and Euclidean clusters."""

import numpy as np

from forge_perception.arrays import Array
from forge_perception.jit import njit

SPAN = 1 << 20  # voxels along an axis


@njit(cache=True, nogil=True, inline="always")
def slot_of(keys: Array, key: int) -> int:
    """Where an open-addressed hash table holds that key, or would."""
    slot = (key * 0x2545F4914F6CDD1D >> 32) & (len(keys) - 1)
    while keys[slot] != key and keys[slot] >= 0:
        slot = (slot + 1) & (len(keys) - 1)
    return slot


@njit(cache=True, nogil=True, inline="always")
def root_of(parents: Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@njit(cache=True, nogil=True)
def number_voxels(points: Array, size: float, join: bool) -> Array:
    """Each point's voxel, numbered from 0. With `join`, voxels that touch share a number."""
    keys = np.full(4 << int(np.log2(len(points) + 1)), -1)
    slots = np.empty(len(points), np.int64)
    for i in range(len(points)):
        key = 0
        for axis in range(3):
            cell = min(max(np.floor(points[i, axis] / size) + SPAN // 2, 1), SPAN - 2)
            key = key * SPAN + int(cell)
        slots[i] = slot_of(keys, key)
        keys[slots[i]] = key
    parents = np.arange(len(keys))
    for slot in range(len(keys) if join else 0):
        for step in range(13 if keys[slot] >= 0 else 0):  # half of the 26 neighbours
            offset = ((step // 9 - 1) * SPAN + step // 3 % 3 - 1) * SPAN + step % 3 - 1
            other = slot_of(keys, keys[slot] + offset)
            if keys[other] >= 0:
                parents[root_of(parents, other)] = root_of(parents, slot)
    numbers, count = np.full(len(keys), -1), 0
    for i in range(len(points)):
        root = root_of(parents, slots[i])
        if numbers[root] < 0:
            numbers[root], count = count, count + 1
        slots[i] = numbers[root]
    return slots


def voxel_ids(points: Array, size: float, join: bool = False) -> Array:
    return number_voxels(np.ascontiguousarray(points, float), float(size), join)


def voxel_means(points: Array, size: float) -> Array:
    ids = voxel_ids(points, size)
    sums = np.column_stack([np.bincount(ids, column) for column in points.T])
    return np.asarray(sums / np.bincount(ids)[:, None])


def voxel_sample(points: Array, size: float) -> Array:
    """One row for each occupied voxel."""
    return np.unique(voxel_ids(points, size), return_index=True)[1]


def in_large_clusters(points: Array, link: float, least: float) -> Array:
    """Which points have at least that many within a chain of steps of about `link`."""
    ids = voxel_ids(points, link, True)
    return np.asarray(np.bincount(ids)[ids] >= least)


def euclidean_clusters(points: Array, link: float, least: float = 1) -> list[Array]:
    """The rows of each cluster that has at least that many points, the largest first."""
    ids = voxel_ids(points, link, True)
    sizes = np.bincount(ids)
    groups = np.split(np.argsort(ids, kind="stable"), np.cumsum(sizes)[:-1])
    return [groups[k] for k in np.argsort(-sizes, kind="stable") if sizes[k] >= least]


def subsample(rows: Array, count: int) -> Array:
    """About that many, on no lattice: every n-th point of an image could be one of its columns."""
    if len(rows) <= count:
        return rows
    return rows[np.sort((np.arange(count) * 0.6180339887 % 1 * len(rows)).astype(int))]
