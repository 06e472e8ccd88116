"""The `sim_cell` node: the simulated cell, on the real drivers' topics and in their layouts."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger

from forge_perception.arrays import Array
from forge_perception.cloud.timeline import SECOND
from forge_perception.params.file import Section
from forge_perception.ros import messages, transforms
from forge_perception.ros.messages import header_at
from forge_perception.ros.parameters import Parameters
from forge_perception.sim.cell import CYCLE, DIE_POSE, HAND_EYE, REST, SimulatedCell
from forge_perception.sim.settings import CellSettings

CAMERA_FRAME, PROFILER_FRAME = "mechmind_camera/point_cloud", "gocator_sensor"
XYZ = np.dtype([(axis, "<f4") for axis in "xyz"])
PROFILE = np.dtype([*XYZ.descr, ("intensity", "u1"), ("index", "<u4")])  # 17 bytes


def profile_message(line: Array) -> Any:
    """In millimetres and without its invalid points, so its width varies and may be 0."""
    valid = np.flatnonzero(np.isfinite(line[:, 2]))
    table = np.rec.fromarrays(
        [*line[valid].T * 1e3, np.full(len(valid), 128), valid], dtype=PROFILE
    )
    return messages.table_message(header_at(0, PROFILER_FRAME), table)


class Arm:
    """Plays one scan's profiles and poses in real time."""

    def __init__(self, node: Node, cell: SimulatedCell) -> None:
        self.node, settings, motion = node, cell.settings, cell.motion
        self.profiles = node.create_publisher(PointCloud2, "gocator/profile_raw_mm", 10)
        self.poses = node.create_publisher(PoseStamped, "tcp_pose_broadcaster/pose", 10)
        self.stopped = threading.Event()
        events: list[tuple[float, float, Any, Callable[[Any], None]]] = [
            (time, time, profile_message(line), self.profiles.publish)
            for time, line in motion.profiles()
        ]
        moving = transforms.broadcaster(node, static=False) if settings.tf else None
        for time in np.arange(
            0, motion.duration + 1 / settings.pose_rate, 1 / settings.pose_rate
        ).tolist():
            tool = motion.sensor_pose(time) @ np.linalg.inv(HAND_EYE)
            pose = PoseStamped(header=header_at(0, "base"), pose=messages.pose_message(tool))
            events.append((time + settings.pose_delay, time, pose, self.poses.publish))
            if moving:
                transform = messages.transform_message(header_at(0, "base"), "tool0", tool)
                events.append((time + settings.pose_delay, time, transform, moving.sendTransform))
        self.events = sorted(events, key=lambda event: event[0])

    def play(self) -> None:
        start = self.node.get_clock().now().nanoseconds
        for due, time, message, send in self.events:
            early = due - (self.node.get_clock().now().nanoseconds - start) / SECOND
            if self.stopped.wait(early) if early > 0 else self.stopped.is_set():
                return
            message.header.stamp.sec, message.header.stamp.nanosec = divmod(
                start + round(time * SECOND), SECOND
            )
            send(message)

    def repeat(self) -> None:
        """Scans whenever someone listens, so that the first scan is a whole one."""
        while not self.stopped.wait(0.1):
            if self.profiles.get_subscription_count() and not self.stopped.wait(0.5):
                self.play()
                self.stopped.wait(REST)


class SimCell(Node):
    def __init__(self, files: Sequence[list[Section]] = ()) -> None:
        super().__init__("sim_cell")
        settings = Parameters(self, "sim_cell", files)[CellSettings]
        self.cell = SimulatedCell(settings)
        self.numbers = count()
        self.clouds = [
            messages.table_message(
                header_at(0, CAMERA_FRAME), frame.cloud.view(XYZ), len(frame.cloud)
            )
            for frame in map(self.cell.frame, range(len(CYCLE)))
        ]
        self.camera = self.create_publisher(PointCloud2, "mechmind/point_cloud", 1)
        self.truth = self.create_publisher(DiagnosticArray, "~/truth", 10)
        self.create_service(Trigger, "capture_point_cloud", self.capture_on_request)
        if settings.frame_rate:
            self.create_timer(1 / settings.frame_rate, self.capture)
        if settings.tf:
            self.fixed = transforms.broadcaster(self, static=True)
            at = partial(header_at, self.get_clock().now().nanoseconds)
            camera = messages.transform_message(
                at("base"), CAMERA_FRAME, DIE_POSE @ self.cell.press.camera.pose
            )
            self.fixed.sendTransform(
                [camera, messages.transform_message(at("tool0"), PROFILER_FRAME, HAND_EYE)]
            )
        self.arm = Arm(self, self.cell) if settings.profile_rate else None
        if self.arm:
            self.thread = threading.Thread(target=self.arm.repeat, daemon=True)
            self.thread.start()

    def capture(self) -> None:
        if not self.camera.get_subscription_count():
            return  # so that the first frame anyone gets is the empty die
        number = next(self.numbers)
        cloud = self.clouds[number % len(CYCLE)]
        cloud.header.stamp = self.get_clock().now().to_msg()
        state = self.cell.frame(number).state
        self.truth.publish(
            messages.status_message(cloud.header, "sim_cell", messages.OK, state, {"frame": number})
        )
        self.camera.publish(cloud)

    def capture_on_request(self, _: Any, response: Any) -> Any:
        self.capture()
        response.success = True
        return response

    def destroy_node(self) -> None:
        if self.arm:
            self.arm.stopped.set()
            self.thread.join()
        super().destroy_node()
