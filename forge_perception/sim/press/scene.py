"""What is in a press at one moment, and the frame that the camera takes of it."""

from dataclasses import dataclass, field

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply
from forge_perception.sim.meshes import Mesh
from forge_perception.sim.press.placement import Workpiece

NOTHING, EXTRA = -1, -2  # in Frame.owners, beside the stations' numbers


@dataclass(frozen=True)
class Scene:
    pieces: dict[str, Workpiece]  # by station; one that is left out is empty
    extra: Mesh | None = None  # something that does not belong in the press
    extra_is_workpiece: bool = False
    die_shift: Array = field(default_factory=lambda: np.zeros(3))  # m, with what lies on it
    camera_shift: Array = field(default_factory=lambda: np.zeros(3))


@dataclass(frozen=True)
class StationTruth:
    state: str  # empty, seated or misplaced
    piece: Workpiece | None

    @property
    def stage(self) -> str | None:
        return self.piece.stage if self.piece else None

    @property
    def pose(self) -> Array | None:
        """(4, 4) of the workpiece in the press's frame."""
        return self.piece.pose if self.piece else None


@dataclass(frozen=True)
class Frame:
    cloud: Array  # (rows, columns, 3) float32 in the camera's frame, NaN where invalid
    sensor_pose: Array  # (4, 4) of the camera in the press's frame, drift included
    labels: Array  # (rows * columns,)
    owners: Array  # (rows * columns,) the station whose workpiece was measured, NOTHING or EXTRA
    stations: dict[str, StationTruth]
    fault: str | None = None  # the kind of a bad frame
    fault_station: str | None = None  # where that is, if at a station

    @property
    def points(self) -> Array:
        """(rows * columns, 3) in the press's frame."""
        return apply(self.sensor_pose, self.cloud.reshape(-1, 3)).astype(np.float32)

    @property
    def state(self) -> str:
        states = {truth.state for truth in self.stations.values()}
        if "misplaced" in states:
            return "misplaced"
        if self.fault:
            return "unknown"
        return "seated" if "seated" in states else "empty"
