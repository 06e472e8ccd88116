"""What the inspector says of a scan."""

from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.holes.settings import InspectorSettings
from forge_perception.text_enum import CodedEnum, TextEnum


class Verdict(TextEnum):
    """Of a part. `measured` is for a scan without nominals."""

    PASS = "pass"
    FAIL = "fail"
    UNDECIDED = "undecided"
    MEASURED = "measured"


class HoleVerdict(TextEnum):
    PASS = "pass"
    FAIL = "fail"
    UNDECIDED = "undecided"
    MISSING = "missing"
    NOT_SCANNED = "not scanned"


class Inside(TextEnum):
    """What the scan shows in a hole, below the face."""

    VOID = "void"
    SUPPORT = "support"  # only the surface that the part stands on
    FLOOR = "floor"  # anything else: a bottom, a step or a slug


class Reason(CodedEnum):
    OK = "ok"
    SIZE = "size"
    POSITION = "position"
    DEPTH = "depth"
    MISSING = "missing"
    MIRRORED = "mirrored"
    WRONG_PART = "wrong_part"
    NEAR_LIMIT = "near_limit"
    PASSES_DISAGREE = "passes_disagree"
    RIM_NOT_SEEN = "rim_not_seen"
    UNEXPLAINED_FLOOR = "unexplained_floor"
    NOT_SCANNED = "not_scanned"
    EXTRA_HOLE = "extra_hole"
    AMBIGUOUS_PLACE = "ambiguous_place"
    NO_HANDEDNESS = "no_handedness"
    CONICAL_MOUTH = "conical_mouth"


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
    pin: float  # m, the diameter of the largest pin that enters
    min_size: float  # m, the least and the greatest two-point size
    max_size: float
    size_sigma: float  # of those three
    unseen: float  # m of rim where the material is not at the edge: a notch, or lost points
    mouth_slope: float  # by which the surface around it falls toward it; near 0 on a face
    inside: Inside
    floor_depth: float  # m from the face down to the top of what is inside; NaN for a void
    floor_share: float  # of the hole's area that a `floor` covers
    support_plane: Array | None  # (4,) a b c d, with ax + by + cz + d = 0 and abc toward the sensor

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
    mmc: bool  # the zone grows by what the largest pin has over `smallest`
    thickness: float | None = None  # the least that the material has, at a through hole
    depth_limits: tuple[float, float] | None = None  # of a blind hole
    partial: bool = False  # the part has holes that its nominals do not list


@dataclass(frozen=True)
class Check:
    nominal: Nominal
    center: Array  # where it should be, in the scan's frame
    verdict: HoleVerdict
    code: Reason
    reason: str
    hole: int | None = None  # index among the measured holes
    position: float = np.nan  # m, true position: twice the centre's offset
    position_limit: float = np.nan  # with the bonus
    position_uncertainty: float = np.nan


@dataclass(frozen=True)
class Inspection:
    holes: list[Hole]  # by x, then y
    verdict: Verdict
    code: Reason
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
