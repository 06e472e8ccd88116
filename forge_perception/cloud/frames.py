"""Frames that move relative to each other: what the pipelines ask of TF, and a bag's answer."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.timeline import SECOND, PoseTimeline, pose_of, stamp_of
from forge_perception.cloud.transforms import from_pose, rigid
from forge_perception.errors import PoseError

TF_WAIT = SECOND // 2  # that a whole cloud waits for its transform
STATIC = 0  # the stamp of a chain of transforms none of which moves


class Frames(Protocol):
    def lookup(self, target: str, source: str, stamp: int | None) -> tuple[int, Array]:
        """The pose (4, 4) of `source` in `target` at a stamp, or the latest one; and its stamp."""


class RecordedFrames:
    """Chains the transforms of a bag."""

    def __init__(self) -> None:
        self.links: dict[str, tuple[str, PoseTimeline | Array]] = {}  # child to parent

    def add(self, transforms: Iterable[Any], static: bool) -> None:
        for each in transforms:
            child, parent = each.child_frame_id.lstrip("/"), each.header.frame_id.lstrip("/")
            try:
                pose = pose_of(each.transform.translation, each.transform.rotation)
            except PoseError:
                continue  # tf2 passes over these too, and what is left is a gap
            if static:
                self.links[child] = parent, from_pose(pose)
                continue
            known_parent, timeline = self.links.get(child, ("", None))
            if known_parent != parent or not isinstance(timeline, PoseTimeline):
                timeline = PoseTimeline()
                self.links[child] = parent, timeline
            timeline.add(stamp_of(each), pose)

    def pose(self, target: str, source: str, stamp: int) -> Array:
        return self.lookup(target, source, stamp)[1]

    def ancestry(self, frame: str) -> list[str]:
        chain = [frame.lstrip("/")]
        while chain[-1] in self.links and self.links[chain[-1]][0] not in chain:
            chain.append(self.links[chain[-1]][0])
        return chain

    def lookup(self, target: str, source: str, stamp: int | None) -> tuple[int, Array]:
        up, down = self.ancestry(source), self.ancestry(target)
        root = next((frame for frame in up if frame in down), None)
        if root is None:
            raise PoseError(f"no chain of transforms joins {source} to {target}")
        chains = [
            [self.links[frame][1] for frame in chain[: chain.index(root)]] for chain in (up, down)
        ]
        moving = [link for chain in chains for link in chain if isinstance(link, PoseTimeline)]
        when = min((link.newest for link in moving), default=STATIC) if stamp is None else stamp
        ends = []
        for chain in chains:
            pose = rigid()
            for link in chain:
                if isinstance(link, PoseTimeline):
                    poses, known = link.at(np.array([when]), 10 * SECOND)
                    if not known[0]:
                        raise PoseError(
                            f"no transform from {source} to {target} at {when / SECOND:.3f} s"
                        )
                    link = from_pose(poses[0])
                pose = link @ pose
            ends.append(pose)
        return when, np.linalg.inv(ends[1]) @ ends[0]
