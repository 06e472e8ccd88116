"""Geometric least-squares circles in 3D."""

from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import axes_about, fit_plane, unit

TUKEY = 4.685  # sigmas past which a residual has no weight; 95 % efficient on Gaussian noise


@dataclass(frozen=True)
class Circle:
    center: Array
    normal: Array
    radius: float

    def cylindrical(self, points: Array) -> tuple[Array, Array, Array]:
        """Each point's distance outside the circle, its angle about it, and its height over it."""
        x, y, z = ((points - self.center) @ axes_about(self.normal)).T
        return np.hypot(x, y) - self.radius, np.arctan2(y, x), z

    def points(self, angles: Array, outside: Array | float = 0.0) -> Array:
        """The inverse of `cylindrical`, at height zero."""
        flat = np.array([np.cos(angles), np.sin(angles)]) * (self.radius + outside)
        return np.asarray(self.center + flat.T @ axes_about(self.normal)[:, :2].T)


def biweight(residuals: Array, scale: float) -> Array:
    return np.asarray(np.maximum(1 - (residuals / (TUKEY * scale)) ** 2, 0) ** 2)


def spread(residuals: Array) -> float:
    """A standard deviation that outliers do not move."""
    return 1.4826 * float(np.median(abs(residuals)))


def algebraic_circle(points: Array) -> Circle:
    centroid, normal = fit_plane(points)
    axes = axes_about(normal)[:, :2]
    flat = (points - centroid) @ axes
    size = abs(flat).max()
    design = np.column_stack([2 * flat / size, np.ones(len(flat))])
    a, b, c = np.linalg.lstsq(design, np.square(flat / size).sum(1), rcond=None)[0]
    return Circle(centroid + size * axes @ [a, b], normal, float(size * np.sqrt(c + a * a + b * b)))


def fit_circle(points: Array, steps: int = 200) -> Circle:
    """The circle with the least sum of squared distances to points (N, 3), by Gauss-Newton."""
    circle = algebraic_circle(points)
    for _ in range(steps):
        outside, angle, height = circle.cylindrical(points)
        cos, sin, zero, one = np.cos(angle), np.sin(angle), 0 * angle, 0 * angle + 1
        reach, lean = 1 + outside / circle.radius, height / circle.radius
        # Unknowns: the centre's shift (3), the radius, and the normal's tilt times the radius (2).
        radial = [cos, sin, zero, one, lean * cos, lean * sin]
        axial = [zero, zero, one, zero, -reach * cos, -reach * sin]
        jacobian = np.concatenate([radial, axial], 1).T
        step = np.linalg.lstsq(jacobian, np.concatenate([outside, height]), rcond=None)[0]
        axes = axes_about(circle.normal)
        normal = unit(axes @ [step[4], step[5], circle.radius])
        circle = Circle(circle.center + axes @ step[:3], normal, float(circle.radius + step[3]))
        if abs(step).max() < 1e-13 * circle.radius:
            break
    return circle
