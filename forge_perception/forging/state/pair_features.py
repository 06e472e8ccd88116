"""Rough poses of a model among a scene's points, by votes of point pair features (Drost, 2010)."""

from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import unit
from forge_perception.forging.preprocess.voxels import voxel_sample
from forge_perception.jit import njit

MODEL_POINTS = 250
ANGLE_BINS, TURN_BINS = 9, 30  # over half a turn, and over a whole one
MAX_PAIRS = 150  # of one feature; a flat part has thousands, which only cost time


def frames_about(points: Array, normals: Array) -> Array:
    """For each point a pose (4, 4) at it, with z along its normal."""
    x = unit(np.cross(normals, np.eye(3)[abs(normals).argmin(1)]))
    frames = np.tile(np.eye(4), (len(points), 1, 1))
    frames[:, :3] = np.stack([x, np.cross(normals, x), normals, points], -1)
    return frames


@njit(cache=True, nogil=True, inline="always")
def angle_bin(cosine: float) -> int:
    return min(int(np.arccos(min(max(cosine, -1.0), 1.0)) / np.pi * ANGLE_BINS), ANGLE_BINS - 1)


@njit(cache=True, nogil=True)
def features(frames: Array, first: int, step: float, reach: float) -> tuple[Array, Array]:
    """Of the pairs from one point to every other: the feature's number or -1, and the bearing."""
    keys, bearings, own = np.full(len(frames), -1), np.zeros(len(frames)), frames[first]
    for j in range(len(frames)):
        x = y = z = facing = parallel = 0.0
        for axis in range(3):
            offset = frames[j, axis, 3] - own[axis, 3]
            x, y, z = (
                x + offset * own[axis, 0],
                y + offset * own[axis, 1],
                z + offset * own[axis, 2],
            )
            facing += offset * frames[j, axis, 2]
            parallel += own[axis, 2] * frames[j, axis, 2]
        distance = np.sqrt(x**2 + y**2 + z**2)
        if step < distance < reach:
            key = int(distance / step) * ANGLE_BINS + angle_bin(z / distance)
            key = key * ANGLE_BINS + angle_bin(facing / distance)
            keys[j] = key * ANGLE_BINS + angle_bin(parallel)
            bearings[j] = np.arctan2(y, x) / (2 * np.pi) * TURN_BINS
    return keys, bearings


@njit(cache=True, nogil=True)
def vote(
    keys: Array, bearings: Array, starts: Array, owners: Array, turns: Array, weights: Array
) -> tuple[int, float, float]:
    """The model's point and the turn about its normal that the pairs agree on, and its votes."""
    votes = np.zeros((owners.max() + 1, TURN_BINS))
    for j in np.flatnonzero(keys >= 0):
        for k in range(starts[keys[j]], starts[keys[j] + 1]):
            votes[owners[k], int(bearings[j] - turns[k] + 2 * TURN_BINS) % TURN_BINS] += weights[k]
    best = int(votes.argmax())
    return best // TURN_BINS, (best % TURN_BINS + 0.5) * 2 * np.pi / TURN_BINS, votes.max()


@dataclass(frozen=True)
class PairTable:
    frames: Array  # (K, 4, 4) of the model's sampled points
    step: float  # m between them
    reach: float  # m, the model's diameter
    pairs: tuple[Array, Array, Array, Array]  # as `vote` takes them

    @classmethod
    def of(cls, points: Array, normals: Array, pitch: float) -> "PairTable":
        step = max(pitch, pitch * np.sqrt(len(points) / MODEL_POINTS))
        while len(rows := voxel_sample(points, step)) > 1.5 * MODEL_POINTS:
            step *= 1.1
        frames = frames_about(points[rows], normals[rows])
        reach = float(np.linalg.norm(np.ptp(points, axis=0))) + step
        found = [features(frames, first, step, reach) for first in range(len(rows))]
        keys, turns = (np.concatenate(each) for each in zip(*found, strict=True))
        size = (int(reach / step) + 1) * ANGLE_BINS**3
        counts = np.bincount(keys + 1, minlength=size + 1)[keys + 1]
        share = np.minimum(MAX_PAIRS / counts, 1)
        kept = np.flatnonzero((keys >= 0) & (np.random.default_rng(0).random(len(keys)) < share))
        kept = kept[np.argsort(keys[kept], kind="stable")]
        starts = np.searchsorted(keys[kept], np.arange(size + 1))
        pairs = starts, kept // len(rows), turns[kept], 1 / np.sqrt(share[kept])
        return cls(frames, float(step), reach, pairs)

    def poses(self, points: Array, normals: Array, count: int) -> list[Array]:
        """One from each of that many of the scene's sampled points, the best supported first."""
        frames, found = frames_about(points, normals), []
        for first in np.random.default_rng(0).permutation(len(points))[:count]:
            own = features(frames, first, self.step, self.reach)
            owner, angle, votes = vote(*own, *self.pairs)
            spin = np.eye(4)
            spin[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
            found.append((votes, frames[first] @ spin @ np.linalg.inv(self.frames[owner])))
        return [pose for votes, pose in sorted(found, key=lambda each: -each[0]) if votes]
