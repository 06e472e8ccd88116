"""The segmenter's settings. `decide` takes its limits from here and from what `teach` learnt."""

from dataclasses import dataclass

from forge_perception.cloud.units import looks_like_mm
from forge_perception.errors import SettingsError
from forge_perception.settings import PipelineSettings, Settings, check_pose, setting

DEFAULT_STAGE = "part"
SEAT_LIMITS = ("seat_offset", "seat_lift", "seat_angle_deg")  # a station may have its own


@dataclass(frozen=True)
class SegmenterSettings(PipelineSettings):
    sensor_pose: tuple[float, ...] = setting(
        (), "x y z qx qy qz qw of the camera in the work frame, in place of TF", size=7
    )
    workspace: tuple[float, ...] = setting(
        (),
        "x y z of the lowest corner, then of the highest, in m; narrows the die space",
        size=6,
    )
    die: str = setting("", "die file from `calibrate die` and `teach`")
    die_frame: str = setting("die", "the name of its work frame on TF; stations are under it")
    seat_offset: float = setting(
        0.006, "m that a seated workpiece may lie off its seat", limits=(0.0005, 0.1), live=True
    )
    seat_lift: float = setting(
        0.008, "m that a seated workpiece may be above its seat", limits=(0.001, 0.3), live=True
    )
    seat_angle_deg: float = setting(
        3.0, "yaw or tilt that a seated workpiece may have", limits=(0.2, 45), live=True
    )
    guard_sigmas: float = setting(
        1.0, "by which a measure must clear a seat's limit, either way", limits=(0, 6), live=True
    )
    max_pose_sigma: float = setting(
        0.001,
        "m of uncertainty past which a misplaced part has no pose",
        limits=(1e-5, 0.1),
        live=True,
    )
    size_tolerance: float = setting(
        0.05,
        "share by which a part's length or width may differ from the taught one's",
        limits=(0.002, 0.3),
        live=True,
    )
    shape_tolerance: float = setting(
        0.0015,
        "m that a part's surface may differ from the taught one, if the noise is less",
        limits=(0.0002, 0.02),
        live=True,
    )
    max_misfit: float = setting(
        0.1, "share of a part's surface that may differ by more", limits=(0.01, 0.5), live=True
    )
    flash_width: float = setting(
        0.04, "m that flash may reach beyond a taught part's own", limits=(0.005, 0.2), live=True
    )
    flash_height: float = setting(
        0.015, "m over the die face up to which `teach` takes a rim for flash", limits=(0, 0.1)
    )
    scale_height: float = setting(
        0.003,
        "m up to which something new is scale and stops nothing, if the noise is less",
        limits=(0.0005, 0.02),
        live=True,
    )
    min_object: float = setting(
        0.015, "m across the smallest object that has to be noticed", limits=(0.003, 0.2), live=True
    )
    min_seen: float = setting(
        0.7, "share of a part or an empty seat that must be in sight", limits=(0.2, 0.99), live=True
    )
    max_blank: float = setting(
        0.6,
        "share of the smallest part's area from which a patch without points could hide one",
        limits=(0.01, 10),
        live=True,
    )
    max_drift: float = setting(
        0.004,
        "m that the die may have moved in the camera's view since calibration",
        limits=(0.0005, 0.02),
        live=True,
    )
    die_margin: float = setting(
        0.5, "m that the die space reaches beside the stations", limits=(0.02, 3), live=True
    )
    headroom: float = setting(
        0.2, "m that the die space reaches above the tallest part", limits=(0.02, 3), live=True
    )
    projector_baseline: float = setting(
        0.4, "m from the camera to its projector, at most; bounds shadows", limits=(0, 2), live=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_pose("sensor_pose", self.sensor_pose)
        if any(looks_like_mm(abs(each)) for each in self.workspace):
            raise SettingsError(
                f"workspace is in metres, and {self.workspace} looks like millimetres"
            )
        if any(low >= high for low, high in zip(self.workspace, self.workspace[3:], strict=False)):
            raise SettingsError(f"workspace must give its lowest corner first: {self.workspace}")

    @property
    def seat_limits(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in SEAT_LIMITS}

    @property
    def min_area(self) -> float:
        """m2 from which a body counts: half of the smallest object may be out of sight."""
        return self.min_object**2 / 2


@dataclass(frozen=True)
class LocatorSettings(Settings):
    min_fit: float = setting(
        0.7, "share of a part's side toward the camera that must be in sight", limits=(0.1, 1)
    )
    tolerance: float = setting(
        0.0, "m that the scene may lie off the model; 0 follows the pitch", limits=(0, 0.1)
    )
    pitch: float = setting(0.0, "m to thin the model's points to; 0 keeps its own", limits=(0, 0.1))
