"""The parameters of each node."""

from dataclasses import Field, dataclass, fields
from typing import Any

from forge_perception.cycles.settings import CaptureSettings, FinishSettings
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
    restart_file: str = setting(
        "", "keeps the count of restarts, and the parameters that were set live; launch sets it"
    )


@dataclass(frozen=True)
class ArchiveSettings(Settings):
    output_dir: str = setting("", "folder for each scan's JSON, CSV and HTML", live=True)


@dataclass(frozen=True)
class RosSettings(Settings):
    """rclpy declares it, for every node."""

    use_sim_time: bool = setting(False, "follow /clock")


PARAMETERS: dict[str, tuple[type[Settings], ...]] = {
    "forging_segmenter": (StreamSettings, SegmenterSettings, CaptureSettings, NodeSettings),
    "hole_inspector": (
        ScanSettings,
        InspectorSettings,
        FinishSettings,
        ArchiveSettings,
        NodeSettings,
    ),
    "sim_cell": (CellSettings,),
}
FIELDS: dict[str, dict[str, "Field[Any]"]] = {
    node: {field.name: field for kind in (*kinds, RosSettings) for field in fields(kind)}
    for node, kinds in PARAMETERS.items()
}
