"""Through topics, each node a process of its own. Times are a subscriber's, transport included."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter, time_ns
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger

from benchmarks.library import labelled_frames, miou
from benchmarks.timing import Timing, memory, report, timed
from forge_perception import HoleInspector
from forge_perception.cli.learn import write_cell
from forge_perception.cloud.timeline import stamp_of
from forge_perception.cloud.transforms import to_pose
from forge_perception.evaluation.hole_scores import Tally
from forge_perception.holes.measure.circle import Circle
from forge_perception.ros import messages, transforms
from forge_perception.ros.controller import Controller, controller, started
from forge_perception.ros.demo import table_of, values_of
from forge_perception.ros.running import command
from forge_perception.ros.sim_cell import PROFILER_FRAME, XYZ, Arm
from forge_perception.sim.cell import HAND_EYE, SimulatedCell
from forge_perception.sim.mech_eye import FULL_FRAME
from forge_perception.sim.settings import CellSettings

NAMESPACE = f"/benchmark_{os.getpid()}"
QUIET = {"stderr": subprocess.DEVNULL}
GOCATOR = {"~/input": "gocator/profile_raw_mm", "~/pose": "tcp_pose_broadcaster/pose"}
SOAK = 20 * 60  # s


def node_command(
    name: str, remappings: dict[str, str] | None = None, *more: str, **parameters: object
) -> list[str]:
    return command(name, parameters, {"__ns": NAMESPACE} | (remappings or {}), *more)


class Echo:
    """Sends clouds to a node, and times their way back."""

    def __init__(self, node: Controller, name: str, pid: int) -> None:
        self.node, self.pid = node, pid
        start = perf_counter()
        self.received = node.listen(PointCloud2, f"{name}/labeled")
        self.input = node.create_publisher(PointCloud2, f"{name}/input", 1)
        assert node.wait(self.input.get_subscription_count, 60)
        self.ready = perf_counter() - start
        node.wait(lambda: False, 0.5)

    def time(self, clouds: Any, period: float = 0.0) -> Timing:
        seconds, labels = [], []
        for cloud in clouds:
            message = messages.table_message(messages.header_at(time_ns(), "die"), cloud.view(XYZ))
            start = perf_counter()
            self.input.publish(message)
            if self.node.wait(lambda: self.received, 10):
                seconds.append(perf_counter() - start)
                table = table_of(self.received.pop())
                labels.append(
                    table["label"].astype(np.uint8) if "label" in table.dtype.names else None
                )
            self.node.wait(lambda: False, max(period - (perf_counter() - start), 0))
        return Timing(seconds, memory(self.pid), labels)


@contextmanager
def echo(node: Controller, name: str, words: list[str]) -> Iterator[Echo]:
    with started(words, **QUIET) as process:
        yield (own := Echo(node, name, process.pid))
        node.destroy_publisher(own.input)
        node.destroy_subscription(list(node.subscriptions)[-1])


def frames(seed: int) -> None:
    (small, small_truths), (full, full_truths) = (
        labelled_frames(seed, 10_000, 300),
        labelled_frames(seed, FULL_FRAME, 5),
    )
    bare = [
        sys.executable,
        "-c",
        "from benchmarks.peers import republish; republish()",
        "--ros-args",
        "-r",
        f"__ns:={NAMESPACE}",
    ]
    with controller(NAMESPACE) as node:
        with echo(node, "forging_segmenter", node_command("forging_segmenter")) as segmenter:
            report(
                "forging_segmenter, from its start to active",
                Timing([segmenter.ready], memory(segmenter.pid)),
            )
            timing = segmenter.time(small, 0.03)
            first = f"the first took {timing.seconds[0] * 1e3:.1f} ms"
            report(
                "10,000 points, there and back",
                timing,
                f"{miou(small_truths, timing.results)}; {first}",
            )
            timing = segmenter.time(full * 4, 1.0)
            report(
                "20 full frames at 1 Hz, there and back",
                timing,
                miou(full_truths * 4, timing.results),
            )
        with echo(node, "republisher", bare) as republisher:
            report("  peer: a bare republisher, 10,000 points", republisher.time(small, 0.01))
            report("  peer: a bare republisher, full frames", republisher.time(full * 2, 1.0))


def back_to_back(node: Controller, cell: SimulatedCell, source: str) -> None:
    """Five scans, each begun as soon as the one before has been asked to finish."""
    settings = {"unit": "mm", "pose_source": source, "hand_eye": to_pose(HAND_EYE).tolist()}
    with started(node_command("hole_inspector", GOCATOR, **settings), **QUIET) as process:
        arm, tables, verdicts = (
            Arm(node, cell),
            node.listen(PointCloud2, "hole_inspector/hole_table"),
            node.listen(DiagnosticArray, "hole_inspector/verdict"),
        )
        if source == "tf":
            fixed = transforms.broadcaster(node, static=True)
            fixed.sendTransform(
                messages.transform_message(messages.header_at(0, "tool0"), PROFILER_FRAME, HAND_EYE)
            )
        start, finish = (
            node.create_client(Trigger, f"hole_inspector/{name}_scan")
            for name in ("start", "finish")
        )
        assert node.wait(
            lambda: arm.profiles.get_subscription_count() and finish.service_is_ready(), 60
        )
        node.wait(lambda: False, 1.0)
        asked, answered = [], []
        for _ in range(5):
            assert node.wait(start.call_async(Trigger.Request()).done, 10)
            player = threading.Thread(target=arm.play)
            player.start()
            while player.is_alive():
                node.spinner.spin_once(0.02)
            asked.append(perf_counter())
            finish.call_async(Trigger.Request()).add_done_callback(
                lambda _: answered.append(perf_counter())
            )
            node.wait(lambda: False, 0.01)  # the two calls must arrive in this order
        assert node.wait(lambda: len(tables) == len(verdicts) == len(answered) == 5, 30)
        peak = memory(process.pid)
    tally = Tally()
    for table in map(table_of, tables):
        tally.add(
            cell.holes,
            [Circle(np.array(row[:3]), np.array(row[3:6]), row[6]) for row in table.tolist()],
        )
    placed = sum(
        int(values_of(each)["profiles"]) - int(values_of(each)["dropped"]) for each in verdicts
    )
    note = (
        f"{placed} of {5 * len(cell.motion.profiles())} profiles; "
        f"{len(tally.errors)} of {tally.holes} holes"
    )
    note += f", at worst {abs(np.array(tally.errors)).max() * 1e3:.3f} mm off"
    delays = np.subtract(answered, asked).tolist()
    report(f"finish_scan to holes, next scan running, by {source}", Timing(delays[:-1], peak), note)
    report("  and with none running", Timing(delays[-1:], peak))


def scans(seed: int) -> None:
    fast = {
        "seed": seed,
        "profile_rate": 1000,
        "sheet_length": 0.47,
        "passes": 1,
        "pose_delay": 0.05,
    }
    for source in ("topic", "tf")[: 1 + bool(find_spec("tf2_ros"))]:
        cell = SimulatedCell(CellSettings(**fast, tf=source == "tf"))
        with controller(NAMESPACE) as node:
            back_to_back(node, cell, source)
    points = cell.scan()
    report(
        f"  the same {len(points) / 1e6:.1f} M points in the API, one thread",
        timed(HoleInspector(threads=1).inspect, [points] * 3),
    )

    small, truths = labelled_frames(seed, 10_000, 400)
    with ExitStack() as stack:
        node = stack.enter_context(controller(NAMESPACE))
        stack.enter_context(started(node_command("hole_inspector"), **QUIET))
        verdicts, surfaces = (
            node.listen(DiagnosticArray, "hole_inspector/verdict"),
            node.create_publisher(PointCloud2, "hole_inspector/input", 1),
        )
        segmenter = stack.enter_context(
            echo(node, "forging_segmenter", node_command("forging_segmenter"))
        )
        assert node.wait(surfaces.get_subscription_count, 60)
        surface = messages.table_message(
            messages.header_at(0, "base"), points[::5].copy().view(XYZ)
        )

        def busy() -> Iterator[Any]:
            sent = 0
            for cloud in small:
                if sent <= len(verdicts):
                    surface.header = messages.header_at(time_ns(), "base")
                    surfaces.publish(surface)
                    sent += 1
                yield cloud

        timing = segmenter.time(busy(), 0.03)
        report(
            "10,000 points while scans are inspected",
            timing,
            f"{miou(truths, timing.results)}; {len(verdicts)} scans meanwhile",
        )


def soak(seed: int) -> None:
    """Both nodes on `sim_cell`, with every cloud subscribed and results written to disk."""
    with ExitStack() as stack:
        folder, node = (
            Path(stack.enter_context(tempfile.TemporaryDirectory())),
            stack.enter_context(controller(NAMESPACE)),
        )
        params = "--params-file", str(write_cell(SimulatedCell(CellSettings(seed=seed)), folder))
        commands = {
            "forging_segmenter": node_command(
                "forging_segmenter", {"~/input": "mechmind/point_cloud"}, *params
            ),
            "hole_inspector": node_command(
                "hole_inspector",
                GOCATOR,
                *params,
                unit="mm",
                pose_source="topic",
                output_dir=folder,
            ),
            "sim_cell": node_command("sim_cell", seed=seed, points=300_000),
        }
        pids = {
            name: stack.enter_context(started(words, **QUIET)).pid
            for name, words in commands.items()
        }
        answers = [
            node.listen(DiagnosticArray, topic)
            for topic in ("forging_segmenter/state", "hole_inspector/verdict")
        ]
        for topic in (
            "forging_segmenter/labeled",
            "forging_segmenter/colored",
            "hole_inspector/labeled",
            "hole_inspector/hole_table",
        ):
            node.create_subscription(PointCloud2, topic, stamp_of, 1)
        sizes = []
        for _ in range(SOAK * 2):
            node.wait(lambda: False, 0.5)
            sizes.append([memory(pid, "RssAnon") for pid in pids.values()])
    # Memory swings with each scan, so the means of minutes 3 to 5 and of the last two are compared.
    early, late = np.mean(sizes[360:600], 0), np.mean(sizes[-240:], 0)
    for name, before, after, own in zip(commands, early, late, answers, strict=False):
        words = {
            word: [each.status[0].message for each in own].count(word)
            for word in {each.status[0].message for each in own}
        }
        print(f"  {name}: {before:.0f} to {after:.0f} MB, {after / before - 1:+.1%}; {words}")
