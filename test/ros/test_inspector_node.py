import json
import time

import numpy as np
import pytest
import shapes
from nodes import cloud, needs, running

# isort: split
from geometry_msgs.msg import PoseArray, PoseStamped
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

from forge_perception import read_cloud
from forge_perception.cloud.transforms import rigid, turn
from forge_perception.holes.measure.circle import Circle
from forge_perception.ros.demo import table_of, values_of
from forge_perception.ros.messages import header_at, pose_message, transform_message
from forge_perception.ros.sim_cell import profile_message
from forge_perception.ros.typed import TYPES

PLATE = shapes.plate()
BY_TOPIC = {
    "edge_sigma": 2e-6,
    "unit": "mm",
    "pose_source": "topic",
    "hand_eye": [0, 0, 0, 0, 0, 0, 1],
}


@pytest.fixture(scope="module")
def rig():
    with running("hole_inspector", **BY_TOPIC) as rig:
        rig.connect().tables = rig.listen(PointCloud2, "hole_table")
        rig.poses = rig.publisher(PoseStamped, "hole_inspector/pose", 1000)
        yield rig


def circles(table):
    return [
        Circle(np.array(row.tolist()[:3]), np.array(row.tolist()[3:6]), row["radius"])
        for row in table_of(table)
    ]


def sweep(rig, start=None, send_pose=None, keep=lambda y: True, tick=None):
    """The plate as profiles 1 ms apart, each pose sent after its profile. Returns the last."""
    start = start or time.time_ns()
    rows = np.unique(PLATE[:, 1])
    for k, y in enumerate(rows.tolist()):
        message = profile_message(PLATE[PLATE[:, 1] == y] * [1, 0, 1])
        message.header = header_at(start + k * 1_000_000, "sensor")
        rig.input.publish(message)
        if keep(y) and (k % 8 == 0 or k == len(rows) - 1):
            header, pose = header_at(start + k * 1_000_000, "base"), rigid(translation=[0, y, 0])
            (
                send_pose
                or (lambda h, p: rig.poses.publish(PoseStamped(header=h, pose=pose_message(p))))
            )(header, pose)
        if tick:
            tick(message.header.stamp)
        time.sleep(0.001)
    return message


def test_a_surface_gives_its_holes_on_every_output(rig):
    poses, labeled, markers = (
        rig.listen(PoseArray, "hole_poses"),
        rig.listen(PointCloud2, "labeled"),
        rig.listen(MarkerArray, "markers"),
    )
    message = cloud(PLATE * 1000)
    assert rig.ask(message)["verdict"] == "measured"
    table = rig.at_stamp(rig.tables, message)
    assert table.header == message.header
    assert " ".join(table_of(table).dtype.names).startswith(
        "x y z normal_x normal_y normal_z radius radius_sigma"
    )
    assert max(shapes.errors(circles(table))) < 0.04
    assert [pose.position.x for pose in rig.at_stamp(poses, message).poses] == pytest.approx(
        table_of(table)["x"]
    )
    points = table_of(rig.at_stamp(labeled, message))
    rim = points[points["label"] == 1]
    clearance = np.min([np.hypot(rim["x"] - x, rim["y"] - y) - r for x, y, r in shapes.HOLES], 0)
    assert (len(points), len(rim) > 1000, clearance.max() < 0.0007) == (len(PLATE), True, True)
    rig.until(lambda: markers)
    assert sum(marker.ns == "holes" for marker in markers[-1].markers) == 4


def test_no_holes_is_an_empty_table_and_a_failed_scan_is_none(rig):
    count = len(rig.tables)
    for message, cause in (
        (cloud(PLATE[:0]), "empty"),
        (cloud(PLATE * np.nan), "valid"),
        (cloud(PLATE), "probably m,"),
    ):
        answer = rig.ask(message)
        assert (answer["verdict"], cause in answer["reason"]) == ("error", True)
    rig.diagnosed("probably m,")
    blank = cloud(shapes.plate([]) * 1000)
    rig.ask(blank)
    assert (rig.at_stamp(rig.tables, blank).width, len(rig.tables)) == (0, count + 1)


def test_the_real_plate(rig, reference):
    message = cloud(read_cloud(reference / "scans/sick_plate.ply").points * 1000)
    rig.ask(message)
    table = table_of(rig.at_stamp(rig.tables, message))
    expected = [
        [19.27, 50.46, 69.39],
        [26.47, 17.01, 36.45],
        [205.86, 205.79, 205.76],
        [28.7, 10.0, 9.9],
    ]
    np.testing.assert_allclose(
        np.array([table["x"], table["y"], table["z"], 2 * table["radius"]]) * 1e3, expected, 0, 0.5
    )


def test_services_frame_a_scan_whose_nominals_and_serial_change_and_whose_files_come_first(
    rig, tmp_path
):
    assert "start_scan first" in rig.call("finish_scan").message
    assert "cannot be read" in rig.set("nominals", str(tmp_path / "n.csv")).reason
    assert rig.set("output_dir", str(tmp_path / "out")).successful
    for serial, grow, verdict in (("../A 1", 0, "pass"), ("B", 0.0002, "fail")):
        (tmp_path / "n.csv").write_text(
            shapes.nominals_text([(x, y, r + grow) for x, y, r in shapes.HOLES])
        )
        assert rig.set("nominals", str(tmp_path / "n.csv")).successful
        assert rig.set("serial", serial).successful
        assert rig.call("start_scan").success
        last = sweep(rig)
        reply = rig.call("finish_scan")
        record = json.loads(max((tmp_path / "out").glob("*.json")).read_text())
        assert (record["serial"], record["verdict"], record["dropped"], record["profiles"]) == (
            serial,
            verdict,
            0,
            320,
        )
        assert (
            reply.success,
            reply.message.startswith(f"{verdict} (cycle {record['cycle']})"),
        ) == (verdict == "pass", True)
        table = rig.at_stamp(rig.tables, last)
        assert (table.header.frame_id, max(shapes.errors(circles(table))) < 0.04) == ("base", True)
    assert len(list((tmp_path / "out").iterdir())) == 6

    assert rig.set("output_dir", "/dev/full/results").successful
    assert rig.set("nominals", "").successful
    assert rig.ask(cloud(PLATE * 1000))["verdict"] == "measured"
    rig.diagnosed("could not be written")
    assert rig.set("output_dir", str(tmp_path / "out")).successful
    rig.ask(cloud(PLATE * 1000))
    rig.diagnosed("running")
    assert rig.set("output_dir", "").successful


@needs("forge_perception_msgs")
def test_typed_holes_and_a_surface_between_the_services(rig):
    typed = rig.listen(TYPES.HoleArray, "holes")
    rig.call("start_scan")
    rig.input.publish(message := cloud(PLATE * 1000))
    reply = rig.call("finish_scan")
    cycle = int(values_of(rig.at_stamp(rig.answers, message))["cycle"])
    assert reply.message.startswith(f"measured (cycle {cycle})")
    holes = rig.at_stamp(typed, message)
    assert (holes.cycle, [round(hole.radius, 4) for hole in holes.holes]) == (
        cycle,
        [0.004, 0.011, 0.0075, 0.0025],
    )


def test_missing_poses_are_named_and_the_next_scan_is_whole(rig):
    rig.call("start_scan")
    rig.pause(0.6)  # the poses of an earlier scan are now too old
    sweep(rig, keep=lambda y: False)
    rig.diagnosed("profiles have no pose")
    assert "were dropped" in rig.call("finish_scan").message
    last = sweep(rig)
    assert values_of(rig.at_stamp(rig.answers, last))["holes"] == "4"


def test_an_automatic_scan_keeps_its_serial_when_the_next_parts_is_set(rig):
    assert rig.set("serial", "A").successful
    last = sweep(rig)
    assert rig.set("serial", "B").successful
    assert values_of(rig.at_stamp(rig.answers, last))["serial"] == "A"


def test_simulated_time_that_jumps_back():
    with running("hole_inspector", use_sim_time=True, **BY_TOPIC) as rig:
        rig.connect().poses = rig.publisher(PoseStamped, "hole_inspector/pose", 1000)
        clock = rig.publisher(Clock, "/clock")
        for start in (500, 100):
            clock.publish(Clock(clock=header_at(start * 10**9, "").stamp))
            rig.pause(0.5)  # or a profile can overtake the jump, and make a scan of its own
            last = sweep(rig, start * 10**9, tick=lambda stamp: clock.publish(Clock(clock=stamp)))
            count = len(rig.answers)
            rig.pause(2.5)
            assert len(rig.answers) == count
            clock.publish(Clock(clock=header_at((start + 3) * 10**9, "").stamp))
            assert values_of(rig.at_stamp(rig.answers, last))["holes"] == "4"


@needs("tf2_ros")
def test_poses_through_tf_with_a_gap_a_clock_jump_and_a_frame_that_moves_along():
    with running(
        "hole_inspector", "-r", "/tf:=tf", "-r", "/tf_static:=tf_static", unit="mm"
    ) as rig:
        from rclpy.qos import DurabilityPolicy, QoSProfile
        from tf2_msgs.msg import TFMessage

        tables = rig.connect().listen(PointCloud2, "hole_table")
        moving = rig.publisher(TFMessage, "tf", 1000)
        fixed = rig.publisher(
            TFMessage, "tf_static", QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        )
        mount = rigid(turn(x=np.pi), [0, 0, 0.4])

        def scan(child="tool0", **more):
            def send(header, pose):
                moving.publish(
                    TFMessage(
                        transforms=[transform_message(header, child, pose @ np.linalg.inv(mount))]
                    )
                )

            last = sweep(rig, send_pose=send, **more)  # an automatic scan takes any clock
            return last, values_of(rig.at_stamp(rig.answers, last))["reason"]

        assert "no transform from sensor to base" in scan()[1]
        fixed.publish(
            TFMessage(transforms=[transform_message(header_at(0, "tool0"), "sensor", mount)])
        )
        for start in (None, 10**12):
            assert max(shapes.errors(circles(rig.at_stamp(tables, scan(start=start)[0])))) < 0.04
        assert "gap" in scan(start=10**12 + 3 * 10**9, keep=lambda y: not 0.02 < y < 0.06)[1]
        fixed.publish(
            TFMessage(transforms=[transform_message(header_at(0, "base"), "sensor", mount)])
        )
        assert "moves with the sensor" in scan(start=10**12 + 6 * 10**9)[1]
