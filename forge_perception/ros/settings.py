"""What only the nodes have to be told."""

from dataclasses import dataclass

from forge_perception.forging.settings import SegmenterSettings
from forge_perception.holes.settings import InspectorSettings, ScanSettings
from forge_perception.settings import Settings, StreamSettings, setting
from forge_perception.sim.settings import CellSettings


@dataclass(frozen=True)
class NodeSettings(Settings):
    autostart: bool = setting(True, "configure and activate without a lifecycle manager")
    stale_after: float = setting(
        5.0, "s without a cloud after which the diagnostics warn", limits=(0.1, 86400)
    )


@dataclass(frozen=True)
class CaptureSettings(Settings):
    capture_service: str = setting("", "the camera driver's service that takes a frame")
    capture_rate: float = setting(
        0.0, "calls of it a second; 0 calls it only for `~/capture`", limits=(0, 100), live=True
    )
    capture_timeout: float = setting(10.0, "s that a capture may take", limits=(0.1, 600))


@dataclass(frozen=True)
class ArchiveSettings(Settings):
    output_dir: str = setting("", "folder for each scan's JSON, CSV and HTML", live=True)


PARAMETERS: dict[str, tuple[type[Settings], ...]] = {
    "forging_segmenter": (StreamSettings, SegmenterSettings, CaptureSettings, NodeSettings),
    "hole_inspector": (ScanSettings, InspectorSettings, ArchiveSettings, NodeSettings),
    "sim_cell": (CellSettings,),
}
