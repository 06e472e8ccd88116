"""What the segmenter says of a frame."""

from dataclasses import dataclass, field

import numpy as np

from forge_perception.arrays import Array
from forge_perception.text_enum import CodedEnum, TextEnum

CALIBRATE = "run `forge-perception calibrate die` on the empty die"
TEACH = "run `forge-perception teach STATION` with a good part in its seat"


class State(TextEnum):
    UNKNOWN = "unknown"
    EMPTY = "empty"
    SEATED = "seated"
    MISPLACED = "misplaced"


class Reason(CodedEnum):
    OK = "ok"
    BAD_FRAME = "bad_frame"
    NO_DIE = "no_die"
    NOT_TAUGHT = "not_taught"
    DIE_MOVED = "die_moved"
    OUT_OF_SEAT = "out_of_seat"
    NEAR_LIMIT = "near_limit"
    UNMATCHED_WORKPIECE = "unmatched_workpiece"
    FOREIGN_OBJECT = "foreign_object"
    TOOL = "tool"
    HIDDEN = "hidden"
    BLANK_PATCH = "blank_patch"
    STALE_FRAME = "stale_frame"
    CAPTURE_FAILED = "capture_failed"


MEANINGS = {
    Reason.OK: "`empty` or `seated`",
    Reason.BAD_FRAME: "the frame cannot be read or placed, has the wrong unit, or is too sparse",
    Reason.NO_DIE: "there is no die file",
    Reason.NOT_TAUGHT: "the die has no station, and is not surely empty",
    Reason.DIE_MOVED: "the die or the camera is not where it was calibrated",
    Reason.OUT_OF_SEAT: "a taught part is past a limit of its seat",
    Reason.NEAR_LIMIT: "a part is near a limit, or may be of another size, reversed or on another",
    Reason.UNMATCHED_WORKPIECE: "a workpiece is there that is not this station's part in any pose",
    Reason.FOREIGN_OBJECT: "something is there that was not taught",
    Reason.TOOL: "tongs or a gripper reach into the die space",
    Reason.HIDDEN: "too little of the part or of the empty seat is in sight",
    Reason.BLANK_PATCH: "a patch without points could hide a workpiece",
    Reason.STALE_FRAME: "the frame is a repeated one, or older than one before it",
    Reason.CAPTURE_FAILED: "the camera's driver reported a failure, or did not reply",
}


@dataclass(frozen=True)
class Seat:
    """How far a workpiece is from where it was taught, without the camera's drift."""

    offset: float  # m, sideways
    lift: float  # m, upward
    yaw: float  # rad
    tilt: float  # rad
    spread: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)  # one sigma of each of those


@dataclass(frozen=True)
class Body:
    """A workpiece or a cavity. Its yaw is known only up to `symmetry` turns."""

    pose: Array  # (4, 4) in the work frame; under a station, in the input's
    extent: Array  # (3,) m of its box
    confidence: float  # the share of it that is in sight and as taught
    symmetry: int  # 1 for none; ROUND where yaw means nothing
    seat: Seat | None = None
    box: Array = field(default_factory=lambda: np.eye(4))  # its box, in the frame of `pose`


@dataclass(frozen=True)
class StationResult:
    state: State
    reason: Reason
    detail: str  # the reason in words
    limits: dict[str, float]  # of its seat, by the settings' names
    stage: str | None = None  # the taught stage that was found
    motion: Array | None = None  # (4, 4) from the taught part to this one, in the input's frame
    pose: Array | None = None  # (4, 4) of the grasp frame, in the input's frame
    workpiece: Body | None = None


@dataclass(frozen=True)
class Judgement:
    state: State
    code: Reason
    reason: str
    clear: bool = False  # nothing is in the die space but taught parts
    stations: dict[str, StationResult] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Segmentation(Judgement):
    labels: Array  # (N,) uint8, one per input point
    workpieces: list[Body]  # the largest first; none when the state is unknown
    cavities: list[Body]
    sensor_pose: Array  # (4, 4) that took the input to the work frame
    times: dict[str, float]  # s per stage
