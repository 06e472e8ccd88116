"""Results in the types of forge_perception_msgs, where that package is built."""

import math
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Vector3

from forge_perception.arrays import Array
from forge_perception.forging.result import Body, Judgement, Seat, Segmentation, StationResult
from forge_perception.holes.result import Inspection
from forge_perception.report.records import FIGURES, hole_verdicts
from forge_perception.ros.messages import pose_message, xyz

TYPES: Any = (
    import_module("forge_perception_msgs.msg") if find_spec("forge_perception_msgs") else None
)
GAUGED = ("pin", "min_size", "max_size", "size_sigma", "floor_depth")


def body_message(body: Body, to_header: Array) -> Any:
    seat = body.seat or Seat(math.nan, math.nan, math.nan, math.nan)
    return TYPES.Body(
        pose=pose_message(to_header @ body.pose),
        extent=xyz(Vector3, body.extent),
        confidence=body.confidence,
        symmetry=body.symmetry,
        seat_offset=seat.offset,
        seat_yaw=seat.yaw,
        seat_tilt=seat.tilt,
    )


def station_message(name: str, station: StationResult, to_header: Array) -> Any:
    body, limits = station.workpiece, station.limits
    return TYPES.Station(
        name=name,
        state=str(station.state),
        stage=station.stage or "",
        code=station.reason.code,
        reason=station.detail,
        has_pose=body is not None,
        workpiece=body_message(body, to_header) if body else TYPES.Body(),
        seat_lift=body.seat.lift if body and body.seat else math.nan,
        offset_limit=float(limits["seat_offset"]),
        lift_limit=float(limits["seat_lift"]),
        angle_limit=math.radians(limits["seat_angle_deg"]),
    )


def scene_message(header: Any, cycle: int, result: Judgement, to_header: Array) -> Any:
    """`to_header` takes the input's frame to the header's."""
    message = TYPES.Scene(
        header=header,
        cycle=cycle,
        state=str(result.state),
        reason=result.reason,
        code=result.code.code,
        clear=result.clear,
        stations=[station_message(*each, to_header) for each in result.stations.items()],
    )
    if isinstance(result, Segmentation):
        from_work = to_header @ np.linalg.inv(result.sensor_pose)
        message.workpieces = [body_message(body, from_work) for body in result.workpieces]
        message.cavities = [body_message(body, from_work) for body in result.cavities]
    return message


def holes_message(header: Any, cycle: int, inspection: Inspection) -> Any:
    holes = [
        TYPES.Hole(
            name=name,
            verdict=verdict,
            center=xyz(Point, hole.center),
            normal=xyz(Vector3, hole.normal),
            **{figure: float(getattr(hole, figure)) for figure in (*FIGURES, *GAUGED)},
            inside=str(hole.inside),
        )
        for hole, (name, verdict) in zip(inspection.holes, hole_verdicts(inspection), strict=True)
    ]
    return TYPES.HoleArray(
        header=header,
        cycle=cycle,
        serial=inspection.settings.serial,
        verdict=str(inspection.verdict),
        reason=inspection.reason,
        code=inspection.code.code,
        holes=holes,
        missing=[check.nominal.name for check in inspection.checks if check.verdict == "missing"],
        not_scanned=[
            check.nominal.name for check in inspection.checks if check.verdict == "not scanned"
        ],
    )
