"""The hole inspector's settings."""

import math
from dataclasses import dataclass

from forge_perception.errors import SettingsError
from forge_perception.settings import PipelineSettings, StreamSettings, check_pose, setting

EXACT_EDGE = 1e-9  # an `edge_sigma` that adds nothing, and still counts as calibrated


@dataclass(frozen=True)
class InspectorSettings(PipelineSettings):
    min_diameter: float = setting(0.004, "m, smallest hole reported", limits=(0.001, 0.5))
    max_diameter: float = setting(0.12, "m, largest hole reported", limits=(0.001, 0.5))
    toward_sensor: tuple[float, ...] = setting(
        (),
        "direction of the sensor's side, for a scan without poses; empty is +z, "
        "unless the scan speaks against it",
        size=3,
    )
    handedness: str = setting(
        "",
        "of a scan without poses; empty is right, but a Gocator's CSV or a height map needs one",
        choices=("", "right", "left"),
    )
    edge_offset: float = setting(
        0.0, "m added to every radius; from `calibrate edge`", limits=(-0.001, 0.001)
    )
    edge_sigma: float = setting(
        0.0,
        "m, uncertainty of `edge_offset`; 0 is uncalibrated, and takes 0.29 pitches",
        limits=(0, 0.001),
    )
    robot_sigma: float = setting(4e-5, "m, the arm's position error per axis", limits=(0, 0.01))
    hand_eye_sigma: float = setting(2e-5, "m, the hand-eye error at the part", limits=(0, 0.01))
    timing_sigma: float = setting(0.0005, "s, the error of a profile's stamp", limits=(0, 0.1))
    speed: float = setting(0.08, "m/s of a pass, for a scan without poses", limits=(0, 5))
    nominals: str = setting("", "CSV or YAML file of nominal holes", live=True)
    serial: str = setting("", "the part's serial, recorded in its results", live=True)
    datums: str = setting(
        "",
        "two nominal holes, as `A,B`: the origin and the direction; empty is a best fit",
        live=True,
    )
    part_pose: tuple[float, ...] = setting(
        (),
        "rough x y z qx qy qz qw of the part; its holes are looked for only there",
        size=7,
        live=True,
    )
    part_pose_offset: float = setting(
        0.02,
        "m by which the middle of the holes may miss `part_pose`",
        limits=(0.001, 20),
        live=True,
    )
    part_pose_angle_deg: float = setting(
        20.0, "by which the part may be turned from `part_pose`", limits=(1, 180), live=True
    )
    diameter_tolerance: float = setting(
        0.0, "m either way, for nominals that give none", limits=(0, 0.01), live=True
    )
    position_tolerance: float = setting(
        0.0, "m, the zone's diameter, for nominals that give none", limits=(0, 0.02), live=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_pose("part_pose", self.part_pose)
        if self.min_diameter >= self.max_diameter:
            raise SettingsError("min_diameter must be less than max_diameter")
        if self.toward_sensor and not math.hypot(*self.toward_sensor):
            raise SettingsError("toward_sensor must be a direction of some length")


@dataclass(frozen=True)
class ScanSettings(StreamSettings):
    """How messages become scans."""

    input_mode: str = setting(
        "auto",
        "a message is a whole `surface` or one `profile`; auto tells from the data",
        choices=("auto", "surface", "profile"),
    )
    pose_source: str = setting("tf", "where the arm's poses come from", choices=("tf", "topic"))
    hand_eye: tuple[float, ...] = setting(
        (), "x y z qx qy qz qw of the sensor in the tool frame; required for `topic`", size=7
    )
    time_offset: float = setting(0.0, "s added to profile stamps", limits=(-5, 5))
    max_pose_gap: float = setting(
        0.12, "s between poses past which the profiles between them are dropped", limits=(0.002, 5)
    )
    auto_scan: bool = setting(
        True, "profiles outside `start_scan` and `finish_scan` make scans too"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_pose("hand_eye", self.hand_eye)
        if self.pose_source == "topic" and not self.hand_eye:
            raise SettingsError("pose_source is topic, so hand_eye is required")
