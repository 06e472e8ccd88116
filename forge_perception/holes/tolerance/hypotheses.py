"""Rough poses of a pattern of holes in another, from pairs that are equally far apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import axes_about, rigid, unit
from forge_perception.holes.result import Hole, Nominal

GATE = 0.003  # m from its nominal place within which a hole is that hole
MAX_BASES = 24
MAX_POSES = 120_000  # after which no further pair is tried
QUERIES = 60_000  # nearest-hole searches in each round of scoring
ROUNDS = (0, 2, 4, 8, 16, 32, 64)  # holes that a pose has been scored on, after each round


def alike(first: Array | float, second: Array | float) -> Array:
    """Whether holes of those diameters could be meant as one size."""
    return np.asarray(np.abs(first - second) < 0.001 + 0.15 * np.minimum(first, second))


@dataclass(frozen=True)
class Pattern:
    centers: Array
    normals: Array
    diameters: Array

    @classmethod
    def of(cls, holes: Sequence[Hole | Nominal]) -> "Pattern":
        keys = ("center", "normal", "diameter")
        return cls(*(np.array([getattr(hole, key) for hole in holes]) for key in keys))

    def __len__(self) -> int:
        return len(self.centers)

    @cached_property
    def tree(self) -> cKDTree:
        return cKDTree(self.centers)

    def frame(self, row: int) -> Array:
        return rigid(axes_about(self.normals[row]), self.centers[row])

    def pair_frames(self, first: Array, second: Array) -> Array:
        """(K, 4, 4) at each first hole, with x toward the second and z near their normals."""
        x = unit(self.centers[second] - self.centers[first])
        y = unit(np.cross(self.normals[first] + self.normals[second], x) + 1e-12)
        frames = np.zeros((len(x), 4, 4))
        frames[:, :3] = np.stack([x, y, np.cross(x, y), self.centers[first]], 2)
        frames[:, 3, 3] = 1
        return frames

    def farthest_first(self, count: int) -> Array:
        """Rows that spread over the pattern from its outside in."""
        rows, clearance = [], np.linalg.norm(self.centers - self.centers.mean(0), axis=1) + 1e-9
        for _ in range(min(count, len(self))):
            rows.append(int(clearance.argmax()))
            apart = np.linalg.norm(self.centers - self.centers[rows[-1]], axis=1)
            clearance = np.minimum(clearance, apart)
        return np.array(rows)


def base_pairs(small: Pattern, count: int) -> list[tuple[int, int]]:
    """All pairs of a few holes. Of many, some long ones that mostly share no hole."""
    if len(small) * (len(small) - 1) <= 2 * MAX_BASES:
        return list(combinations(range(len(small)), 2))
    rng = np.random.default_rng(0)
    firsts = np.resize(rng.permutation(len(small)), count)
    by_distance = np.argsort(cdist(small.centers[firsts], small.centers))
    partners = by_distance[np.arange(count), rng.integers(len(small) // 2, len(small), count)]
    return list(zip(firsts.tolist(), partners.tolist(), strict=True))


def pair_poses(small: Pattern, large: Pattern, allowed: Callable[[Array], Array]) -> Array:
    """(K, 4, 4) that each put two holes of `small` on two of `large`."""
    bases = base_pairs(small, int(np.clip(16_000 // len(large), 6, MAX_BASES)))
    # In a crowded pattern, a wider gate would only add pairs that are off by one hole.
    gate = (
        GATE
        if len(large) < 30
        else min(GATE, np.median(large.tree.query(large.centers, 2)[0][:, 1]) / 4)
    )
    matches: list[list[Array]] = [[] for _ in bases]
    for start in range(0, len(large), 256):
        spans = cdist(large.centers[start : start + 256], large.centers)
        for (a, b), found in zip(bases, matches, strict=True):
            length = np.linalg.norm(small.centers[a] - small.centers[b])
            i, j = np.nonzero((spans > max(length - gate, 0)) & (spans < length + gate))
            sized = alike(large.diameters[i + start], small.diameters[a])
            sized &= alike(large.diameters[j], small.diameters[b]) & (length > 0)
            found.append(np.array([i + start, j])[:, sized])
    poses, total = [np.empty((0, 4, 4))], 0
    for (a, b), found in zip(bases, matches, strict=True):
        if (pairs := np.concatenate(found, 1)).size and (total < MAX_POSES or len(poses) < 4):
            own = large.pair_frames(*pairs) @ np.linalg.inv(
                small.pair_frames(*np.array([[a], [b]]))
            )
            poses.append(own[allowed(own)])
            total += len(poses[-1])
    return np.concatenate(poses)


def rank_poses(small: Pattern, large: Pattern, poses: Array) -> tuple[Array, Array]:
    """The poses that put different holes together, best first, and the share that each matched.

    Each round scores the best of the round before on twice as many holes.
    """
    probes = small.farthest_first(ROUNDS[-1])
    costs, hits, keys = (np.zeros(len(poses)) for _ in range(3))
    for first, last in pairwise(ROUNDS):
        if not len(rows := probes[first:last]):
            break
        places = small.centers[rows] @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3]
        misses, nearest = large.tree.query(places, distance_upper_bound=2 * GATE)
        sizes = np.append(large.diameters, 0)[nearest] - small.diameters[rows]
        costs += np.minimum(misses**2 + sizes**2, 4 * GATE**2).sum(1)
        hits += np.isfinite(misses).sum(1)
        keys += (nearest * np.sqrt(np.arange(first, first + len(rows)) + np.pi)).sum(1)
        kept = np.argsort(costs, kind="stable")[: QUERIES // last]
        poses, costs, hits, keys = poses[kept], costs[kept], hits[kept], keys[kept]
    kept = np.sort(np.unique(keys, return_index=True)[1])
    return poses[kept], hits[kept] / len(probes)
