import re
import signal
import sys
from functools import partial
from pathlib import Path

import pytest
import shapes
from nodes import cloud, running

# isort: split
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState

from forge_perception.ros.controller import started

PROFILE = Path(__file__).parents[2] / "config/large_clouds.xml"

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


def megabytes_held(rig):
    status = Path(f"/proc/{rig.process.pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) / 1024


@pytest.mark.parametrize("name", ["forging_segmenter", "hole_inspector"])
def test_configuring_again_takes_no_more_memory(name):
    steps = ("DEACTIVATE", "CLEANUP", "CONFIGURE", "ACTIVATE")
    with running(name) as rig:
        sizes = []
        for _ in range(8):
            for step in steps:
                transition = Transition(id=getattr(Transition, f"TRANSITION_{step}"))
                assert rig.call("change_state", ChangeState, transition=transition).success
                sizes += [megabytes_held(rig)] * (step == "CLEANUP")
    assert min(sizes[-2:]) - max(sizes[1:3]) < 4, sizes


@pytest.mark.parametrize("environment", [{}, {"FASTRTPS_DEFAULT_PROFILES_FILE": str(PROFILE)}])
def test_clouds_that_waited_for_a_frozen_viewer_are_given_back(environment):
    plate = shapes.plate(pitch=(0.00025, 0.000015))
    megabytes = len(plate) * 16 / 2**20  # of each labelled cloud
    with running("hole_inspector", environment=environment) as rig:
        held = partial(megabytes_held, rig)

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
