"""These need a colcon workspace with this package built and sourced."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from nodes import PATIENCE, controller, fresh_namespace, needs, started

# isort: split
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import PointCloud2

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
def launched(log, *arguments):
    """Ends it as a terminal's Ctrl-C does: with a signal to the whole group."""
    with log.open("w") as output:
        process = subprocess.Popen(
            [*LAUNCH, *arguments], stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGINT)
        code = process.wait(30)
    assert code == 0
    assert not re.search("Traceback|ERROR|process has died", log.read_text()), log.read_text()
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
        assert node.wait(
            lambda: tables and verdicts and len(states) > 6 and "hole of" in printed.read_text(),
            PATIENCE,
        )
        # A subscriber that matches late misses the first cycles, so each is known by its number.
        steps = {(int(values_of(each)["cycle"]) - 1) % 5: each for each in states}
        stamp = Time.from_msg(steps[2].header.stamp)
        die, part = (
            frames.lookup_transform("base", name, stamp).transform.translation
            for name in ("die", "die/finish")
        )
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
    assert "seated, so strike" in printed.read_text()
    assert "finish: seated (forging) at" in printed.read_text()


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


def test_a_missing_parameters_file_stops_the_launch():
    result = subprocess.run(
        [*LAUNCH, "params_file:=absent.yaml"],
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert result.returncode != 0
    assert "absent.yaml: no such file" in result.stdout + result.stderr
