import os
import subprocess
import sys
from array import array
from pathlib import Path

import numpy as np
import pytest
import shapes
from nodes import cloud, needs, running, started
from presses import CAMERA, at, forging, frame, slug

# isort: split
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import PointCloud2, PointField
from visualization_msgs.msg import MarkerArray

from forge_perception.cloud.timeline import stamp_of
from forge_perception.ros.demo import table_of, values_of
from forge_perception.ros.running import command
from forge_perception.ros.typed import TYPES

EMPTY, SEATED = frame(), frame(at("left", forging()))


@pytest.fixture(scope="module")
def rig(die_file):
    with running(
        "forging_segmenter",
        die=die_file,
        stale_after=0.5,
        capture_service="take",
        capture_timeout=1.5,
    ) as rig:
        yield rig.connect()


def test_outputs_keep_the_inputs_stamp_frame_shape_and_order(rig, taught):
    labeled, hot, colored = (
        rig.listen(PointCloud2, name) for name in ("labeled", "forging", "colored")
    )
    poses, markers = rig.listen(PoseStamped, "workpiece_pose"), rig.listen(MarkerArray, "markers")
    points = SEATED.copy()
    points[5] = np.nan
    message = cloud(points.reshape(210, 280, 3))
    assert rig.ask(message)["state"] == "seated"
    result, expected = rig.at_stamp(labeled, message), taught.segment(points)
    assert (result.header, result.height, result.width) == (message.header, 210, 280)
    assert [(f.name, f.offset, f.datatype) for f in result.fields] == [
        ("x", 0, 7),
        ("y", 4, 7),
        ("z", 8, 7),
        ("label", 12, 6),
    ]
    np.testing.assert_array_equal(table_of(result)["z"], points[:, 2])
    assert np.mean(table_of(result)["label"] == expected.labels) > 0.999
    assert set(table_of(rig.at_stamp(hot, message))["label"]) == {1}
    assert len(set(table_of(rig.at_stamp(colored, message))["rgb"].view(np.uint32))) >= 2
    place = rig.at_stamp(poses, message).pose.position
    assert (CAMERA @ [place.x, place.y, place.z, 1])[0] == pytest.approx(-0.09, abs=0.004)
    rig.until(lambda: markers)
    assert {"workspace", "workpieces", "state", "stations"} <= {
        marker.ns for marker in markers[-1].markers
    }


@needs("forge_perception_msgs")
def test_the_typed_scene(rig):
    scenes, message = rig.listen(TYPES.Scene, "scene"), cloud(SEATED)
    cycle, scene = int(rig.ask(message)["cycle"]), rig.at_stamp(scenes, message)
    assert (scene.state, scene.cycle, len(scene.cavities)) == (TYPES.Scene.SEATED, cycle, 1)
    assert scene.workpieces[0].extent.x == pytest.approx(0.145, abs=0.015)
    stations = [(each.name, each.state, each.stage, each.has_pose) for each in scene.stations]
    assert stations == [("left", "seated", "part", True), ("right", "empty", "", False)]
    places = [each.pose.position.z for each in (scene.stations[0].workpiece, scene.workpieces[0])]
    assert (scene.clear, places[0]) == (True, pytest.approx(places[1]))


def test_the_state_has_a_status_for_each_station_with_its_pose(rig, taught):
    message = cloud(points := frame(at("left", forging(), z=0.02), at("right", slug())))
    assert rig.ask(message)["stations"] == "left,right"
    statuses = rig.at_stamp(rig.answers, message).status[1:]
    for status, (name, own) in zip(statuses, taught.segment(points).stations.items(), strict=True):
        values = {pair.key: pair.value for pair in status.values}
        assert (status.name.split("/")[-1], status.message) == (name, own.state)
        assert (values["stage"], int(values["code"])) == (own.stage, own.reason.code)
        np.testing.assert_allclose([float(values[k]) for k in "xyz"], own.pose[:3, 3], atol=1e-5)
    message = cloud(EMPTY[:0])
    assert rig.ask(message)["clear"] == "false"
    assert [each.message for each in rig.at_stamp(rig.answers, message).status] == ["unknown"] * 3


@needs("sensor_msgs_py")
def test_clouds_go_both_ways_through_sensor_msgs_py(rig):
    from sensor_msgs_py import point_cloud2

    labeled = rig.listen(PointCloud2, "labeled")
    message = point_cloud2.create_cloud_xyz32(cloud(EMPTY).header, EMPTY)
    assert rig.ask(message)["state"] == "empty"
    points = point_cloud2.read_points(rig.at_stamp(labeled, message), skip_nans=True)
    np.testing.assert_array_equal(points["x"], EMPTY[np.isfinite(EMPTY[:, 0]), 0])
    assert set(points["label"]) >= {0, 2}


def test_a_real_message_gets_one_label_per_point(rig, reference):
    labeled = rig.listen(PointCloud2, "labeled")
    message = deserialize_message(
        (reference / "ros/ros2_pointcloud2_cdr.bin").read_bytes(), PointCloud2
    )
    assert rig.ask(message)["state"] == "unknown"
    assert len(table_of(rig.at_stamp(labeled, message))) == 64_000


def test_each_bad_cloud_gets_its_cause_and_no_pose_and_the_next_is_served(rig):
    poses = rig.listen(PoseStamped, "workpiece_pose")
    unnamed, cut = cloud(SEATED), cloud(SEATED)
    unnamed.fields[2].name, cut.data = "w", cut.data[:-5]
    bad = {
        "empty": cloud(SEATED[:0]),
        "x, y and z": unnamed,
        "truncated": cut,
        "valid": cloud(SEATED * np.nan),
    }
    bad |= {
        "probably mm": cloud(SEATED * 1000),
        "run `forge-perception calibrate die`": cloud(SEATED * 1.05),
    }
    for cause, message in bad.items():
        answer = rig.ask(message)
        assert (answer["state"], cause in answer["reason"]) == ("unknown", True)
        assert rig.diagnosed(cause)["level"] == DiagnosticStatus.ERROR
    assert poses == []
    assert rig.ask(cloud(EMPTY))["state"] == "empty"


def malformed(rng, stamp):
    message = cloud(rng.normal(0, 0.1, (rng.integers(40), 3)), stamp=stamp)
    for _ in range(rng.integers(1, 4)):
        wild = int(rng.choice([0, 1, 3, 12, 255, 2**16, 2**32 - 1]))
        kind = rng.integers(5)
        if kind == 0:
            setattr(message, rng.choice(["height", "width", "point_step", "row_step"]), wild)
        elif kind == 1:
            message.fields[rng.integers(3)] = PointField(
                name=str(rng.choice(list("xyz\u00e9"))), offset=wild, datatype=wild % 11, count=wild
            )
        elif kind == 2:
            message.data = array(
                "B", rng.bytes(int(rng.choice([len(message.data), rng.integers(600)])))
            )
        elif kind == 3:
            message.is_bigendian = True
        else:
            message.header.stamp.sec = int(rng.choice([-5, 0, 2**31 - 1]))
    return message


@pytest.mark.parametrize("name", ["forging_segmenter", "hole_inspector"])
def test_ten_thousand_malformed_clouds_kill_no_node(name, die_file):
    rng = np.random.default_rng(0)
    with running(name, **({"die": die_file} if name == "forging_segmenter" else {})) as rig:
        rig.connect(depth=10_000)
        for number in range(1, 10_001):
            rig.input.publish(malformed(rng, 10**12 + number))
            if name == "forging_segmenter" and number % 8 == 0:  # its queue is short on purpose
                rig.until(
                    lambda last=number: rig.answers and rig.answers[-1].header.stamp.nanosec == last
                )
            elif number % 8 == 0:
                rig.pause(0.003)
        rig.until(lambda: rig.diagnosis().get("received") == "10000")
        rig.pause(3.5 * (name == "hole_inspector"))  # the scan that the fuzz began has to end
        answer = rig.ask(cloud(EMPTY if name == "forging_segmenter" else shapes.plate()))
        assert answer[rig.topic] in ("empty", "measured"), answer
        assert not [each for each in rig.answers if "internal error" in values_of(each)["reason"]]


def test_frames_that_outrun_the_node_are_counted_and_the_newest_is_served(rig):
    frames = [cloud(np.tile(EMPTY, (4, 1))) for _ in range(8)]
    before = rig.diagnosed("idle")
    for each in frames[:-1]:
        rig.input.publish(each)
    rig.ask(frames[-1])
    after = rig.diagnosed("idle")
    served, skipped = (int(after[key]) - int(before[key]) for key in ("cycles", "skipped"))
    assert served + skipped == 8


def test_parameters_are_validated_and_the_model_is_read_only(rig):
    assert "from 0.0005 to 0.1" in rig.set("seat_offset", 5.0).reason
    assert "read-only" in rig.set("model", "other").reason
    shifted = frame(at("right", slug(), x=0.014))
    assert rig.ask(cloud(shifted))["state"] == "misplaced"
    assert rig.set("seat_offset", 0.02).successful
    assert rig.ask(cloud(shifted))["state"] == "seated"
    assert rig.set("seat_offset", 0.006).successful


def test_silences_are_named_and_a_restarted_best_effort_driver_is_followed(die_file):
    with running("forging_segmenter", die=die_file, stale_after=0.5, unit="mm") as rig:
        assert rig.diagnosed("no publisher")["device"] in ("cpu", "cuda")
        rig.connect().diagnosed("nothing has arrived")
        assert rig.ask(cloud(EMPTY * 1000))["state"] == "empty"
        assert float(rig.diagnosed("the sensor has stopped")["network_ms"]) > 0
        rig.node.destroy_publisher(rig.input)
        rig.diagnosed("no publisher")
        rig.input = rig.publisher(PointCloud2, "forging_segmenter/input", qos_profile_sensor_data)
        assert rig.ask(cloud(SEATED[::5] * 1000))["state"] == "seated"  # small, so it arrives


BEST_EFFORT_CAMERA = """
import sys, time, numpy, nodes, presses, rclpy
rclpy.init()
node = rclpy.create_node("camera")
publisher = node.create_publisher(nodes.PointCloud2, sys.argv[1], rclpy.qos.qos_profile_sensor_data)
message = nodes.cloud(numpy.resize(presses.frame(), (2048 * 1536, 3)))
try:
    while True:
        message.header = nodes.header_at(time.time_ns(), "camera")
        publisher.publish(message)
        time.sleep(0.5)
except KeyboardInterrupt:
    pass
"""


def test_the_dds_profile_lets_full_best_effort_frames_through_and_a_killed_driver_may_restart(
    die_file,
):
    tests = Path(__file__).parents[1]
    profile = {"FASTRTPS_DEFAULT_PROFILES_FILE": str(tests.parent / "config/large_clouds.xml")}
    with running("forging_segmenter", environment=profile, die=die_file, stale_after=1.5) as rig:
        states = rig.listen(DiagnosticArray, "state")
        camera = [
            sys.executable,
            "-c",
            BEST_EFFORT_CAMERA,
            f"{rig.node.get_namespace()}/forging_segmenter/input",
        ]
        for killed in (True, False):
            states.clear()
            with started(camera, cwd=tests, env=os.environ | profile) as driver:
                rig.until(lambda: len(states) > 1)
                assert values_of(states[-1])["state"] == "empty"
                if killed:
                    driver.kill()
                    rig.diagnosed("the sensor has stopped")


def test_lifecycle_by_hand_and_a_missing_transform(die_file):
    with running("forging_segmenter", autostart=False, die=die_file, work_frame="base") as rig:

        def change(transition):
            assert rig.call(
                "change_state", ChangeState, transition=Transition(id=transition)
            ).success

        rig.diagnosed("not active")
        assert rig.call("capture").message == "the node is not active"
        for _ in range(2):
            change(Transition.TRANSITION_CONFIGURE)
            change(Transition.TRANSITION_ACTIVATE)
            answer = rig.connect().ask(cloud(EMPTY))
            assert answer["state"] == "unknown"
            assert (
                "no transform" in answer["reason"] or "tf2_ros is not installed" in answer["reason"]
            )
            assert rig.ask(cloud(EMPTY, "base"))["state"] == "empty"
            change(Transition.TRANSITION_DEACTIVATE)
            change(Transition.TRANSITION_CLEANUP)
            rig.until(lambda: not rig.input.get_subscription_count())


def test_teaching_on_the_live_topic_of_a_driver_that_must_be_called(cli, tmp_path):
    with running("sim_cell", frame_rate=0.0, profile_rate=0.0) as camera:
        namespace = camera.node.get_namespace()
        topic, service = f"{namespace}/mechmind/point_cloud", f"{namespace}/capture_point_cloud"
        camera.until(lambda: camera.node.count_publishers(topic))
        live = "--topic", topic, "--capture-service", service
        params = tmp_path / "die.yaml"
        # Each call takes the next frame of the cycle: empty, a billet, a forging.
        assert cli("calibrate", "die", *live, "--out", params)[0] == 0
        for station in ("upset", "finish"):
            assert cli("teach", station, *live, "--params", params)[0] == 0
        states = camera.node.listen(DiagnosticArray, "forging_segmenter/state")
        truths = camera.node.listen(DiagnosticArray, "sim_cell/truth")
        parameters, names = (
            {"capture_service": service, "capture_rate": 5},
            {"__ns": namespace, "~/input": topic},
        )
        with started(
            command(
                "forging_segmenter", parameters, names, "--params-file", str(tmp_path / "die.yaml")
            )
        ):
            camera.until(lambda: len(set(map(stamp_of, states)) & set(map(stamp_of, truths))) >= 5)
    true = {stamp_of(each): each.status[0].message for each in truths}
    pairs = [
        (each.status[0].message, true[stamp_of(each)]) for each in states if stamp_of(each) in true
    ]
    assert len(pairs) >= 5
    assert all(given == truth for given, truth in pairs)
    assert states[0].header.frame_id == "die"


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"model": "absent"}, "absent: no such model file"),
        ({"unit": "inch"}, "unit must be m or mm"),
        ({"seat_ofset": 0.01}, "the nearest is seat_offset"),
        ({"workspace": [-300, -200, -50, 300, 200, 100.5]}, "looks like millimetres"),
    ],
)
def test_a_node_that_cannot_start_says_why_once(parameters, cause):
    result = subprocess.run(
        command("forging_segmenter", parameters, {}),
        capture_output=True,
        text=True,
        timeout=90,
        check=False,
    )
    assert (result.returncode, result.stderr.count(cause), "Traceback" in result.stderr) == (
        2,
        1,
        False,
    )
