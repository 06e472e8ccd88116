"""Global registration: the poses in which a model may lie among a scene's points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply
from forge_perception.forging.preprocess.voxels import voxel_sample
from forge_perception.forging.state.pair_features import MODEL_POINTS, PairTable
from forge_perception.forging.state.registration import (
    FARTHER,
    Fit,
    Scene,
    pose_difference,
    ray_test,
    register,
)
from forge_perception.forging.state.surface import Surface, fit_normals

VOTERS = 60  # of the scene's points, for each area the size of the model's
TRIALS = 16  # distinct rough poses that are refined, likewise
MAX_AREAS = 40


@dataclass(frozen=True)
class PoseSearch:
    surface: Surface

    @cached_property
    def table(self) -> PairTable:
        own = self.surface
        return PairTable.of(own.points[own.core], own.normals[own.core], own.pitch)

    def candidates(self, points: Array, scene: Scene, most: float = MAX_AREAS) -> list[Fit]:
        """Distinct poses, good to a few pitches, the best first. `points` may be the part's.

        The effort grows with their area, up to `most` times the model's.
        """
        surface, step = self.surface, self.table.step
        if len(points) < 3 or not len(self.table.pairs[1]):
            return []
        sample = points[voxel_sample(points, step)]
        dense = points[voxel_sample(points, max(surface.pitch, step / 4))]
        normals = fit_normals(sample, dense, 12)[0]
        normals *= np.where((normals * sample).sum(1) > 0, -1, 1)[:, None]
        areas = float(np.clip(len(sample) / (2 * MODEL_POINTS), 1, most))
        rough = self.table.poses(sample, normals, round(VOTERS * areas))
        trials = self.distinct([Fit(pose) for pose in rough], 2 * step, round(TRIALS * areas))
        scored = [self.refined(fit, sample, scene) for fit in trials]
        scored.sort(key=lambda each: -each[0])
        return self.distinct([fit for _, fit in scored], step, len(scored))

    def distinct(self, fits: list[Fit], distance: float, count: int) -> list[Fit]:
        kept: list[Fit] = []
        for fit in fits:
            if len(kept) == count:
                break
            if (
                not kept
                or pose_difference(self.surface, fit.pose, [k.pose for k in kept]) > distance
            ):
                kept.append(fit)
        return kept

    def refined(self, fit: Fit, sample: Array, scene: Scene) -> tuple[float, Fit]:
        """With a score: the points that lie on the model, less those of its own seen through."""
        surface, step = self.surface, self.table.step
        near = sample[np.linalg.norm(sample - fit.pose[:3, 3], axis=1) < surface.radius + 2 * step]
        tolerance = max(surface.pitch, scene.pitch / 2, step / 5)
        fit = register(surface, near, fit, np.geomspace(2 * step, tolerance, 8))
        rows, along, across = surface.offsets(apply(fit.to_model, near))
        close = surface.core[rows] & (across < 2 * tolerance)
        frames = self.table.frames
        found = ray_test(
            frames[:, :3, 3].copy(), frames[:, :3, 2].copy(), scene, fit.pose, 2 * tolerance
        )
        support = np.maximum(1 - (along[close] / tolerance) ** 2, 0).sum()
        return float(support - np.count_nonzero(found == FARTHER)), fit
