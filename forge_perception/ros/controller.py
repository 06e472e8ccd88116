"""The other side of the topics: a node that listens and calls, for the demo and for `calibrate`."""

import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2

from forge_perception.cycles.captures import Frame
from forge_perception.cycles.settings import CaptureSettings
from forge_perception.errors import CloudError
from forge_perception.ros.camera import Camera
from forge_perception.ros.intake import Intake
from forge_perception.scratch import keep_ros_log_writable


class Controller(Node):
    def __init__(self, context: Any, namespace: str) -> None:
        super().__init__("forge_perception_controller", context=context, namespace=namespace)
        self.spinner = SingleThreadedExecutor(context=context)
        self.spinner.add_node(self)

    def listen(self, kind: Any, topic: str) -> list[Any]:
        """The list that the topic's messages will be appended to."""
        received: list[Any] = []
        self.create_subscription(kind, topic, received.append, 100)
        return received

    def wait(self, done: Callable[[], Any], timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while not done():
            if time.monotonic() > deadline:
                return False
            self.spinner.spin_once(min(timeout, 0.02))
        return True


@contextmanager
def controller(namespace: str = "") -> Iterator[Controller]:
    context = rclpy.Context()
    keep_ros_log_writable()
    rclpy.init(args=[], context=context, signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = Controller(context, namespace)
    try:
        yield node
    finally:
        node.destroy_node()
        context.shutdown()


@contextmanager
def started(command: list[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """A process that is gone when the block ends."""
    process = subprocess.Popen(command, **options)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(20)
        finally:
            process.kill()


def one_cloud(topic: str, capture_service: str, timeout: float = 20.0) -> Any:
    """The next cloud on a live topic, asking the driver for one if it has that service."""
    with controller() as node:
        frames: list[Frame] = []
        settings = CaptureSettings(capture_service, capture_rate=0.3)
        camera = Camera(node, lambda: settings, frames.append)
        intake = Intake(node, PointCloud2, topic, 1, camera.receive)
        node.create_timer(0.1, intake.follow)
        node.create_timer(0.5, lambda: camera.tick(intake.publishers))
        if not node.wait(lambda: frames, timeout):
            raise CloudError(camera.captures.trouble or intake.silence(0))
        if frames[0].failure:
            raise CloudError(frames[0].failure)
        return frames[0].data
