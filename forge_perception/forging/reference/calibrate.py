"""The work frame, workspace and cavity, from one raw frame of the empty die."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.cloud.points import as_points
from forge_perception.cloud.transforms import (
    apply,
    axes_about,
    fit_plane,
    rigid,
    to_pose,
    turn,
    unit,
)
from forge_perception.errors import CloudError
from forge_perception.forging.network.architecture import Label
from forge_perception.forging.preprocess.bounding_box import oriented_box
from forge_perception.forging.preprocess.crop import CroppedCloud, crop_and_level
from forge_perception.forging.preprocess.grid import Grid2D, clusters, pitch_of
from forge_perception.forging.reference.die import Die
from forge_perception.forging.segmenter import Segmenter

PLANES = 6
PLANE_BAND = 0.0018  # m
MAX_VIEW_ANGLE = np.radians(60)


@dataclass(frozen=True)
class Calibration:
    sensor_pose: Array  # (4, 4) in a work frame whose x axis runs along the largest impression
    workspace: Array  # (2, 3)
    die: Die
    points: Array  # in the work frame
    labels: Array

    def write_die(self, path: Path) -> dict[str, Any]:
        """Writes the die file, and returns the segmenter's parameters."""
        self.die.write(path)
        return {
            "work_frame": "die",
            "sensor_pose": to_pose(self.sensor_pose).round(7).tolist(),
            "workspace": self.workspace.round(3).ravel().tolist(),
            "die": str(path.resolve()),
        }


def level_planes(cloud: Array) -> list[Array]:
    """Poses, in the camera's frame, of the middles of the large flat patches that face it."""
    rng = np.random.default_rng(0)
    rest = cloud[np.isfinite(cloud[:, 2])]
    rest = rest[rng.permutation(len(rest))[:40_000]].astype(float)
    poses = []
    for _ in range(PLANES):
        if len(rest) < 100:
            break
        # Near neighbours make triples that share a surface, however small its share of the view.
        pool = rest[:2500]
        near = np.argsort(np.linalg.norm(pool[:200, None] - pool, axis=2), 1)
        arms = pool[near[:, [min(14, len(pool) - 1), min(25, len(pool) - 1)]]] - pool[:200, None]
        normals = unit(np.cross(arms[:, 0], arms[:, 1]) + 1e-15)
        votes = (abs(pool @ normals.T - (pool[:200] * normals).sum(1)) < PLANE_BAND).sum(0)
        best = (
            votes * (abs((normals * unit(pool[:200] + 1e-12)).sum(1)) > np.cos(MAX_VIEW_ANGLE))
        ).argmax()
        centre, normal = pool[best], normals[best]
        for _ in range(4):
            centre, normal = fit_plane(rest[abs((rest - centre) @ normal) < PLANE_BAND])
        distance = abs((rest - centre) @ normal)
        pose = rigid(axes_about(normal * -np.sign(normal @ centre or -normal[2])), centre)
        flat = apply(np.linalg.inv(pose), rest[distance < PLANE_BAND])
        rest = rest[distance > 2 * PLANE_BAND]
        flat = flat[abs(flat[:, :2]).max(1) < 1.9]
        for rows in clusters(flat, max(0.02, 4 * pitch_of(flat)))[:2] if len(flat) else []:
            if len(rows) > 50:
                poses.append(pose @ rigid(translation=[*oriented_box(flat[rows, :2])[0], 0]))
    return poses


def cavity_evidence(view: CroppedCloud, labels: Array) -> float:
    """The area of cavity that the face encloses, less whatever stands on that face."""
    points, labels = view.points[view.sample], labels[view.sample]
    cavity, face = points[labels == Label.CAVITY], points[abs(points[:, 2]) < PLANE_BAND]
    if len(cavity) < 10 or view.face is None:
        return 0.0
    pitch, grid = pitch_of(face), Grid2D.around(points, 0.004, 0.02)
    enclosed = grid.read(
        ndimage.binary_fill_holes(grid.distance_transform(face) < 1.2 * pitch), cavity, False
    )
    # A bolster or a floor has pockets too, but the die stands on those; and a plane through a
    # chamfer cuts the scene in two, but holds little of it.
    heights = points[np.hypot(points[:, 0], points[:, 1]) < 0.15, 2]
    low, flat = (
        np.count_nonzero(each) / max(len(heights), 1)
        for each in (heights < 0.003, abs(heights) < PLANE_BAND)
    )
    return float(enclosed.sum() * pitch**2 * low**6 * flat**2)


def calibrate_die(points: Array, segmenter: Segmenter) -> Calibration:
    """`points` are in the camera's frame. PBNet picks the die face: the plane that has a cavity."""
    cloud = as_points(points)
    if np.nanmedian(np.linalg.norm(cloud[:: len(cloud) // 5000 + 1], axis=1)) > 20:
        raise CloudError("the cloud is over 20 m from the camera: its unit is probably mm, not m")

    def labelled(sensor_pose: Array) -> tuple[CroppedCloud, Array, Array]:
        view = crop_and_level(cloud, sensor_pose, segmenter.extent)
        labels = segmenter.label(view)[0] if len(view.points) else np.empty(0, np.uint8)
        return (
            view,
            labels,
            np.linalg.inv(view.face.pose) @ sensor_pose if view.face else sensor_pose,
        )

    tried = [labelled(np.linalg.inv(pose)) for pose in level_planes(cloud)]
    tried = [each for each in tried if cavity_evidence(*each[:2])]
    if not tried:
        raise CloudError(
            "no flat face with an impression is in sight: is the die empty, and in view?"
        )
    view, labels, sensor_pose = max(tried, key=lambda each: cavity_evidence(*each[:2]))
    impressions = Die.of(view.points, labels, sensor_pose[:3, 3]).impressions
    centre = np.mean([each.box[0] for each in impressions], 0)
    work = rigid(turn(z=impressions[0].box[1]), [*centre, 0])
    view, labels, sensor_pose = labelled(np.linalg.inv(work) @ sensor_pose)
    die = Die.of(view.points, labels, sensor_pose[:3, 3])
    sample = labels[view.sample]
    lying = view.points[view.sample[sample == Label.FORGING]]
    on_die = sum(each.grid.read(each.distance, lying, np.inf) < 0.02 for each in die.impressions)
    if np.count_nonzero(on_die) > 0.15 * np.count_nonzero(sample == Label.CAVITY):
        raise CloudError("a workpiece is in sight: calibrate on the empty die")
    half = segmenter.extent / 2
    workspace = np.clip([view.points.min(0) - 0.02, view.points.max(0) + 0.02], -half, half)
    workspace[:, 2] = -half[2], half[2]
    return Calibration(sensor_pose, workspace, die, view.points, labels)
