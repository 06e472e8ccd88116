"""Rigid transforms as 4 x 4 matrices. A pose's seven numbers are x y z qx qy qz qw."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from forge_perception.arrays import Array


def rigid(rotation: Array | None = None, translation: Array | Sequence[float] = (0, 0, 0)) -> Array:
    matrix = np.eye(4)
    if rotation is not None:
        matrix[:3, :3] = rotation
    matrix[:3, 3] = translation
    return matrix


def turn(x: float = 0.0, y: float = 0.0, z: float = 0.0) -> Array:
    """The 3 x 3 rotation by a rotation vector, in radians."""
    angle = math.hypot(x, y, z)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) / (angle or 1)
    return np.asarray(np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross)


def from_pose(pose: Array | Sequence[float]) -> Array:
    """(7,) to (4, 4), or (N, 7) to (N, 4, 4)."""
    pose = np.array(pose, float)
    matrix = np.zeros((*pose.shape[:-1], 4, 4))
    matrix[..., :3, :3] = Rotation.from_quat(pose[..., 3:]).as_matrix()
    matrix[..., :3, 3] = pose[..., :3]
    matrix[..., 3, 3] = 1
    return matrix


def to_pose(matrix: Array) -> Array:
    quaternion = Rotation.from_matrix(matrix[..., :3, :3].copy()).as_quat()
    return np.concatenate([matrix[..., :3, 3], quaternion], -1)


def apply(matrix: Array, points: Array) -> Array:
    return np.asarray(points @ matrix[:3, :3].T + matrix[:3, 3])


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def axes_about(normal: Array) -> Array:
    """A rotation whose z column is `normal` and whose x column stays near the frame's own x."""
    z = unit(np.asarray(normal, float))
    seed = np.eye(3)[0 if abs(z[0]) < 0.9 else 1]
    x = unit(seed - (seed @ z) * z)
    y = [z[1] * x[2] - z[2] * x[1], z[2] * x[0] - z[0] * x[2], z[0] * x[1] - z[1] * x[0]]
    return np.array([x, y, z]).T


def fit_plane(points: Array) -> tuple[Array, Array]:
    """The centroid and unit normal, of either sign, of the least-squares plane."""
    centroid = points.mean(0)
    centred = points - centroid
    return centroid, np.linalg.eigh(centred.T @ centred)[1][:, 0]


def align(source: Array, target: Array) -> Array:
    """The rigid transform that brings paired points (N, 3) closest to `target`."""
    source_centre, target_centre = source.mean(0), target.mean(0)
    left, _, right = np.linalg.svd((target - target_centre).T @ (source - source_centre))
    rotation = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
    return rigid(rotation, target_centre - rotation @ source_centre)


def is_rigid(matrix: Array) -> bool:
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all():
        return False
    rotation = matrix[:3, :3]
    is_turn = (
        np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3) and np.linalg.det(rotation) > 0
    )
    return bool(is_turn and np.allclose(matrix[3], [0, 0, 0, 1]))


def exp_twist(twist: Array) -> Array:
    """The small motion (4, 4) of a rotation vector and a shift (6,)."""
    return rigid(turn(*twist[:3].tolist()), twist[3:])


def turn_about(twist: Array, angle: float) -> Array:
    """The turn (4, 4) about the axis of a twist (6,) whose rotation vector is a unit one."""
    rotation, on_axis = turn(*angle * twist[:3]), np.cross(twist[:3], twist[3:])
    return rigid(rotation, on_axis - rotation @ on_axis)


def mean_pose(poses: list[Array]) -> Array:
    stack = np.array(poses)
    rotation = Rotation.from_matrix(stack[:, :3, :3]).mean().as_matrix()
    return rigid(rotation, stack[:, :3, 3].mean(0))
