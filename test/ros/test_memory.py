import re
import signal
import sys
from pathlib import Path

import shapes
from nodes import cloud, running

from forge_perception.ros.controller import started

VIEWER = """
import sys, rclpy, sensor_msgs.msg
rclpy.init()
node = rclpy.create_node("viewer")
node.create_subscription(sensor_msgs.msg.PointCloud2, sys.argv[1], len, 1, raw=True)
try:
    rclpy.spin(node)
except KeyboardInterrupt:
    pass
"""


def test_clouds_that_waited_for_a_frozen_viewer_are_given_back():
    plate = shapes.plate(pitch=(0.00025, 0.000015))
    megabytes = len(plate) * 16 / 2**20  # of each labelled cloud
    with running("hole_inspector") as rig:

        def held():
            status = Path(f"/proc/{rig.process.pid}/status").read_text()
            return int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) / 1024

        def inspect(times):
            for _ in range(times):
                assert rig.ask(cloud(plate))["holes"] == "4"

        rig.connect()
        topic = f"{rig.node.get_namespace()}/hole_inspector/labeled"
        with started([sys.executable, "-c", VIEWER, topic]) as viewer:
            rig.until(lambda: rig.node.count_subscribers(topic))
            inspect(2)
            rig.pause(1)
            before = held()
            viewer.send_signal(signal.SIGSTOP)
            inspect(6)
            assert held() > before + 2 * megabytes
            viewer.send_signal(signal.SIGCONT)
            rig.until(lambda: held() < before + megabytes)
