"""What the inspector says of a scan."""

from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.holes.settings import InspectorSettings


@dataclass(frozen=True)
class Hole:
    center: Array  # (3,) m, on the face that the sensor saw
    normal: Array  # (3,) toward the sensor's side
    radius: float
    radius_sigma: float
    center_sigma: float  # m along each axis of the face, with the robot, hand-eye and timing
    roundness: float  # m from the edge's lowest to its highest deviation
    coverage: float  # share of the rim that was measured
    confidence: float  # CHBS-Net's mean probability over the rim
    disagreement: float  # m between the centres that overlapping passes give
    deviations: Array  # m outside the circle, at even angles from -pi; NaN where not measured

    @property
    def diameter(self) -> float:
        return 2 * self.radius


@dataclass(frozen=True)
class Nominal:
    name: str
    center: Array  # (3,) m, in the part's frame
    normal: Array  # toward the side that is scanned
    diameter: float
    smallest: float
    largest: float
    position: float  # the diameter of the zone that its axis must lie in
    mmc: bool  # the zone grows by what the hole has over `smallest`


@dataclass(frozen=True)
class Check:
    nominal: Nominal
    center: Array  # where it should be, in the scan's frame
    verdict: str  # pass, fail, undecided, missing or not scanned
    reason: str
    hole: int | None = None  # index among the measured holes
    position: float = np.nan  # m, true position: twice the centre's offset
    position_limit: float = np.nan  # with the bonus
    position_uncertainty: float = np.nan


@dataclass(frozen=True)
class Inspection:
    holes: list[Hole]  # by x, then y
    verdict: str  # pass, fail or undecided; `measured` without nominals
    reason: str
    checks: list[Check]  # one per nominal hole
    part_pose: Array | None
    boundary: Array  # rows of the input that are a hole's boundary
    gap: float  # m, the widest gap between the scan's points
    settings: InspectorSettings
    model_sha256: str
    times: dict[str, float]  # s per stage

    def labels(self, points: Array) -> Array:
        """For the points that were inspected: 1 on a hole's boundary, 255 if invalid, else 0."""
        labels = np.where(
            np.isfinite(points[:, 0] + points[:, 1] + points[:, 2]), np.uint8(0), np.uint8(255)
        )
        labels[self.boundary] = 1
        return labels
