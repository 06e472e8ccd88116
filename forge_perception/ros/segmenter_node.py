"""The `forging_segmenter` node."""

from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.task import Future
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

from forge_perception.arrays import Array
from forge_perception.cloud.codec import decode
from forge_perception.cloud.points import as_points
from forge_perception.cloud.timeline import stamp_of
from forge_perception.cloud.transforms import rigid
from forge_perception.errors import PoseError
from forge_perception.forging.messages import segment_message
from forge_perception.forging.network.architecture import Label
from forge_perception.forging.segmenter import Segmentation, Segmenter
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.report.colors import label_colors
from forge_perception.ros import messages, transforms
from forge_perception.ros.base import MAX_BACKLOG, PerceptionNode
from forge_perception.ros.capture import Capturer
from forge_perception.ros.markers import Drawing, scene_markers
from forge_perception.ros.messages import ERROR, OK, WARN, header_at
from forge_perception.ros.settings import CaptureSettings
from forge_perception.ros.typed import TYPES, body_message
from forge_perception.settings import UNITS, StreamSettings

LEVELS = {"empty": OK, "seated": OK, "misplaced": WARN, "unknown": ERROR}
PACKED_COLORS = (np.rint(label_colors() * 255) @ [1 << 16, 1 << 8, 1]).astype(np.uint32)


class ForgingSegmenter(PerceptionNode):
    depth, tick_period, answer = 8, 0.02, ("state", "state")
    pipeline: Segmenter

    def __init__(self) -> None:
        self.broadcaster: Any = None
        self.broadcast_from: str | None = None
        super().__init__("forging_segmenter")
        self.counts["skipped"] = 0
        self.serve("capture", self.capture)

    def build(self) -> dict[str, Any]:
        self.pipeline = Segmenter(self.sharing_cores(self.parameters[SegmenterSettings]))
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
        self.capturer = Capturer(self, lambda: self.parameters[CaptureSettings])
        self.undo.append(self.capturer.close)
        if self.parameters[StreamSettings].work_frame and not self.pipeline.settings.sensor_pose:
            self.listen_to_tf()

    def tick(self) -> None:
        self.capturer.tick(self.intake.publishers if self.intake else 0)

    def faults(self) -> list[str]:
        return [self.capturer.trouble] if self.capturer.trouble else []

    async def capture(self) -> tuple[bool, str]:
        reply: tuple[bool, str] = await self.capturer.ask()
        return reply

    def receive(self, message: Any) -> None:
        arrived, waiters = perf_counter(), self.capturer.claim(stamp_of(message))
        try:
            points = as_points(decode(message, UNITS[self.parameters[StreamSettings].unit]))
        except Exception as error:
            if waiters or len(self.worker.jobs) < MAX_BACKLOG:
                self.worker.submit(
                    partial(self.refuse, message.header, self.explain(error), waiters)
                )
            return
        job = partial(self.process, message, points, arrived, waiters)
        self.counts["skipped"] += self.worker.submit(job, replaceable=not waiters)

    def process(self, message: Any, points: Array, arrived: float, waiters: list[Future]) -> None:
        self.pipeline.settings = self.parameters[SegmenterSettings]
        work_frame, own_frame = self.parameters[StreamSettings].work_frame, message.header.frame_id
        try:
            result = segment_message(self.pipeline, message, points, work_frame, self.lookup)
            if work_frame == own_frame != "" and self.pipeline.settings.sensor_pose:
                raise PoseError(
                    f"work_frame is the cloud's own frame {own_frame}, yet sensor_pose is set"
                )
        except Exception as error:
            self.refuse(message.header, self.explain(error), waiters)
            return
        started = perf_counter()
        # An unnamed work frame cannot be published in, so poses go back to the cloud's frame.
        header = header_at(stamp_of(message), work_frame or own_frame)
        to_header = rigid() if work_frame else np.linalg.inv(result.sensor_pose)
        self.conclude(header, result.state, result.reason, waiters, result, to_header)
        self.publish_clouds(message.header, message.height, points, result.labels)
        self.times = result.times | {
            "publish": perf_counter() - started,
            "total": perf_counter() - arrived,
        }
        self.offer(
            "markers", lambda: scene_markers(header, result, self.pipeline.workspace, to_header)
        )
        if work_frame and self.pipeline.settings.sensor_pose and own_frame != self.broadcast_from:
            self.broadcast_from = own_frame
            self.on_executor(
                partial(self.broadcast, message.header, work_frame, result.sensor_pose)
            )

    def refuse(self, header: Any, reason: str, waiters: list[Future]) -> None:
        self.conclude(header, "unknown", reason, waiters, None, rigid())
        self.offer("markers", lambda: Drawing(header).message)

    def conclude(
        self,
        header: Any,
        state: str,
        reason: str,
        waiters: list[Future],
        result: Segmentation | None,
        to_header: Array,
    ) -> None:
        self.cycle += 1
        workpieces, cavities = (result.workpieces, result.cavities) if result else ([], [])
        values = {}
        if workpieces:
            first = workpieces[0]
            self.offer(
                "workpiece_pose",
                lambda: PoseStamped(
                    header=header, pose=messages.pose_message(to_header @ first.pose)
                ),
            )
            values = {"symmetry": first.symmetry, "confidence": first.confidence}
            if first.seat:
                values |= {
                    "seat_offset": first.seat.offset,
                    "seat_yaw": first.seat.yaw,
                    "seat_tilt": first.seat.tilt,
                }

        def scene() -> Any:
            pieces, hollows = (
                [body_message(body, to_header) for body in group]
                for group in (workpieces, cavities)
            )
            return TYPES.Scene(
                header=header,
                cycle=self.cycle,
                state=state,
                reason=reason,
                workpieces=pieces,
                cavities=hollows,
            )

        self.offer("scene", scene)
        reply = self.announce(header, state, reason, LEVELS[state], **values)
        for waiter in waiters:
            self.on_executor(partial(waiter.set_result, (state != "unknown", reply)))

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

    def broadcast(self, header: Any, work_frame: str, sensor_pose: Array) -> None:
        """The work frame is the child, because the camera may have a parent already."""
        try:
            self.broadcaster = self.broadcaster or transforms.broadcaster(self, static=True)
        except PoseError:
            self.get_logger().info(
                f"tf2_ros is not installed, so the frame {work_frame} is not broadcast"
            )
            return
        self.broadcaster.sendTransform(
            messages.transform_message(header, work_frame, np.linalg.inv(sensor_pose))
        )
