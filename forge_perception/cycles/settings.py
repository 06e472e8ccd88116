"""How long a cycle waits for its data."""

from dataclasses import dataclass

from forge_perception.settings import Settings, setting


@dataclass(frozen=True)
class CaptureSettings(Settings):
    capture_service: str = setting("", "the camera driver's service that takes a frame")
    capture_rate: float = setting(
        0.0, "calls of it a second; 0 calls it only for `~/capture`", limits=(0, 100), live=True
    )
    capture_timeout: float = setting(10.0, "s that a capture may take", limits=(0.1, 600))
    shared_camera: bool = setting(
        True, "other programs may call it too, so capture again when a frame may be theirs"
    )


@dataclass(frozen=True)
class FinishSettings(Settings):
    finish_timeout: float = setting(
        5.0, "s that `finish_scan` waits for data that is late", limits=(0.1, 600), live=True
    )
    min_surfaces: int = setting(
        1, "surfaces that `finish_scan` waits for, unless profiles come", limits=(1, 64), live=True
    )
