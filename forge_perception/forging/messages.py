"""A PointCloud2 through the segmenter, live or from a bag."""

from collections.abc import Callable
from typing import Any

from forge_perception.arrays import Array
from forge_perception.cloud.timeline import stamp_of
from forge_perception.cloud.transforms import rigid
from forge_perception.forging.result import Segmentation
from forge_perception.forging.segmenter import Segmenter


def own_frame(segmenter: Segmenter, work_frame: str) -> str:
    """The name of the frame that the segmenter's own `sensor_pose` leads to, or nothing."""
    if segmenter.settings.sensor_pose:
        return work_frame
    return "" if segmenter.sensor_pose is None else segmenter.settings.die_frame


def needs_tf(segmenter: Segmenter, work_frame: str) -> bool:
    return work_frame not in ("", own_frame(segmenter, work_frame))


def segment_message(
    segmenter: Segmenter,
    message: Any,
    points: Array,
    work_frame: str,
    lookup: Callable[[str, str, int], Array],
) -> Segmentation:
    """`points` are the message's, decoded. `lookup` gives a frame's pose in another at a stamp."""
    frame, pose = message.header.frame_id, None
    if needs_tf(segmenter, work_frame):
        pose = rigid() if work_frame == frame else lookup(work_frame, frame, stamp_of(message))
    return segmenter.segment(points, pose)
