"""Finds a known part in any scene, with the registration that judges a die's stations."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial import cKDTree

from forge_perception.arrays import Array
from forge_perception.cloud.meshes import Mesh
from forge_perception.cloud.points import as_points
from forge_perception.cloud.transforms import apply, axes_about, fit_plane, rigid, unit
from forge_perception.errors import CloudError
from forge_perception.forging.preprocess.depth_image import (
    DepthImage,
    in_view,
    ray_grid,
    viewpoint_of,
)
from forge_perception.forging.preprocess.grid import Grid2D
from forge_perception.forging.preprocess.voxels import (
    euclidean_clusters,
    subsample,
    voxel_ids,
    voxel_means,
    voxel_sample,
)
from forge_perception.forging.settings import LocatorSettings
from forge_perception.forging.state.pair_features import PairTable
from forge_perception.forging.state.registration import (
    AGREES,
    FARTHER,
    FINE_POINTS,
    Fit,
    Scene,
    outline_offsets,
    ray_test,
    register,
)
from forge_perception.forging.state.search import PoseSearch
from forge_perception.forging.state.surface import (
    Surface,
    estimate_normals,
    find_outline,
    fit_normals,
    without_outliers,
)
from forge_perception.machine import one_blas_thread

MIN_POINTS, MAX_POINTS = 50, 20_000  # of a model
MAX_SEEN_PAST = 0.05  # share of a part's surface
MAX_RUNNING_ON = 0.5  # share of its outline where the scene's surface does not end
PLANES = 6  # that are sought in a scene, to be left out
MAX_SHARED = 0.3  # share of its points that a better fit has too


@dataclass(frozen=True)
class Location:
    motion: Array  # (4, 4) that takes the model's points onto the scene's
    fit: float  # the share of the model's side toward the camera that the scene shows


def finite(values: ArrayLike, name: str) -> Array:
    points = as_points(values)
    points = points[np.isfinite(points).all(1)].astype(float)
    if len(points) < MIN_POINTS or not np.ptp(points, axis=0).any():
        raise CloudError(f"the {name} has {len(points)} valid points, and needs {MIN_POINTS} apart")
    return points


def in_front(points: Array, toward: Array, pitch: float) -> Array:
    """Which points nothing covers, seen from far off in that direction."""
    turned = points @ axes_about(toward)
    grid = Grid2D.around(turned, 1.5 * pitch, pitch)
    cells, tops = grid.locate(turned)[0], np.full(grid.shape, -np.inf)
    np.maximum.at(tops, cells, turned[:, 2])
    return np.asarray(turned[:, 2] > ndimage.median_filter(tops, 3)[cells] - 2.5 * pitch)


def outward_normals(points: Array, pitch: float) -> Array:
    """Of a surface seen from all sides: each faces the directions from which it is in sight."""
    normals, votes = fit_normals(points, points, 12)[0], np.zeros(len(points))
    for toward in unit(np.delete(np.indices((3, 3, 3)).reshape(3, -1).T - 1.0, 13, 0)):
        votes += (normals @ toward) * in_front(points, toward, pitch)
    return np.asarray(normals * np.where(votes < 0, -1, 1)[:, None])


def surface_of(model: ArrayLike | Mesh, pitch: float) -> tuple[Surface, Array]:
    """Centred on its points; and the pose of that frame in the model's own."""
    none = np.empty((0, 3))
    if isinstance(model, Mesh):
        size = float(np.linalg.norm(np.ptp(model.vertices, axis=0)))
        points, normals = model.sample((pitch or size / 150) / 2, 6 * MAX_POINTS)
        pitch = max(pitch, 4 * float(np.median(cKDTree(points).query(points, [2])[0])))
        rows, centre = voxel_sample(points, pitch), points.mean(0)
        whole = Surface(
            points[rows] - centre, normals[rows], rows >= 0, none, none, pitch, rows < 0
        )
        return whole, rigid(translation=centre)
    points = finite(np.unique(finite(model, "model"), axis=0), "model")
    eye, points = viewpoint_of(points)[:3, 3], points[without_outliers(points)]
    # Of points spread evenly over a surface, the ninth nearest is 1.7 pitches away.
    own = float(np.median(cKDTree(points).query(points[:: len(points) // 2000 + 1], [10])[0])) / 1.7
    pitch = max(pitch, own, own * np.sqrt(len(points) / MAX_POINTS))
    points = voxel_means(points, pitch) if pitch > own else points
    centre = points.mean(0)
    points, eye, core = points - centre, eye - centre, np.ones(len(points), bool)
    if in_front(points, unit(eye), pitch).mean() > 0.8:
        normals, outline = (
            estimate_normals(points, points, eye),
            find_outline(points, core, eye, pitch),
        )
    else:
        normals, outline = outward_normals(points, pitch), (none, none)
    return Surface(points, normals, core, *outline, pitch, ~core), rigid(translation=centre)


def on_large_planes(points: Array, table: PairTable, tolerance: float) -> Array:
    """Which points lie on a table, a floor or a wall: a flat patch larger than the whole part."""
    ids = voxel_ids(points, table.step)
    sample = voxel_means(points, table.step)
    normals, large = fit_normals(sample, sample, 9)[0], np.zeros(len(points), bool)
    rest, rng = np.arange(len(sample)), np.random.default_rng(0)
    for _ in range(PLANES if len(sample) > 9 else 0):
        seeds = rng.choice(rest, 20)
        distances = abs(sample[rest] @ normals[seeds].T - (sample[seeds] * normals[seeds]).sum(1))
        flat = rest[(distances < tolerance)[:, (distances < tolerance).sum(0).argmax()]]
        for _ in range(3):
            centre, normal = fit_plane(sample[flat])
            flat = rest[abs((sample[rest] - centre) @ normal) < 2 * tolerance]
        for rows in euclidean_clusters(sample[flat], 1.5 * table.step, 9):
            level = flat[rows][abs(normals[flat[rows]] @ normal) > 0.9]
            if len(level) and np.ptp(sample[level], axis=0).max() > 1.3 * table.reach:
                large |= np.isin(ids, flat[rows]) & (abs((points - centre) @ normal) < tolerance)
        if len(rest := np.setdiff1d(rest, flat)) < 9:
            break
    return large


class PartLocator:
    """`model` is one scan of the part in its camera's frame, points all round it, or a mesh.

    Lengths are metres. Keywords override fields of `LocatorSettings`.
    """

    @one_blas_thread
    def __init__(self, model: ArrayLike | Mesh, **settings: float) -> None:
        self.settings = LocatorSettings(**settings)
        self.surface, self.origin = surface_of(model, self.settings.pitch)
        self.search = PoseSearch(self.surface)

    def locate(self, scene: ArrayLike) -> list[Location]:
        """Each copy of the part, the best first. `scene` is in its camera's frame, or has z up."""
        found: list[Location] = []
        claimed = np.empty(0, int)
        for location, rows in self.supported_poses(scene):
            if np.isin(rows, claimed).mean() < MAX_SHARED:
                found.append(location)
                claimed = np.union1d(claimed, rows)
        return found

    def poses(self, scene: ArrayLike) -> list[Location]:
        """Also those that share their points with a better one."""
        return [location for location, _ in self.supported_poses(scene)]

    @one_blas_thread
    def supported_poses(self, values: ArrayLike) -> list[tuple[Location, Array]]:
        """With the scene's rows that each rests on."""
        points, surface = finite(values, "scene"), self.surface
        camera = viewpoint_of(points)
        points = apply(np.linalg.inv(camera), points)
        points = points[in_view(points)]
        image = DepthImage.of(points, ray_grid(points, surface.pitch / 2, surface.pitch))
        scene = Scene.of(image, float(np.median(image.points[:, 2])))
        tolerance = self.settings.tolerance or 1.2 * max(surface.pitch, scene.pitch / 2)
        own = image.points[~on_large_planes(image.points, self.search.table, tolerance)]
        tree, found = cKDTree(own), []
        for fit in self.search.candidates(own, scene):
            if self.share_seen(fit, scene, 2 * tolerance)[0] < self.settings.min_fit * 0.8:
                continue
            rows = np.array(
                tree.query_ball_point(fit.pose[:3, 3], surface.radius + 3 * tolerance), int
            )
            scales = np.geomspace(
                3 * tolerance, max(tolerance / 4, 4 * np.median(surface.errors)), 12
            )
            fit = register(surface, own[subsample(rows, FINE_POINTS)], fit, scales, scene)
            seen, past = self.share_seen(fit, scene, tolerance)
            running_on = np.isinf(outline_offsets(surface, scene, fit)).sum() / (
                len(surface.outline) or 1
            )
            _, along, across = surface.offsets(apply(fit.to_model, own[rows]))
            on_it = (abs(along) < tolerance) & (across < 2 * surface.pitch)
            whole = past < MAX_SEEN_PAST and running_on < MAX_RUNNING_ON
            if seen >= self.settings.min_fit and whole and on_it.sum() >= MIN_POINTS / 2:
                motion = camera @ fit.pose @ np.linalg.inv(self.origin)
                quality = seen - past - running_on / 4 - np.square(along[on_it] / tolerance).mean()
                found.append((quality * on_it.sum(), Location(motion, seen), rows[on_it]))
        return [each[1:] for each in sorted(found, key=lambda each: -each[0])]

    def share_seen(self, fit: Fit, scene: Scene, tolerance: float) -> tuple[float, float]:
        """Of the model's points in the camera's sight, the shares that agree and are seen past."""
        rows = subsample(np.arange(len(self.surface.points)), FINE_POINTS)
        points, normals = self.surface.points[rows], self.surface.normals[rows]
        toward = unit(fit.to_model[:3, 3])
        pitch = self.surface.pitch * np.sqrt(len(self.surface.points) / len(rows))
        visible = (normals @ toward > 0.3) & in_front(points, toward, pitch)
        found = ray_test(points[visible], normals[visible], scene, fit.pose, tolerance)
        # A scan that has turned its back to the camera has little left to be known by.
        total = max(len(found), len(rows) / 8 if not len(self.surface.outline) else len(rows) / 2)
        return np.count_nonzero(found == AGREES) / total, np.count_nonzero(found == FARTHER) / total
