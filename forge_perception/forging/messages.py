"""A PointCloud2 through the segmenter, live or from a bag."""

from collections.abc import Callable
from typing import Any

from forge_perception.arrays import Array
from forge_perception.cloud.timeline import stamp_of
from forge_perception.forging.segmenter import Segmentation, Segmenter


def segment_message(
    segmenter: Segmenter,
    message: Any,
    points: Array,
    work_frame: str,
    lookup: Callable[[str, str, int], Array],
) -> Segmentation:
    """`points` are the message's, decoded. `lookup` gives a frame's pose in another at a stamp."""
    frame = message.header.frame_id
    by_tf = work_frame not in ("", frame) and not segmenter.settings.sensor_pose
    return segmenter.segment(
        points, lookup(work_frame, frame, stamp_of(message)) if by_tf else None
    )
