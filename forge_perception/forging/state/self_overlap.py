"""A part's model laid on itself after a turn, to see where the two ways round differ."""

from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, rigid, turn, unit
from forge_perception.forging.preprocess.voxels import in_large_clusters, subsample
from forge_perception.forging.state.registration import Fit, register
from forge_perception.forging.state.residual import MIN_POINTS, SIGMAS
from forge_perception.forging.state.surface import Surface

ALIKE = 0.9  # the cosine between two normals of one face; at the edge of what was seen it is less
POINTS = 3000


def allowance(tolerance: float, errors: Array) -> Array:
    """For a face that is seen from the other side, where the model has those errors of its own."""
    return np.asarray(np.hypot(tolerance, 2 * SIGMAS * errors))


@dataclass(frozen=True)
class SelfOverlap:
    motion: Array  # (4, 4) in the model's frame
    points: Array  # (K, 3) of its core, after that motion
    misses: Array  # (K,) m from the model
    errors: Array  # (K,) m, the model's own there
    facing: Array  # (K,) true where the camera would still see them
    shared: Array  # (K,) true where they lie over a face that it did see
    pitch: float  # m between them

    @classmethod
    def of(cls, surface: Surface, seat: Array, motion: Array) -> "SelfOverlap":
        rows = subsample(np.flatnonzero(surface.core), POINTS)
        points = apply(motion, surface.points[rows])
        normals = surface.normals[rows] @ motion[:3, :3].T
        nearest, along, across = surface.offsets(points)
        facing = normals @ unit(np.linalg.inv(seat)[:3, 3]) > 0
        alike = (normals * surface.normals[nearest]).sum(1) > ALIKE
        shared = alike & surface.core[nearest] & (across < surface.pitch)
        shared &= ~(surface.optional[rows] | surface.optional[nearest])  # which may be flash
        errors = np.maximum(surface.errors[nearest], surface.errors[rows])
        pitch = surface.pitch * np.sqrt(surface.core.sum() / len(rows))
        return cls(motion, points, abs(along), errors, facing, shared, pitch)

    @classmethod
    def reversed(cls, surface: Surface, seat: Array) -> "SelfOverlap":
        """After the half turn that fits best."""
        points = surface.points[subsample(np.flatnonzero(surface.core), 400)]
        scales = np.geomspace(surface.radius / 12, surface.pitch / 2, 8)
        # The far side is out of sight, so the part's middle lies beyond that of its points.
        middle = (points.min(0) + points.max(0)) / 2 * [1, 1, 0]
        away = -unit(np.linalg.inv(seat)[:3, 3] * [1, 1, 0] + 1e-12)
        tried = []
        for shift in np.linspace(0, surface.radius / 8, 6):
            start = Fit(seat @ rigid(turn(z=np.pi), 2 * (middle + shift * away)))
            fit = register(surface, apply(seat, points), start, scales)
            tried.append(cls.of(surface, seat, fit.to_model @ seat))
        return max(
            tried, key=lambda own: (own.shared / (1 + (2 * own.misses / surface.pitch) ** 2)).sum()
        )

    def differs(self, tolerance: float, area: float = 0.0) -> bool:
        """Whether a patch of that many m2 is off by more than the tolerance."""
        off = self.points[self.shared & (self.misses > allowance(tolerance, self.errors))]
        least = max(area / self.pitch**2, 2 * MIN_POINTS)
        return bool(in_large_clusters(off, 1.5 * self.pitch, least).any())

    def share_within(self, tolerance: float) -> float:
        return float(np.mean(self.misses[self.facing] < tolerance)) if self.facing.any() else 0.0
