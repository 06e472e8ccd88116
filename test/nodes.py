"""Our nodes as processes, and a real rclpy node that plays drivers and controller to them."""

import os
import time
from array import array
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from itertools import count

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="there is no ROS 2 on this machine")

from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import PointCloud2, PointField
from std_srvs.srv import Trigger

from forge_perception.cloud.timeline import stamp_of
from forge_perception.ros.controller import controller, started
from forge_perception.ros.demo import values_of
from forge_perception.ros.messages import header_at
from forge_perception.ros.running import command

PATIENCE = 90.0
NUMBERS = count()


def needs(*modules):
    absent = [module for module in modules if not find_spec(module)]
    return pytest.mark.skipif(
        bool(absent), reason=f"needs {' and '.join(absent)}, from a ROS 2 install"
    )


def fresh_namespace():
    return f"/test_{os.getpid()}_{next(NUMBERS)}"


def cloud(points, frame="camera", stamp=None):
    points = np.asarray(points, "<f4")
    height, width = points.shape[:2] if points.ndim == 3 else (1, len(points))
    message = PointCloud2(
        header=header_at(stamp or time.time_ns(), frame),
        height=height,
        width=width,
        point_step=12,
        row_step=12 * width,
    )
    message.fields = [
        PointField(name=axis, offset=4 * k, datatype=7, count=1) for k, axis in enumerate("xyz")
    ]
    message.data = array("B", points.tobytes())
    return message


class Rig:
    def __init__(self, node, name, start):
        self.node, self.name, self.start, self.process = node, name, start, start()
        self.clients = {}
        self.health = node.listen(DiagnosticArray, "/diagnostics")
        self.topic = "state" if name == "forging_segmenter" else "verdict"
        self.input = None

    def until(self, done):
        assert self.node.wait(lambda: done() or self.process.poll() is not None, PATIENCE), (
            self.diagnosis()
        )
        assert self.process.poll() is None

    def pause(self, seconds):
        self.node.wait(lambda: False, seconds)

    def listen(self, kind, topic):
        received = self.node.listen(kind, f"{self.name}/{topic}")
        self.until(lambda: self.node.count_publishers(f"{self.name}/{topic}"))
        self.pause(0.15)
        return received

    def publisher(self, kind, topic, qos=100):
        publisher = self.node.create_publisher(kind, topic, qos)
        self.until(publisher.get_subscription_count)
        self.pause(0.3)
        return publisher

    def connect(self, depth=100):
        self.answers = self.listen(DiagnosticArray, self.topic)
        self.input = self.publisher(PointCloud2, f"{self.name}/input", depth)
        return self

    def at_stamp(self, received, message):
        self.until(lambda: any(stamp_of(each) == stamp_of(message) for each in received))
        return next(each for each in received if stamp_of(each) == stamp_of(message))

    def ask(self, message):
        self.input.publish(message)
        return values_of(self.at_stamp(self.answers, message))

    def call_async(self, service, kind=Trigger, **request):
        if service not in self.clients:
            self.clients[service] = self.node.create_client(kind, f"{self.name}/{service}")
        client = self.clients[service]
        self.until(client.service_is_ready)
        return client.call_async(kind.Request(**request))

    def call(self, service, kind=Trigger, **request):
        reply = self.call_async(service, kind, **request)
        self.until(reply.done)
        return reply.result()

    def set(self, name, value):
        parameter = Parameter(name, value=value).to_parameter_msg()
        return self.call("set_parameters", SetParameters, parameters=[parameter]).results[0]

    def kill_and_restart(self):
        started = self.diagnosed("")["started"]
        self.process.kill()
        self.process.wait()
        self.process = self.start()
        self.until(lambda: self.diagnosis().get("started", started) != started)
        self.reconnect()

    def reconnect(self):
        """DDS takes many seconds to forget a dead process, so wait for word from the new one."""
        self.health.clear()
        self.until(lambda: "no publisher" not in (self.diagnosis()["message"] or "no publisher"))
        self.pause(0.5)

    def diagnosis(self):
        name = f"{self.node.get_namespace()}/{self.name}"
        own = [each for each in self.health if each.status[0].name == name]
        return (
            values_of(own[-1])
            | {"message": own[-1].status[0].message, "level": own[-1].status[0].level}
            if own
            else {"message": ""}
        )

    def diagnosed(self, text):
        self.health.clear()
        self.until(lambda: "level" in self.diagnosis() and text in self.diagnosis()["message"])
        return self.diagnosis()


@contextmanager
def running(name, *arguments, environment=None, **parameters):
    namespace = fresh_namespace()
    with ExitStack() as stack:
        node = stack.enter_context(controller(namespace))
        words = command(name, parameters, {"__ns": namespace}, *map(str, arguments))
        environment = os.environ | (environment or {})
        yield (rig := Rig(node, name, lambda: stack.enter_context(started(words, env=environment))))
    assert rig.process.returncode == 0
