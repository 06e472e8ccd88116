"""The `forging_segmenter` node."""

from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

from forge_perception.arrays import Array
from forge_perception.cloud.codec import decode
from forge_perception.cloud.points import as_points
from forge_perception.cloud.timeline import stamp_of
from forge_perception.cloud.transforms import rigid
from forge_perception.cycles.answers import Reply
from forge_perception.cycles.captures import Frame
from forge_perception.cycles.settings import CaptureSettings
from forge_perception.errors import ForgeError, PoseError
from forge_perception.forging.messages import needs_tf, own_frame, segment_message
from forge_perception.forging.network.architecture import Label
from forge_perception.forging.result import Judgement, Reason, Segmentation
from forge_perception.forging.segmenter import Segmenter
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.forging.state.decision import refusal
from forge_perception.params.file import Section
from forge_perception.report.colors import label_colors
from forge_perception.ros import messages, transforms
from forge_perception.ros.base import MAX_BACKLOG, PerceptionNode
from forge_perception.ros.camera import Camera
from forge_perception.ros.markers import Drawing, scene_markers
from forge_perception.ros.messages import header_at
from forge_perception.ros.scene_messages import (
    LEVELS,
    station_status,
    station_transforms,
    summary_values,
    workpiece_values,
)
from forge_perception.ros.typed import TYPES, scene_message
from forge_perception.settings import UNITS, StreamSettings

PACKED_COLORS = (np.rint(label_colors() * 255) @ [1 << 16, 1 << 8, 1]).astype(np.uint32)


class ForgingSegmenter(PerceptionNode):
    depth, tick_period, answer_topic = 8, 0.02, "state"
    pipeline: Segmenter

    def __init__(self, files: Sequence[list[Section]] = ()) -> None:
        self.fixed: Any = None
        self.moving: Any = None
        self.broadcast_from: str | None = None
        super().__init__("forging_segmenter", files)
        self.counts["skipped"] = 0
        self.serve("capture", lambda reply: self.camera.ask(reply))

    def build(self) -> dict[str, Any]:
        if TYPES and not hasattr(TYPES, "Station"):
            raise ForgeError("forge_perception_msgs is of an older release: build it again")
        self.pipeline = Segmenter(self.sharing_cores(self.parameters[SegmenterSettings]))
        self.broadcast_from = None
        try:
            self.fixed = self.fixed or transforms.broadcaster(self, static=True)
            self.moving = self.moving or transforms.broadcaster(self, static=False)
        except PoseError:
            self.get_logger().info("tf2_ros is not installed, so no frame is broadcast")
        for values in (np.zeros(1, np.uint8), PACKED_COLORS):
            messages.labeled_message(
                header_at(0, ""), as_points(np.ones((1, 3), np.float32)), values
            )
        clouds = dict.fromkeys(("labeled", "forging", "cavity", "colored"), PointCloud2)
        return (
            clouds
            | {"workpiece_pose": PoseStamped, "markers": MarkerArray}
            | ({"scene": TYPES.Scene} if TYPES else {})
        )

    def begin(self) -> None:
        self.camera = Camera(self, lambda: self.parameters[CaptureSettings], self.submit)
        self.undo.append(self.camera.close)
        if needs_tf(self.pipeline, self.parameters[StreamSettings].work_frame):
            self.listen_to_tf()

    def tick(self) -> None:
        self.camera.tick(self.intake.publishers if self.intake else 0)

    def faults(self) -> list[str]:
        return [trouble] if (trouble := self.camera.captures.trouble) else []

    def receive(self, message: Any) -> None:
        self.camera.receive(message)

    def submit(self, frame: Frame) -> None:
        arrived, message = perf_counter(), frame.data
        try:
            points = as_points(decode(message, UNITS[self.parameters[StreamSettings].unit]))
        except Exception as error:
            if frame.replies or len(self.worker.jobs) < MAX_BACKLOG:
                self.worker.submit(partial(self.refuse, frame, self.explain(error)))
            return
        # A stale frame must not take the place of a new one, nor any frame that of one asked for.
        kind = "" if frame.replies else "stale" if frame.stale else "new"
        self.counts["skipped"] += self.worker.submit(
            partial(self.process, frame, points, arrived), kind
        )

    def process(self, frame: Frame, points: Array, arrived: float) -> None:
        message = frame.data
        self.pipeline.settings = self.parameters[SegmenterSettings]
        work_frame, cloud_frame = (
            self.parameters[StreamSettings].work_frame,
            message.header.frame_id,
        )
        try:
            result = segment_message(self.pipeline, message, points, work_frame, self.lookup)
            if work_frame == cloud_frame == own_frame(self.pipeline, work_frame) != "":
                raise PoseError(
                    f"work_frame is the cloud's own frame {cloud_frame}, yet the die has another"
                )
        except Exception as error:
            self.refuse(frame, self.explain(error))
            return
        if frame.failure:
            result = self.pipeline.withhold(result, Reason.CAPTURE_FAILED, frame.failure)
        elif frame.stale:
            result = self.pipeline.withhold(result, Reason.STALE_FRAME, frame.stale)
        started = perf_counter()
        # An unnamed work frame cannot be published in, so poses stay in the cloud's frame.
        header = header_at(stamp_of(message), work_frame or cloud_frame)
        to_header = result.sensor_pose if work_frame else rigid()
        self.broadcast(message.header, work_frame, result)
        self.conclude(header, result, frame.replies, to_header)
        self.publish_clouds(message.header, message.height, points, result.labels)
        self.times = result.times | {
            "publish": perf_counter() - started,
            "total": perf_counter() - arrived,
        }
        self.offer("markers", lambda: scene_markers(header, result, self.pipeline, to_header))

    def refuse(self, frame: Frame, reason: str) -> None:
        """A failed capture is the cause of whatever is wrong with its frame."""
        header, failure = frame.data.header, frame.failure
        code = Reason.CAPTURE_FAILED if failure else Reason.BAD_FRAME
        result = refusal(self.pipeline.die, self.pipeline.settings, code, failure or reason)
        self.conclude(header, result, frame.replies, rigid())
        self.offer("markers", lambda: Drawing(header).message)

    def conclude(
        self, header: Any, result: Judgement, replies: list[Reply], to_header: Array
    ) -> None:
        """`to_header` takes the input's frame to the header's."""
        self.cycle += 1
        values = summary_values(result)
        if isinstance(result, Segmentation) and result.workpieces:
            largest = result.workpieces[0]
            from_work = to_header @ np.linalg.inv(result.sensor_pose)
            pose = messages.pose_message(from_work @ largest.pose)
            self.offer("workpiece_pose", lambda: PoseStamped(header=header, pose=pose))
            values |= workpiece_values(largest)
        self.offer("scene", lambda: scene_message(header, self.cycle, result, to_header))
        own = self.get_fully_qualified_name()
        stations = [station_status(own, *each, to_header) for each in result.stations.items()]
        state = result.state
        self.announce(header, str(state), result.reason, LEVELS[state], values, replies, stations)

    def publish_clouds(self, header: Any, height: int, points: Array, labels: Array) -> None:
        def only(label: int) -> Any:
            rows = np.flatnonzero(labels == label)
            return messages.labeled_message(header, points[rows], labels[rows])

        def colored() -> Any:
            rows = np.flatnonzero(labels != Label.INVALID)
            shown = rows if len(rows) else np.arange(0, len(labels), len(labels) // 200_000 + 1)
            return messages.points_message(
                header, points[shown], PACKED_COLORS[labels[shown]], ("rgb", "<f4")
            )

        self.offer("labeled", lambda: messages.labeled_message(header, points, labels, height))
        self.offer("forging", partial(only, Label.FORGING))
        self.offer("cavity", partial(only, Label.CAVITY))
        self.offer("colored", colored)

    def broadcast(self, header: Any, work_frame: str, result: Segmentation) -> None:
        """Before the state, so that whoever reads it finds its frames.

        They are children of the camera's, because that may have a parent already.
        """
        if not (self.fixed and header.frame_id):
            return
        name, pose = own_frame(self.pipeline, work_frame), self.pipeline.sensor_pose
        if name and pose is not None and header.frame_id not in (name, self.broadcast_from):
            self.broadcast_from = header.frame_id
            self.fixed.sendTransform(messages.transform_message(header, name, np.linalg.inv(pose)))
        if found := station_transforms(header, self.pipeline.settings.die_frame, result):
            self.moving.sendTransform(found)
