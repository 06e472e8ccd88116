"""Robust ICP of a frame's points onto a part's model, by its surface and by its outline.

Eight unknowns: a turn, a shift, and a stretch along the model's x and y, as billets vary in length.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import exp_twist
from forge_perception.forging.preprocess.depth_image import DepthImage, pixel_of
from forge_perception.forging.state.surface import OUTLINE_STEP, Lookup, Surface, nearest_point
from forge_perception.jit import njit

EDGE_GAP = 0.35  # pitches by which a surface's outermost point falls short of its edge, on average
FINE_POINTS = 5000  # of a frame, for the last steps
RIGID, FIXED = 1e-6, 1e-5  # the sigmas of a stretch and of a turn that are not fitted
AGREES, HIDDEN, FARTHER, MISSING = range(4)  # what a frame shows where a model's point should be


class Scene(NamedTuple):
    """A depth image for the compiled loops."""

    points: Array
    pixels: Array  # (H, W) rows of the points that may belong to the part, or -1
    lens: Array
    pitch: float  # m between points at the part

    @classmethod
    def of(cls, image: DepthImage, depth: float, pixels: Array | None = None) -> "Scene":
        own = image.index if pixels is None else pixels
        return cls(image.points, own, image.lens, image.pitch_at(depth))


@dataclass(frozen=True)
class Fit:
    pose: Array  # (4, 4) of the model in the camera's frame
    stretch: Array = field(default_factory=lambda: np.ones(2))
    covariance: Array = field(default_factory=lambda: np.zeros((8, 8)))  # in the model's frame

    @property
    def to_camera(self) -> Array:
        return np.asarray(self.pose * [*self.stretch, 1, 1])

    @property
    def to_model(self) -> Array:
        return np.linalg.inv(self.to_camera)


@njit(cache=True, nogil=True)
def add_row(
    system: Array,
    point: tuple[float, float, float],
    normal: tuple[float, float, float],
    miss: float,
    weight: float,
) -> None:
    """One distance to a plane, into the lower half of the normal equations (9, 9)."""
    (x, y, z), (a, b, c) = point, normal
    row = (y * c - z * b, z * a - x * c, x * b - y * a, a, b, c, -a * x, -b * y, miss)
    for j in range(9):
        for k in range(j + 1):
            system[j, k] += weight * row[j] * row[k]


@njit(cache=True, nogil=True)
def robust(miss: float, scale: float) -> float:
    """Geman and McClure's weight."""
    return 1 / (1 + (miss / scale) ** 2) ** 2


@njit(cache=True, nogil=True)
def moved(pose: Array, x: float, y: float, z: float, w: float = 1.0) -> tuple[float, float, float]:
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3] * w,
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3] * w,
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3] * w,
    )


@njit(cache=True, nogil=True)
def surface_equations(
    lookup: Lookup,
    normals: Array,
    weights: Array,
    core: Array,
    pitch: float,
    points: Array,
    to_model: Array,
    scale: float,
) -> Array:
    system = np.zeros((9, 9))
    for i in range(len(points)):
        x, y, z = moved(to_model, points[i, 0], points[i, 1], points[i, 2])
        j = nearest_point(lookup, x, y, z)
        a, b, c = normals[j, 0], normals[j, 1], normals[j, 2]
        facing = a * (to_model[0, 3] - x) + b * (to_model[1, 3] - y) + c * (to_model[2, 3] - z)
        if not weights[j] or facing < 0:
            continue
        dx, dy, dz = x - lookup.points[j, 0], y - lookup.points[j, 1], z - lookup.points[j, 2]
        miss = a * dx + b * dy + c * dz
        dx, dy, dz = dx - miss * a, dy - miss * b, dz - miss * c
        aside = np.sqrt(dx**2 + dy**2 + dz**2)
        beyond = max(aside - pitch, 0.0)
        weight = robust(np.sqrt(miss**2 + beyond**2), scale)
        add_row(system, (x, y, z), (a, b, c), miss, weight * weights[j])
        if (
            beyond and scale > pitch and core[j]
        ):  # while far off, this draws a flat part over its points
            add_row(system, (x, y, z), (dx / aside, dy / aside, dz / aside), beyond, weight)
    return system


@njit(cache=True, nogil=True)
def edge_offsets(
    outline: Array,
    outward: Array,
    sides: Array,
    pitch: float,
    scene: Scene,
    pose: Array,
    reach: float,
) -> Array:
    """How far the frame's surface ends beyond each point of the outline.

    NaN where nothing is in sight or its side has turned away, and inf where it goes on for `reach`.
    """
    offsets = np.full(len(outline), np.nan)
    width = OUTLINE_STEP * max(pitch, scene.pitch) / 2
    radius = reach + width
    for j in range(len(outline)):
        x, y, z = moved(pose, outline[j, 0], outline[j, 1], outline[j, 2])
        a, b, c = moved(pose, outward[j, 0], outward[j, 1], outward[j, 2], 0.0)
        na, nb, nc = moved(pose, sides[j, 0], sides[j, 1], sides[j, 2], 0.0)
        if z <= radius or na * x + nb * y + nc * z > 0.2 * np.sqrt(x**2 + y**2 + z**2):
            continue
        ta, tb, tc = b * z - c * y, c * x - a * z, a * y - b * x
        length = np.sqrt(ta**2 + tb**2 + tc**2) + 1e-12
        v, u = pixel_of(x, y, z, scene.lens)
        cells, farthest = int(radius * scene.lens[2] / z) + 1, -np.inf
        for row in range(max(int(v) - cells, 0), min(int(v) + cells + 1, scene.pixels.shape[0])):
            for k in range(max(int(u) - cells, 0), min(int(u) + cells + 1, scene.pixels.shape[1])):
                i = scene.pixels[row, k]
                if i < 0:
                    continue
                dx, dy, dz = scene.points[i, 0] - x, scene.points[i, 1] - y, scene.points[i, 2] - z
                near = dx**2 + dy**2 + dz**2 < 2 * radius**2
                if near and abs(dx * ta + dy * tb + dz * tc) < width * length:
                    farthest = max(farthest, dx * a + dy * b + dz * c)
        if farthest > -np.inf:
            offset = farthest + EDGE_GAP * (scene.pitch - pitch)
            offsets[j] = offset if offset < reach else np.inf
    return offsets


@njit(cache=True, nogil=True)
def outline_equations(outline: Array, outward: Array, offsets: Array, scale: float) -> Array:
    system = np.zeros((9, 9))
    for j in np.flatnonzero(np.isfinite(offsets)):
        point = outline[j, 0], outline[j, 1], outline[j, 2]
        normal = outward[j, 0], outward[j, 1], outward[j, 2]
        add_row(system, point, normal, offsets[j], robust(offsets[j], scale))
    return system


@njit(cache=True, nogil=True)
def ray_test(points: Array, normals: Array, scene: Scene, pose: Array, tolerance: float) -> Array:
    """What the frame shows on the rays around each of a model's points. HIDDEN if it faces away."""
    found = np.full(len(points), HIDDEN, np.uint8)
    for j in range(len(points)):
        x, y, z = moved(pose, points[j, 0], points[j, 1], points[j, 2])
        a, b, c = moved(pose, normals[j, 0], normals[j, 1], normals[j, 2], 0.0)
        if z <= scene.pitch or a * x + b * y + c * z > -0.25 * np.sqrt(x**2 + y**2 + z**2):
            continue
        v, u = pixel_of(x, y, z, scene.lens)
        cells, found[j] = max(round(scene.pitch * scene.lens[2] / z), 1), MISSING
        for row in range(max(int(v) - cells, 0), min(int(v) + cells + 1, scene.pixels.shape[0])):
            for k in range(max(int(u) - cells, 0), min(int(u) + cells + 1, scene.pixels.shape[1])):
                i = scene.pixels[row, k]
                if i >= 0:
                    point = scene.points[i]
                    miss = (point[0] - x) * a + (point[1] - y) * b + (point[2] - z) * c
                    own = AGREES if abs(miss) < tolerance else HIDDEN if miss > 0 else FARTHER
                    found[j] = min(found[j], own)
    return found


def outline_offsets(surface: Surface, scene: Scene, fit: Fit, scale: float = 0.0) -> Array:
    reach = 2 * max(scale, scene.pitch, surface.pitch)
    return edge_offsets(
        surface.outline, surface.outward, surface.sides, surface.pitch, scene, fit.to_camera, reach
    )


def register(
    surface: Surface,
    points: Array,
    start: Fit,
    scales: Array,
    scene: Scene | None = None,
    stretch_sigma: Array | float = RIGID,
    fixed: Array | None = None,
) -> Fit:
    """One Gauss-Newton step for each scale of the robust kernel; the last is about 3 sigmas.

    The outline counts if there is a `scene`. `fixed` is a twist (6,) that the part's symmetry
    leaves open, along which the pose stays as it starts.
    """
    fit, stiffness = start, np.zeros(8)
    stiffness[6:] = np.asarray(stretch_sigma) ** -2.0
    # A step as large as the part is unlikely, which keeps a direction without data still.
    prior = np.diag(stiffness + np.repeat([1, surface.radius**-2, 0], [3, 3, 2]))
    if fixed is not None:
        prior[:3, :3] += FIXED**-2 * np.outer(fixed[:3], fixed[:3])
    model = surface.lookup, surface.normals, surface.weights, surface.core, surface.pitch
    for scale in scales:
        system = surface_equations(*model, points, fit.to_model, scale)
        # The robust weights leave about half of the points' variance.
        variance = 2 * system[8, 8] / max(np.trace(system[3:6, 3:6]) - 8, 1e-9)
        system /= np.clip(variance, (scale / 10) ** 2, scale**2)
        if scene is not None:
            pitch, offsets = (
                max(scene.pitch, surface.pitch),
                outline_offsets(surface, scene, fit, scale),
            )
            edges = outline_equations(surface.outline, surface.outward, offsets, max(scale, pitch))
            system += edges / (max(scale, pitch) / 3) ** 2
        information = system[:8, :8] + np.tril(system[:8, :8], -1).T + prior
        gradient = system[8, :8].copy()
        gradient[6:] += stiffness[6:] * (fit.stretch - 1)
        step = np.linalg.solve(information, gradient)
        fit = Fit(fit.pose @ exp_twist(step[:6]), np.clip(fit.stretch - step[6:], 0.5, 2))
    return replace(fit, covariance=np.linalg.inv(information))


def pose_difference(surface: Surface, pose: Array, others: list[Array]) -> float:
    """How far the model's points move, at most, from that pose to the nearest of the others."""
    some = surface.points[:: len(surface.points) // 30 + 1]
    changes = (np.array(others) - pose)[:, :3]
    moves = changes[..., :3] @ some.T + changes[..., 3:]
    return float(np.sqrt(np.square(moves).sum(1).max(1).min()))
