"""Poses over time. Stamps are whole nanoseconds."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import unit
from forge_perception.errors import PoseError

SECOND = 1_000_000_000
JUMP = SECOND  # a stamp this far behind the newest means that the clock was set back


def stamp_of(message: Any) -> int:
    return int(message.header.stamp.sec) * SECOND + int(message.header.stamp.nanosec)


def pose_of(position: Any, rotation: Any) -> tuple[float, ...]:
    """A message's position and quaternion as seven numbers."""
    pose = (position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w)
    if not (abs(sum(q * q for q in pose[3:]) - 1) < 0.02 and sum(map(abs, pose[:3])) < 1e7):
        raise PoseError(f"a pose is not finite, or its quaternion is not of unit length: {pose}")
    return pose


class PoseTimeline:
    def __init__(self, span: int = 30 * SECOND) -> None:
        self.span = span
        self.stamps: list[int] = []
        self.poses: list[Sequence[float]] = []

    @property
    def newest(self) -> int:
        return self.stamps[-1] if self.stamps else -1

    def add(self, stamp: int, pose: Sequence[float]) -> None:
        if stamp < self.newest - JUMP:
            self.stamps, self.poses = [], []
        place = bisect_left(self.stamps, stamp)
        if self.stamps[place : place + 1] != [stamp]:
            self.stamps.insert(place, stamp)
            self.poses.insert(place, pose)
        if self.newest - self.stamps[0] > 1.5 * self.span:
            first = bisect_left(self.stamps, self.newest - self.span)
            del self.stamps[:first], self.poses[:first]

    def at(self, stamps: Array, max_gap: int) -> tuple[Array, Array]:
        """Poses (N, 7), and which of them lie between two known ones at most `max_gap` apart."""
        first = max(bisect_left(self.stamps, stamps.min()) - 1, 0)
        last = bisect_left(self.stamps, stamps.max()) + 1
        times, poses = np.array(self.stamps[first:last], np.int64), np.array(self.poses[first:last])
        if not len(times):
            return np.tile([0.0, 0, 0, 0, 0, 0, 1], (len(stamps), 1)), np.zeros(len(stamps), bool)
        after = np.searchsorted(times, stamps).clip(max=len(times) - 1)
        before = np.where(times[after] == stamps, after, after - 1).clip(min=0)
        length = times[after] - times[before]
        known = (times[before] <= stamps) & (stamps <= times[after]) & (length <= max_gap)
        share = ((stamps - times[before]) / np.maximum(length, 1)).clip(0, 1)[:, None]
        start, end = unit(poses[before, 3:]), unit(poses[after, 3:])
        cosine = (start * end).sum(1, keepdims=True)
        turns = np.arccos(abs(cosine).clip(max=1)) / np.pi
        # Spherical interpolation; sinc keeps it defined where the two rotations are equal.
        quaternions = (1 - share) * np.sinc((1 - share) * turns) * start
        quaternions += np.copysign(share * np.sinc(share * turns), cosine) * end
        positions = poses[before, :3] + share * (poses[after, :3] - poses[before, :3])
        return np.hstack([positions, unit(quaternions)]), known
