"""Real message types without ROS, from rosbags, and bags made of them."""

import numpy as np
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from forge_perception.cloud.transforms import to_pose
from forge_perception.sim.cell import HAND_EYE, Motion
from forge_perception.sim.gocator import Gocator

STORE = get_typestore(Stores.ROS2_JAZZY)
START = 1_000.0  # s


def make(kind, *values):
    package, name = kind.split("/")
    return STORE.types[f"{package}/msg/{name}"](*values)


def nanoseconds(time):
    return round((START + time) * 1e9)


def header(time, frame):
    return make(
        "std_msgs/Header", make("builtin_interfaces/Time", *divmod(nanoseconds(time), 10**9)), frame
    )


def raw_cloud(
    fields, data, height, width, point_step, row_step, big=False, time=0.0, frame="sensor"
):
    fields = [make("sensor_msgs/PointField", *field, 1) for field in fields]
    data = np.frombuffer(data, np.uint8)
    return make(
        "sensor_msgs/PointCloud2",
        header(time, frame),
        height,
        width,
        fields,
        big,
        point_step,
        row_step,
        data,
        True,
    )


def cloud(points, time=0.0, frame="sensor"):
    fields = [(axis, 4 * k, 7) for k, axis in enumerate("xyz")]
    data = np.asarray(points, "<f4").tobytes()
    return raw_cloud(fields, data, 1, len(points), 12, len(data), False, time, frame)


def pose(matrix, time, frame="base"):
    values = to_pose(matrix).tolist()
    inner = make(
        "geometry_msgs/Pose",
        make("geometry_msgs/Point", *values[:3]),
        make("geometry_msgs/Quaternion", *values[3:]),
    )
    return make("geometry_msgs/PoseStamped", header(time, frame), inner)


def transform(matrix, time, parent, child):
    values = to_pose(matrix).tolist()
    inner = make(
        "geometry_msgs/Transform",
        make("geometry_msgs/Vector3", *values[:3]),
        make("geometry_msgs/Quaternion", *values[3:]),
    )
    return make(
        "tf2_msgs/TFMessage",
        [make("geometry_msgs/TransformStamped", header(time, parent), child, inner)],
    )


def sweeps(mesh, poses, seed=0):
    rng = np.random.default_rng(seed)
    return Motion(
        [Gocator().sweep(rng, mesh, over, k % 2 == 1) for k, over in enumerate(poses)], 320.0
    )


def events(motion, start=0.0, stamp_error=0.0, pose_delay=0.05, tf=False):
    """(arrival, topic, message) of a scan in millimetres, with poses at 125 Hz."""
    found = [
        (start + time, "/profiles", cloud(line * 1e3, start + time + stamp_error))
        for time, line in motion.profiles()
    ]
    for time in np.arange(0, motion.duration + 0.008, 0.008):
        tool = motion.sensor_pose(time) @ np.linalg.inv(HAND_EYE)
        message = transform(tool, start + time, "base", "tool0") if tf else pose(tool, start + time)
        found.append((start + time + pose_delay, "/tf" if tf else "/poses", message))
    if tf:
        found.append((start, "/tf_static", transform(HAND_EYE, start, "tool0", "sensor")))
    return sorted(found, key=lambda event: event[0])


def write_bag(path, timed):
    with Writer(path, version=8) as writer:
        connections = {}
        for time, topic, message in timed:
            if topic not in connections:
                connections[topic] = writer.add_connection(
                    topic, message.__msgtype__, typestore=STORE
                )
            writer.write(
                connections[topic],
                nanoseconds(time),
                STORE.serialize_cdr(message, message.__msgtype__),
            )
    return path
