"""Results as RViz markers."""

from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, rigid
from forge_perception.forging.result import Segmentation
from forge_perception.forging.segmenter import Segmenter
from forge_perception.holes.measure.circle import Circle
from forge_perception.holes.result import Inspection
from forge_perception.report import colors
from forge_perception.report.records import hole_verdicts
from forge_perception.ros.messages import pose_message, xyz

CORNERS = np.array([[k & 1, k >> 1 & 1, k >> 2] for k in range(8)]) - 0.5
BOX_EDGES = CORNERS[
    [k for low in range(8) for bit in (1, 2, 4) if not low & bit for k in (low, low | bit)]
]


class Drawing:
    """Replaces whatever was drawn before it."""

    def __init__(self, header: Any) -> None:
        self.header = header
        self.message = MarkerArray(markers=[Marker(header=header, action=Marker.DELETEALL)])

    def add(
        self,
        group: str,
        kind: int,
        color: str,
        pose: Array,
        scale: tuple[float, float, float],
        **more: Any,
    ) -> None:
        red, green, blue = colors.rgb(color).tolist()
        marker = Marker(
            header=self.header, ns=group, id=len(self.message.markers), type=kind, **more
        )
        marker.pose, marker.scale = pose_message(pose), xyz(Vector3, scale)
        marker.color = ColorRGBA(r=red, g=green, b=blue, a=1.0)
        self.message.markers.append(marker)

    def box(self, group: str, color: str, pose: Array, extent: Array) -> None:
        self.add(
            group,
            Marker.LINE_LIST,
            color,
            pose,
            (0.0015, 0, 0),
            points=[xyz(Point, p) for p in BOX_EDGES * extent],
        )

    def text(self, group: str, color: str, place: Array, text: str, height: float) -> None:
        # RViz takes scale.x as the width of a space.
        self.add(
            group,
            Marker.TEXT_VIEW_FACING,
            color,
            rigid(translation=place),
            (height / 3, 0, height),
            text=text,
        )

    def ring(self, color: str, circle: Circle, text: str) -> None:
        rim = [xyz(Point, point) for point in circle.points(np.linspace(0, 2 * np.pi, 33))]
        self.add("holes", Marker.LINE_STRIP, color, rigid(), (0.001, 0, 0), points=rim)
        self.text("diameters", color, circle.center + 0.012 * circle.normal, text, 0.008)


def scene_markers(header: Any, result: Segmentation, segmenter: Segmenter, to_header: Array) -> Any:
    """`to_header` takes the input's frame to the header's."""
    drawing, die, workspace = Drawing(header), segmenter.die, segmenter.workspace
    from_work = to_header @ np.linalg.inv(result.sensor_pose)
    from_die = to_header @ np.linalg.inv(die.sensor_pose) if die and die.has_camera else from_work
    middle = from_die @ rigid(translation=workspace.mean(0))
    drawing.box("workspace", colors.GREY, middle, workspace[1] - workspace[0])
    for cavity in result.cavities:
        drawing.box("cavities", colors.BLUE, from_work @ cavity.pose, cavity.extent)
    for (name, station), seat in zip(
        result.stations.items(), die.seats if die else (), strict=False
    ):
        color, place = colors.STATES[station.state], seat.points.mean(0)
        place[2] = seat.points[:, 2].max() + 0.03
        drawing.text("stations", color, apply(from_die, place), f"{name}: {station.state}", 0.02)
        if body := station.workpiece:
            drawing.box("workpieces", color, to_header @ body.pose @ body.box, body.extent)
    top = np.array([0, 0, 0.15 + (die.bounds[1, 2] if die else 0)])
    drawing.text(
        "state", colors.STATES[result.state], apply(from_die, top), str(result.state), 0.04
    )
    return drawing.message


def hole_markers(header: Any, inspection: Inspection) -> Any:
    drawing = Drawing(header)
    for hole, (name, verdict) in zip(inspection.holes, hole_verdicts(inspection), strict=True):
        text = f"{name} {hole.diameter * 1e3:.2f} mm".strip()
        drawing.ring(colors.VERDICTS[verdict], Circle(hole.center, hole.normal, hole.radius), text)
    for check in inspection.checks:
        if check.hole is None and inspection.part_pose is not None:
            circle = Circle(
                check.center,
                inspection.part_pose[:3, :3] @ check.nominal.normal,
                check.nominal.diameter / 2,
            )
            drawing.ring(
                colors.VERDICTS[check.verdict], circle, f"{check.nominal.name} {check.verdict}"
            )
    return drawing.message
