"""TF. This is the only module that imports tf2, and it does so only when a transform is needed."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time

from forge_perception.arrays import Array
from forge_perception.cloud.frames import TF_WAIT
from forge_perception.cloud.timeline import JUMP, SECOND, pose_of, stamp_of
from forge_perception.cloud.transforms import from_pose
from forge_perception.errors import PoseError
from forge_perception.ros.intake import Intake

ABSENT = "tf2_ros is not installed: set sensor_pose, or pose_source: topic with hand_eye"


def tf2() -> Any:
    try:
        import tf2_ros
    except ImportError as error:
        raise PoseError(ABSENT) from error
    return tf2_ros


def broadcaster(node: Node, static: bool) -> Any:
    return tf2().StaticTransformBroadcaster(node) if static else tf2().TransformBroadcaster(node)


class TfFrames:
    """A tf2 buffer whose listener keeps a deep queue and reports each message's stamps."""

    def __init__(self, node: Node, came: Callable[[list[int]], None]) -> None:
        self.node, self.came = node, came
        self.buffer = tf2().Buffer()
        self.refusal = tf2().TransformException
        self.newest: dict[str, int] = {}
        from tf2_msgs.msg import TFMessage

        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.fixed = node.create_subscription(TFMessage, "/tf_static", self.add_static, latched)
        self.moving = Intake(node, TFMessage, "/tf", 2000, self.add)

    def close(self) -> None:
        self.node.destroy_subscription(self.fixed)
        self.moving.close()

    def add_static(self, message: Any) -> None:
        for transform in message.transforms:
            self.buffer.set_transform_static(transform, "tf_static")
        self.came([])

    def add(self, message: Any) -> None:
        stamps = [stamp_of(transform) for transform in message.transforms]
        for transform, stamp in zip(message.transforms, stamps, strict=True):
            if stamp < self.newest.get(transform.child_frame_id, 0) - JUMP:
                self.buffer.clear()  # tf2 would refuse everything until the clock caught up
                self.newest.clear()
            self.newest[transform.child_frame_id] = stamp
            self.buffer.set_transform(transform, "tf")
        self.came(stamps)

    def lookup(self, target: str, source: str, stamp: int | None) -> tuple[int, Array]:
        try:
            found = self.buffer.lookup_transform_core(
                target.lstrip("/"), source.lstrip("/"), Time(nanoseconds=max(stamp or 0, 0))
            )
        except self.refusal as error:
            raise PoseError(f"no transform from {source} to {target}: {error}") from error
        return stamp_of(found), from_pose(
            pose_of(found.transform.translation, found.transform.rotation)
        )

    def wait_for(self, target: str, source: str, stamp: int) -> Array:
        """Not for the executor's thread, which has to take the transforms that this waits for."""
        deadline = time.monotonic() + TF_WAIT / SECOND
        while True:
            try:
                return self.lookup(target, source, stamp)[1]
            except PoseError:
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.005)
