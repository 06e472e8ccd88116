"""These need a colcon workspace with this package built and sourced."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import shapes
from nodes import PATIENCE, Rig, cloud, controller, fresh_namespace, needs, started

# isort: split
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from sensor_msgs.msg import PointCloud2

from forge_perception.cloud.timeline import stamp_of
from forge_perception.ros.demo import table_of, values_of
from forge_perception.sim.cell import DIE_POSE

INSTALLED = any(
    Path(prefix, "lib/forge_perception").is_dir()
    for prefix in os.environ.get("AMENT_PREFIX_PATH", "").split(":")
)
pytestmark = [
    needs("launch_ros", "tf2_ros", "sensor_msgs_py"),
    pytest.mark.skipif(
        not (INSTALLED and shutil.which("ros2")),
        reason="needs the ros2 CLI and a sourced colcon build of this package",
    ),
]
LAUNCH = ["ros2", "launch", "forge_perception", "forging.launch.py"]


@contextmanager
def launched(log, *arguments, deaths=0):
    """Ends it as a terminal's Ctrl-C does: with a signal to the whole group."""
    with log.open("w") as output:
        process = subprocess.Popen(
            [*LAUNCH, *arguments],
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),  # `&` ignores it
        )
    try:
        yield process
    finally:
        os.killpg(process.pid, signal.SIGINT)
        try:
            code = process.wait(30)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert code == 0
    troubles = re.findall("(?m)^.*(?:Traceback|ERROR|process has died).*", log.read_text())
    assert ["exit code -9" in line for line in troubles] == [True] * deaths, log.read_text()
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_the_simulated_cell_serves_a_subscriber_tf_and_the_example(tmp_path, cell):
    from rclpy.time import Time
    from tf2_ros import Buffer, TransformListener

    example = [sys.executable, str(Path(__file__).parents[2] / "examples/controller.py")]
    printed = tmp_path / "example.log"
    with (
        controller() as node,
        printed.open("w") as output,
        started(example, stdout=output),
        launched(tmp_path / "log", "sim:=true"),
    ):
        frames = Buffer()
        TransformListener(frames, node)
        states, verdicts = (
            node.listen(DiagnosticArray, t)
            for t in ("forging_segmenter/state", "hole_inspector/verdict")
        )
        clouds, tables = (
            node.listen(PointCloud2, t)
            for t in ("forging_segmenter/labeled", "hole_inspector/hole_table")
        )
        truths, steps, found = node.listen(DiagnosticArray, "sim_cell/truth"), {}, {}

        def has_everything():
            """A late subscriber misses frames and a busy node skips them, so stamps pair them."""
            numbers = {stamp_of(each): int(values_of(each)["frame"]) % 5 for each in truths}
            for each in states:
                step, stamp = numbers.get(stamp_of(each)), Time.from_msg(each.header.stamp)
                if step == 2 and not found and frames.can_transform("base", "die/finish", stamp):
                    for name in ("die", "die/finish"):
                        found[name] = frames.lookup_transform("base", name, stamp).transform
                    steps[step] = each
                elif step not in (2, None):
                    steps[step] = each
            lines = ("hole of", "seated, so strike", "finish: seated (forging) at")
            shown = all(line in printed.read_text() for line in lines)
            return tables and verdicts and len(clouds) > 4 and len(steps) == 5 and shown

        assert node.wait(has_everything, PATIENCE), printed.read_text()
    die, part = (each.translation for each in found.values())
    for number, message in steps.items():
        truth = cell.frame(number)
        assert [each.message for each in message.status] == [
            truth.state,
            *(each.state for each in truth.stations.values()),
        ]
    assert {0, 1, 2} <= set(np.concatenate([table_of(each)["label"] for each in clouds]))
    assert die.z == pytest.approx(DIE_POSE[2, 3], abs=0.001)
    true = DIE_POSE @ cell.frame(2).stations["finish"].pose
    np.testing.assert_allclose([part.x, part.y, part.z], true[:3, 3], atol=0.012)
    given = {pair.key: pair.value for pair in steps[2].status[2].values}
    assert np.linalg.norm([float(given[k]) for k in "xyz"]) == pytest.approx(
        np.linalg.norm([part.x - die.x, part.y - die.y, part.z - die.z]), abs=1e-5
    )
    assert (verdicts[0].status[0].message, tables[0].width) == ("pass", len(cell.holes))
    places = np.array(re.findall(r"at (\S+) (\S+) (\S+) in base", printed.read_text()), float)
    assert max(np.linalg.norm(places - hole.center, axis=1).min() for hole in cell.holes) < 5e-5


def test_two_cells_with_their_own_namespaces_topics_and_parameters(tmp_path):
    first, second = fresh_namespace(), fresh_namespace()
    (tmp_path / "p.yaml").write_text("/**/forging_segmenter:\n  ros__parameters: {unit: mm}\n")
    common = ["sim:=true", "inspector:=false"]
    with (
        controller() as node,
        launched(tmp_path / "a", *common, f"namespace:={first}"),
        launched(
            tmp_path / "b",
            *common,
            f"namespace:={second}",
            "cloud_topic:=eye",
            f"params_file:={tmp_path / 'p.yaml'}",
        ),
    ):
        states = [
            node.listen(DiagnosticArray, f"{name}/forging_segmenter/state")
            for name in (first, second)
        ]
        assert node.wait(lambda: all(len(each) > 2 for each in states), PATIENCE)
        assert (
            node.count_publishers(f"{second}/eye")
            == node.count_publishers(f"{first}/mechmind/point_cloud")
            == 1
        )
        assert ("hole_inspector", first) not in node.get_node_names_and_namespaces()
    assert ["unknown" in {each.status[0].message for each in own} for own in states] == [
        False,
        True,
    ]


def test_by_default_the_nodes_wait_on_the_real_drivers_topics(tmp_path):
    topics = ("/mechmind/point_cloud", "/gocator/profile_raw_mm")
    with controller() as node, launched(tmp_path / "log"):
        assert node.wait(lambda: all(map(node.count_subscribers, topics)), PATIENCE)


def test_the_later_file_wins_and_a_killed_node_comes_back_as_it_was(tmp_path):
    namespace, log = fresh_namespace(), tmp_path / "log"
    files = tmp_path / "a.yaml", tmp_path / "b.yaml"
    files[0].write_text(f"{namespace}/hole_inspector:\n  ros__parameters: {{serial: a, unit: m}}")
    files[1].write_text("/**/hole_inspector:\n  ros__parameters: {serial: 0042, edge_sigma: 2e-6}")
    (tmp_path / "n.csv").write_text(shapes.nominals_text())
    arguments = [f"namespace:={namespace}", "segmenter:=false", "profile_topic:=surfaces"]
    arguments.append(f"params_file:={files[0]},{files[1]}")
    with controller(namespace) as node, launched(log, *arguments, deaths=1) as launch:
        rig = Rig(node, "hole_inspector", lambda: launch)
        rig.answers = rig.listen(DiagnosticArray, "verdict")
        rig.input = rig.publisher(PointCloud2, "surfaces")
        assert rig.set("nominals", str(tmp_path / "n.csv")).successful
        answers = [rig.ask(cloud(shapes.plate()))]
        assert rig.call("start_scan").success
        (pid,) = re.findall(
            r"hole_inspector-\d+\]: process started with pid \[(\d+)", log.read_text()
        )
        os.kill(int(pid), signal.SIGKILL)
        health = rig.diagnosed("died and was restarted")
        rig.reconnect()
        assert (health["restarts"], health["level"]) == ("1", DiagnosticStatus.WARN)
        assert "call start_scan first" in rig.call("finish_scan").message
        answers.append(rig.ask(cloud(shapes.plate())))
    assert [(each["verdict"], each["serial"]) for each in answers] == [("pass", "0042")] * 2
    assert int(answers[1]["cycle"]) > int(answers[0]["cycle"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "p.yaml: no such file"),
        ("/**/hole_inspector:\n  ros__parameters: {nominal: n.csv}", "the nearest is nominals"),
    ],
)
def test_a_missing_or_misspelt_parameters_file_stops_the_launch(tmp_path, text, cause):
    if text:
        (tmp_path / "p.yaml").write_text(text)
    result = subprocess.run(
        [*LAUNCH, "segmenter:=false", f"params_file:={tmp_path / 'p.yaml'}"],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert result.returncode != 0
    assert (result.stdout + result.stderr).count(cause) == 1
