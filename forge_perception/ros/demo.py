"""The three nodes as processes, and what a controller receives from them."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import PointCloud2

from forge_perception.arrays import Array
from forge_perception.cloud.timeline import stamp_of
from forge_perception.errors import ForgeError
from forge_perception.ros.controller import controller, started
from forge_perception.ros.running import command

TIMEOUT = 120.0
Answer = tuple[str, str, Array]  # state or verdict, reason, and the labels or the hole table


def values_of(message: Any) -> dict[str, str]:
    return {pair.key: pair.value for pair in message.status[0].values}


def table_of(cloud: Any) -> Array:
    """One of our own clouds, whose fields all have four bytes."""
    return np.frombuffer(
        cloud.data, [(f.name, "<f4" if f.datatype == f.FLOAT32 else "<u4") for f in cloud.fields]
    )


def run_cell(params: Path, frames: int, log: Path) -> tuple[dict[int, Answer], Answer]:
    """The answers to that many frames, by their place in the camera's cycle, and to one scan."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    namespace = f"/demo_{os.getpid()}"  # apart from any real cell on this host
    shared = ["-r", f"__ns:={namespace}", "--params-file", str(params)]
    commands = [
        command(
            "forging_segmenter",
            {"capture_service": "capture_point_cloud", "capture_rate": 2.0},
            {"~/input": "mechmind/point_cloud"},
            *shared,
        ),
        command(
            "hole_inspector",
            {"unit": "mm", "pose_source": "topic"},
            {"~/input": "gocator/profile_raw_mm", "~/pose": "tcp_pose_broadcaster/pose"},
            *shared,
        ),
        command("sim_cell", {"frame_rate": 0.0}, {}, *shared),
    ]
    with ExitStack() as stack:
        node, output = (
            stack.enter_context(controller(namespace)),
            stack.enter_context(log.open("wb")),
        )
        truths, states, verdicts = (
            node.listen(DiagnosticArray, t)
            for t in ("sim_cell/truth", "forging_segmenter/state", "hole_inspector/verdict")
        )
        clouds, tables = (
            node.listen(PointCloud2, t)
            for t in ("forging_segmenter/labeled", "hole_inspector/hole_table")
        )
        processes = [
            stack.enter_context(started(each, stdout=output, stderr=output)) for each in commands
        ]

        def joined(answers: list[Any], results: list[Any]) -> dict[int, Answer]:
            by_stamp = {stamp_of(each): each for each in results}
            return {
                stamp_of(each): (
                    each.status[0].message,
                    values_of(each)["reason"],
                    table_of(by_stamp[stamp_of(each)]),
                )
                for each in answers
                if stamp_of(each) in by_stamp
            }

        def seen() -> dict[int, Answer]:
            answers = joined(states, clouds)
            return {
                int(values_of(each)["frame"]) % frames: answers[stamp_of(each)]
                for each in truths
                if stamp_of(each) in answers
            }

        def complete() -> bool:
            return len(seen()) == frames and bool(joined(verdicts, tables))

        node.wait(lambda: complete() or any(each.poll() is not None for each in processes), TIMEOUT)
        if not complete():
            raise ForgeError(
                f"the nodes gave {len(seen())} of {frames} frames and {len(tables)} "
                f"scans; see {log}"
            )
        return seen(), next(iter(joined(verdicts, tables).values()))
