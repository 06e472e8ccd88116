"""A controller's side: reads the taught stations, and brings each hole into the UR's `base`.

    python3 examples/controller.py

It uses only standard messages, sensor_msgs_py and tf2_ros, and moves nothing.
"""

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.time import Time
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2
from sensor_msgs_py.point_cloud2 import read_points
from tf2_ros import Buffer, TransformException, TransformListener

FORGING = 1


class Controller(Node):
    def __init__(self) -> None:
        super().__init__("example_controller")
        self.frames = Buffer()
        self.listener = TransformListener(self.frames, self)
        self.create_subscription(DiagnosticArray, "forging_segmenter/state", self.on_state, 10)
        self.create_subscription(PointCloud2, "forging_segmenter/labeled", self.on_labels, 1)
        self.create_subscription(PointCloud2, "hole_inspector/hole_table", self.on_holes, 10)

    def on_state(self, message: DiagnosticArray) -> None:
        die, *stations = ({pair.key: pair.value for pair in s.values} for s in message.status)
        action = {"empty": "load a billet", "seated": "strike"}.get(die["state"], "hold")
        print(f"cycle {die['cycle']}: {die['state']}, so {action}", flush=True)
        for station in stations:
            text = f"  {station['station']}: {station['state']}"
            if "x" in station:  # it has a pose, in the message's frame
                place = " ".join(f"{float(station[axis]):.4f}" for axis in "xyz")
                text += f" ({station['stage']}) at {place} in {message.header.frame_id}"
            print(text, flush=True)

    def on_labels(self, message: PointCloud2) -> None:
        labels = read_points(message, ["label"])["label"]
        print(
            f"{np.count_nonzero(labels == FORGING)} of {labels.size} points are forging", flush=True
        )

    def on_holes(self, message: PointCloud2) -> None:
        try:
            stamp = Time.from_msg(message.header.stamp)
            pose = self.frames.lookup_transform("base", message.header.frame_id, stamp).transform
        except TransformException as error:
            print(f"the holes cannot be brought into base: {error}", flush=True)
            return
        rotation = Rotation.from_quat([getattr(pose.rotation, axis) for axis in "xyzw"])
        origin = [getattr(pose.translation, axis) for axis in "xyz"]
        for hole in read_points(message):
            x, y, z = rotation.apply([float(hole[axis]) for axis in "xyz"]) + origin
            print(
                f"hole of {hole['radius'] * 2e3:.3f} mm at {x:.5f} {y:.5f} {z:.5f} in base",
                flush=True,
            )


if __name__ == "__main__":
    rclpy.init()
    try:
        rclpy.spin(Controller())
    except (KeyboardInterrupt, ExternalShutdownException):
        rclpy.try_shutdown()
