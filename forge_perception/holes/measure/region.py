"""The points around a candidate hole, in cylindrical coordinates on its face."""

from dataclasses import dataclass, replace

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, axes_about, unit
from forge_perception.holes.detect.height_map import MIN_STEP, HeightMap
from forge_perception.holes.measure.circle import Circle
from forge_perception.holes.measure.regression import robust_fit, robust_sigma

BAND = 1.5  # gaps from the edge within which a point of the face is a boundary point
FACE_DEPTH = 0.0005  # m below the face that a boundary point may lie
BURR_HEIGHT = 0.002  # m above the face up to which a point is material
DEPTH_SEEN = 0.012  # m of a hole's inside that a region holds
EDGE_SHAPE = 0.0008  # m from the edge within which a burr or a chamfer may bend the face
LEAST_NOISE = 1e-5  # m
MIN_FACE_POINTS = 40
MAX_FACE_POINTS = 1200


def quadric(x: Array, y: Array) -> Array:
    return np.array([x * 0 + 1, x, y, x * x - y * y, x * y, x * x + y * y - 1])


@dataclass(frozen=True)
class Face:
    """The surface around a hole, as a quadric over the plane of a circle."""

    circle: Circle
    coefficients: Array  # (6,) m, for x and y in radii
    noise: float  # m, the points' standard deviation about it

    @property
    def slope(self) -> float:
        """By which it falls toward the circle from all sides, as a cone does."""
        return float(2 * self.coefficients[5] / self.circle.radius)

    def depth(self, x: Array, y: Array, z: Array) -> Array:
        """Of points in the circle's frame."""
        radius = self.circle.radius
        return np.asarray(self.coefficients @ quadric(x / radius, y / radius) - z)

    def depth_of(self, points: Array) -> Array:
        """Of points (N, 3) in the scan's frame."""
        return self.depth(*apply(self.circle.to_local, points).T)


@dataclass(frozen=True)
class Region:
    heights: HeightMap
    face: Face
    circle: Circle  # lies in the face
    underside: float  # m down to a second layer of points under the face; NaN for none
    index: Array  # rows of the scan
    outside: Array  # m from the circle, negative inside
    angle: Array
    depth: Array  # m below the face, which may be curved
    key: Array  # repeatable random numbers in [0, 1)

    @property
    def gap(self) -> float:
        return self.heights.cell

    def select(self, rows: Array) -> "Region":
        columns = ("index", "outside", "angle", "depth", "key")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})

    def about(self, circle: Circle) -> "Region":
        """The same points about a nearby circle in the same plane."""
        shift = apply(self.circle.to_local, circle.center)
        distance = self.outside + self.circle.radius
        x, y = distance * np.cos(self.angle) - shift[0], distance * np.sin(self.angle) - shift[1]
        outside = np.sqrt(x * x + y * y) - circle.radius
        return replace(self, circle=circle, outside=outside, angle=np.arctan2(y, x))

    def beside(self, edge: Array | float, rows: Array | slice = slice(None)) -> Array:
        """Which points are on the face and in the band of an edge that far outside the circle."""
        clearance, depth = (self.outside[rows] - edge) / self.gap, self.depth[rows]
        on_face = (depth < FACE_DEPTH) & (depth > -BURR_HEIGHT)
        return np.asarray(on_face & (clearance > -1) & (clearance < BAND))


def fit_face(circle: Circle, local: Array, used: Array, scale: float, terms: int) -> Face | None:
    """A robust fit of the quadric's first `terms`, from the circle's plane and a first `scale`."""
    if (count := np.count_nonzero(used)) < MIN_FACE_POINTS:
        return None
    x, y, z = local[used & (local[:, 4] * count < MAX_FACE_POINTS), :3].T
    design = quadric(x / circle.radius, y / circle.radius)[:terms]
    solved, residuals, _ = robust_fit(design, z.copy(), scale, LEAST_NOISE, 1e-6, 6)
    noise = max(robust_sigma(residuals), LEAST_NOISE)
    return Face(circle, np.append(solved, np.zeros(6 - terms)), noise)


def find_face(circle: Circle, local: Array, visible: Array, gap: float) -> Face | None:
    """From a wide ring that is clear of the edge or, where the face is narrow, from next to it."""
    outside, sag = local[:, 3] - circle.radius, 0.0004 + 0.06 * circle.radius
    level, clear = visible & (abs(local[:, 2]) < 2 * sag + 2 * gap), max(2.5 * gap, EDGE_SHAPE)
    near = level & (outside > gap / 2) & (outside < clear)
    has_room = np.count_nonzero(level & (outside > clear + gap)) > np.count_nonzero(near)
    wide = fit_face(circle, local, level & (outside > clear), sag / 2, 6) if has_room else None
    narrow = fit_face(circle, local, near, sag / 2, 5)
    if wide is None or narrow is None:
        return wide or narrow
    # Past a narrow face lies whatever it stands on. The wide fit is then on that, or on neither.
    stands_over = np.mean(wide.depth(*local[near, :3].T) < -MIN_STEP / 2) > 0.5
    return narrow if stands_over or narrow.noise < wide.noise / 2 else wide


def cut_region(heights: HeightMap, circle: Circle) -> Region | None:
    """Fits the face around a proposed circle, and lays the circle in it. None if it has no face."""
    gap, radius = heights.cell, circle.radius
    index, local = heights.annulus(circle, max(11 * gap, min(0.3 * radius, 0.005)), DEPTH_SEEN)
    covered = heights.covered(index)
    if not (face := find_face(circle, local, ~covered, gap)):
        return None
    x, y, z, distance, key = local.T
    depth, (lift, slope_x, slope_y) = face.depth(x, y, z), face.coefficients[:3]
    axes = axes_about(circle.normal)
    normal = unit(axes @ [-slope_x, -slope_y, radius])
    laid = Circle(circle.center + lift * circle.normal, normal, radius)
    x, y = (axes_about(normal).T @ axes)[:2] @ np.array([x, y, z - lift])
    outside = np.sqrt(x * x + y * y) - radius
    region = Region(heights, face, laid, np.nan, index, outside, np.arctan2(y, x), depth, key)
    below = depth[covered & (distance > radius + 2 * gap)]
    if len(below) < 0.2 * np.count_nonzero(distance > radius + 2 * gap) + 1:
        return region
    underside = float(np.median(below))
    hidden = (depth > 0.7 * underside) & (outside > -2 * gap)
    return replace(region.select(~hidden), underside=underside)
