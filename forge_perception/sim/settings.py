"""The simulated cell's settings."""

from dataclasses import dataclass

from forge_perception.settings import Settings, setting


@dataclass(frozen=True)
class CellSettings(Settings):
    seed: int = setting(0, "picks the die and the sheet", limits=(0, 2**31))
    points: int = setting(
        76_800, "in a camera frame; 3145728 is the real camera's", limits=(2000, 4_000_000)
    )
    frame_rate: float = setting(
        1.0,
        "frames a second; 0 captures only when called, as the real driver does",
        limits=(0, 200),
    )
    profile_rate: float = setting(
        320.0, "profiles a second, at 80 mm/s; 0 switches the profiler off", limits=(0, 5000)
    )
    pose_rate: float = setting(125.0, "poses a second", limits=(1, 1000))
    pose_delay: float = setting(0.0, "s by which poses arrive late", limits=(0, 5))
    sheet_length: float = setting(0.24, "m, along the passes", limits=(0.1, 0.6))
    passes: int = setting(2, "over the sheet, forward and backward in turn", limits=(1, 6))
    tf: bool = setting(False, "broadcast the arm and the camera on TF too")
