"""A judged frame's stations as standard messages."""

from typing import Any

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import to_pose
from forge_perception.forging.result import Body, Judgement, State, StationResult
from forge_perception.ros.messages import ERROR, OK, WARN, status_of, transform_message

LEVELS = {State.EMPTY: OK, State.SEATED: OK, State.MISPLACED: WARN, State.UNKNOWN: ERROR}
POSE_KEYS = ("x", "y", "z", "qx", "qy", "qz", "qw")


def workpiece_values(body: Body | None) -> dict[str, Any]:
    if body is None or body.seat is None:
        return {}
    measures = {
        f"seat_{name}": getattr(body.seat, name) for name in ("offset", "lift", "yaw", "tilt")
    }
    return {"symmetry": body.symmetry, "confidence": body.confidence} | measures


def summary_values(judgement: Judgement) -> dict[str, Any]:
    return {
        "code": judgement.code.code,
        "clear": str(judgement.clear).lower(),
        "stations": ",".join(judgement.stations),
    }


def station_status(node: str, name: str, station: StationResult, to_header: Array) -> Any:
    """`to_header` takes the input's frame to the header's."""
    values: dict[str, Any] = {
        "station": name,
        "state": station.state,
        "stage": station.stage or "",
        "reason": station.detail,
        "code": station.reason.code,
    }
    if station.pose is not None:
        values |= dict(zip(POSE_KEYS, to_pose(to_header @ station.pose).tolist(), strict=True))
    values |= workpiece_values(station.workpiece)
    values |= {f"limit_{key.removeprefix('seat_')}": each for key, each in station.limits.items()}
    return status_of(f"{node}/{name}", LEVELS[station.state], str(station.state), values)


def station_transforms(header: Any, prefix: str, judgement: Judgement) -> list[Any]:
    return [
        transform_message(header, f"{prefix}/{name}", station.pose)
        for name, station in judgement.stations.items()
        if station.pose is not None
    ]
