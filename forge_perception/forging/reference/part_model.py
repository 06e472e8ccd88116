"""A stage's model, from frames of good parts that have been laid on one another."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, rigid, turn
from forge_perception.forging.preprocess.bounding_box import oriented_box
from forge_perception.forging.preprocess.depth_image import DepthImage, rays_of
from forge_perception.forging.preprocess.grid import Grid2D
from forge_perception.forging.preprocess.voxels import euclidean_clusters, voxel_means
from forge_perception.forging.reference.flash import find_flash
from forge_perception.forging.reference.height_band import HeightBand
from forge_perception.forging.reference.stage import Stage
from forge_perception.forging.state.residual import Residual
from forge_perception.forging.state.surface import (
    Surface,
    estimate_normals,
    find_outline,
    without_outliers,
)

MAX_POINTS = 15_000  # of a model
FINEST = 0.0007  # m between its points


@dataclass(frozen=True, eq=False)
class Sighting:
    """A good part in one teaching frame."""

    residual: Residual
    body: Array  # its rows that count as nearer
    rows: Array  # those, and the thin flash that hangs on them

    @classmethod
    def of(cls, residual: Residual, body: Array) -> "Sighting":
        points = residual.image.points
        thin = residual.raised
        reach = residual.settings.flash_width
        thin = thin[
            cKDTree(points[body]).query(points[thin], distance_upper_bound=reach)[0] < reach
        ]
        groups = [thin[each] for each in euclidean_clusters(points[thin], residual.link / 1.5)]
        rows = np.union1d(body, np.concatenate([g for g in groups if np.isin(g, body).any()]))
        return cls(residual, body, rows[without_outliers(points[rows])])

    def box_pose(self) -> Array:
        """Of the box around it, in the frame's camera."""
        points = voxel_means(self.residual.in_work_frame(self.rows), 2 * self.residual.pitch)
        centre, yaw, _ = oriented_box(points[:, :2])
        pose = rigid(turn(z=yaw), [*centre, (points[:, 2].min() + points[:, 2].max()) / 2])
        return np.asarray(np.linalg.inv(self.residual.to_work) @ pose)


def hull_of(
    sightings: list[Sighting], to_seats: list[Array], points: Array, up: Array
) -> HeightBand:
    """`points` are the part's in the calibrated camera, to which `to_seats` take the frames."""
    residual = sightings[0].residual
    own = residual.image.grid
    grid = Grid2D.around(rays_of(points), own.cell, (3 * residual.image.spacing + 4) * own.cell)
    images = []
    for each, to_seat in zip(sightings, to_seats, strict=True):
        kept = ~(each.residual.excess > each.residual.tolerance)
        kept[each.body] = True
        images.append(DepthImage.of(apply(to_seat, each.residual.image.points[kept]), grid))
    return HeightBand.of(images, up, residual.settings.shape_tolerance / residual.empty.cell / 2)


def build_stage(name: str, sightings: list[Sighting], to_models: list[Array], seat: Array) -> Stage:
    """`to_models` take each frame to the model, and `seat` the model to the calibrated camera."""
    residual, count = sightings[0].residual, len(sightings)
    pairs = list(zip(sightings, to_models, strict=True))
    merged = np.concatenate([apply(m, each.residual.image.points[each.rows]) for each, m in pairs])
    area = float(np.mean([each.residual.image.area_of(each.rows) for each in sightings]))
    spacing = max(each.residual.image.pitch_at(seat[2, 3]) for each in sightings)
    pitch = max(spacing, 2 * residual.empty.noise, np.sqrt(area / MAX_POINTS), FINEST)
    seen = apply(seat, merged)
    cell = (pitch if pitch > spacing else 0.75 * pitch) / seat[2, 3]
    points = merged[DepthImage.of(seen, Grid2D.around(rays_of(seen), cell, cell)).source]
    eye, density = np.linalg.inv(seat)[:3, 3], count * (pitch / spacing) ** 2
    normals = estimate_normals(points, merged, eye, density)
    near = merged[
        cKDTree(merged).query(points, [*range(1, round(min(3 * density, 40)) + 1)])[1]
    ].mean(1)
    points = points + normals * ((near - points) * normals).sum(1, keepdims=True)

    to_work = residual.empty.sensor_pose @ seat
    flash, optional = find_flash(
        residual, apply(to_work, points), normals @ to_work[:3, :3].T, pitch
    )
    excess = residual.empty.band.compare(points, seat)[0]
    core = ~flash & (excess > residual.tolerance)
    if core.sum() < residual.body_points:
        core = np.ones_like(core)
    # Where the part sinks into the die's band, its points end though it does not.
    outline = find_outline(points, core & ~optional & (excess > 2 * residual.tolerance), eye, pitch)
    hull = hull_of(sightings, [seat @ m for m in to_models], seen, np.linalg.inv(seat)[2])
    return Stage(
        name,
        Surface(points, normals, core, *outline, pitch, optional),
        hull,
        seat,
        seat,
        np.ptp(points, axis=0),
        area * core.mean(),
        points[flash] if flash.sum() >= residual.body_points else points[:0],
    )
