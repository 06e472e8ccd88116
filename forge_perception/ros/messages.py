"""Arrays and results as standard ROS messages."""

from array import array
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point, Pose, Quaternion, TransformStamped, Vector3
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from forge_perception.arrays import Array
from forge_perception.cloud.codec import describe_fields, pack
from forge_perception.cloud.timeline import SECOND
from forge_perception.cloud.transforms import to_pose

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR


def header_at(stamp: int, frame: str) -> Any:
    return Header(stamp=Time(sec=stamp // SECOND, nanosec=stamp % SECOND), frame_id=frame)


def cloud_message(header: Any, dtype: Any, data: "array[int]", height: int = 1) -> Any:
    width = len(data) // dtype.itemsize // height
    message = PointCloud2(header=header, height=height, width=width, is_dense=False)
    message.fields = [
        PointField(name=n, offset=o, datatype=d, count=1) for n, o, d in describe_fields(dtype)
    ]
    message.point_step, message.row_step = dtype.itemsize, dtype.itemsize * width
    message.data = data  # an array("B") is taken as it is; bytes would be checked one by one
    return message


def table_message(header: Any, table: Array, height: int = 1) -> Any:
    """From a structured array."""
    return cloud_message(header, table.dtype, array("B", table.tobytes()), height)


def points_message(
    header: Any, points: Array, values: Array, field: tuple[str, str], height: int = 1
) -> Any:
    """`x y z` and one field of four bytes, from `values` of type uint32 or narrower."""
    dtype = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), field])
    data = array("B", [0]) * (16 * len(points))
    pack(points, values, np.frombuffer(data, np.float32))
    return cloud_message(header, dtype, data, height)


def labeled_message(header: Any, points: Array, labels: Array, height: int = 1) -> Any:
    return points_message(header, points, labels, ("label", "<u4"), height)


def xyz(kind: Any, values: Any) -> Any:
    return kind(**dict(zip("xyzw", map(float, values), strict=False)))


def pose_message(matrix: Array) -> Any:
    pose = to_pose(matrix)
    return Pose(position=xyz(Point, pose[:3]), orientation=xyz(Quaternion, pose[3:]))


def transform_message(header: Any, child: str, matrix: Array) -> Any:
    message, pose = TransformStamped(header=header, child_frame_id=child), to_pose(matrix)
    message.transform.translation, message.transform.rotation = (
        xyz(Vector3, pose[:3]),
        xyz(Quaternion, pose[3:]),
    )
    return message


def status_of(name: str, level: Any, message: str, values: dict[str, Any]) -> Any:
    pairs = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
    return DiagnosticStatus(level=level, name=name, message=message, hardware_id=name, values=pairs)


def status_message(header: Any, name: str, level: Any, message: str, values: dict[str, Any]) -> Any:
    return DiagnosticArray(header=header, status=[status_of(name, level, message, values)])
