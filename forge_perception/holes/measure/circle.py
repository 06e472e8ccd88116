"""Geometric least-squares circles in 3D."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, axes_about, fit_plane, rigid


@dataclass(frozen=True)
class Circle:
    center: Array
    normal: Array
    radius: float

    @cached_property
    def to_local(self) -> Array:
        """(4, 4) into the frame that has the circle about its z axis."""
        axes = axes_about(self.normal)
        return rigid(axes.T, -self.center @ axes)

    def cylindrical(self, points: Array) -> tuple[Array, Array, Array]:
        """Each point's distance outside the circle, its angle about it, and its height over it."""
        x, y, z = apply(self.to_local, points).T
        return np.hypot(x, y) - self.radius, np.arctan2(y, x), z

    def encloses(self, points: Array) -> bool:
        """Whether any of those points lies near its axis."""
        return bool((self.cylindrical(points)[0] < -self.radius / 2).any())

    def points(self, angles: Array, outside: Array | float = 0.0) -> Array:
        """The inverse of `cylindrical`, at height zero."""
        flat = np.array([np.cos(angles), np.sin(angles)]) * (self.radius + outside)
        return np.asarray(self.center + flat.T @ self.to_local[:2, :3])


def fit_circle(points: Array, steps: int = 200) -> Circle:
    """The least-squares plane of points (N, 3), and in it the circle nearest to them.

    It gives the circles of meshes and labelled rims; scanned holes are measured by `fit_rim`.
    An algebraic fit starts Gauss-Newton steps.
    """
    centroid, normal = fit_plane(points)
    axes = axes_about(normal)[:, :2]
    flat = (points - centroid) @ axes
    size, ones = abs(flat).max(), np.ones(len(flat))
    flat /= size
    start = np.linalg.lstsq(np.column_stack([2 * flat, ones]), np.square(flat).sum(1), rcond=None)[
        0
    ]
    fit = np.append(start[:2], np.sqrt(start[2] + start[:2] @ start[:2]))
    for _ in range(steps):
        distances = np.linalg.norm(flat - fit[:2], axis=1)
        jacobian = np.column_stack([(flat - fit[:2]) / distances[:, None], ones])
        step = np.linalg.lstsq(jacobian, distances - fit[2], rcond=None)[0]
        fit += step
        if abs(step).max() < 1e-14 * fit[2]:
            break
    return Circle(centroid + size * axes @ fit[:2], normal, float(size * fit[2]))
