"""The segmenter's settings."""

from dataclasses import dataclass

from forge_perception.errors import SettingsError
from forge_perception.settings import PipelineSettings, check_pose, setting


@dataclass(frozen=True)
class SegmenterSettings(PipelineSettings):
    sensor_pose: tuple[float, ...] = setting(
        (), "x y z qx qy qz qw of the camera in the work frame, in place of TF", size=7
    )
    workspace: tuple[float, ...] = setting(
        (), "x y z of the lowest corner, then of the highest, in m; narrows the model's", size=6
    )
    die: str = setting("", "die file from `calibrate die`, which holds the cavity")
    seat_offset: float = setting(
        0.006, "m that a seated workpiece may lie off its seat", limits=(0.0005, 0.1), live=True
    )
    seat_lift: float = setting(
        0.008,
        "m that a seated workpiece may stand higher than its shape explains",
        limits=(0.001, 0.3),
        live=True,
    )
    seat_angle_deg: float = setting(
        3.0, "yaw or tilt that a seated workpiece may have", limits=(0.2, 45), live=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_pose("sensor_pose", self.sensor_pose)
        if any(low >= high for low, high in zip(self.workspace, self.workspace[3:], strict=False)):
            raise SettingsError(f"workspace must give its lowest corner first: {self.workspace}")
