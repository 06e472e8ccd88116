"""The `hole_inspector` node."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any

from geometry_msgs.msg import PoseArray, PoseStamped
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

from forge_perception.cloud.points import MAX_POINTS
from forge_perception.cloud.timeline import SECOND
from forge_perception.cloud.transforms import axes_about, rigid
from forge_perception.cycles.answers import Reply
from forge_perception.cycles.settings import FinishSettings
from forge_perception.holes.inspector import HoleInspector, nominals_of
from forge_perception.holes.result import Inspection
from forge_perception.holes.scan.assembly import ScanAssembler
from forge_perception.holes.scan.collector import Scan
from forge_perception.holes.scan.inspection import inspect_scan
from forge_perception.holes.settings import InspectorSettings, ScanSettings
from forge_perception.params.file import Section
from forge_perception.params.nodes import ArchiveSettings
from forge_perception.report.page import file_stem, write_inspection
from forge_perception.report.records import hole_table, inspection_record, scan_source
from forge_perception.ros import heap, messages
from forge_perception.ros.base import MAX_BACKLOG, PerceptionNode
from forge_perception.ros.intake import Intake
from forge_perception.ros.markers import Drawing, hole_markers
from forge_perception.ros.messages import ERROR, OK, WARN, header_at
from forge_perception.ros.typed import TYPES, holes_message
from forge_perception.settings import Settings

LEVELS = {"pass": OK, "measured": OK, "fail": WARN, "undecided": WARN}
MAX_WAITING_POINTS = 2 * MAX_POINTS
Part = tuple[InspectorSettings, str]  # the settings and the output folder


class HoleInspectorNode(PerceptionNode):
    depth, tick_period, answer_topic = 20_000, 0.02, "verdict"
    pipeline: HoleInspector

    def __init__(self, files: Sequence[list[Section]] = ()) -> None:
        self.disk_trouble = ""
        super().__init__("hole_inspector", files)
        self.counts["dropped_profiles"] = 0
        self.serve("start_scan", self.start_scan)
        self.serve("finish_scan", self.finish_scan)

    def check(self, settings: Settings) -> None:
        if isinstance(settings, InspectorSettings):
            nominals_of(settings)

    def changed(self) -> None:
        if self.intake:
            self.assembler.cycles.set_part(self.part(), self.now())

    def build(self) -> dict[str, Any]:
        self.pipeline = HoleInspector(self.sharing_cores(self.parameters[InspectorSettings]))
        outputs = {
            "hole_table": PointCloud2,
            "labeled": PointCloud2,
            "hole_poses": PoseArray,
            "markers": MarkerArray,
        }
        return outputs | ({"holes": TYPES.HoleArray} if TYPES else {})

    def begin(self) -> None:
        settings = self.parameters[ScanSettings]
        self.assembler = ScanAssembler(settings, self.frames, self.part())
        self.waiting_points = 0
        self.poses: Intake | None = None
        self.undo.append(partial(self.assembler.abandon, "the node was deactivated"))
        if settings.pose_source == "topic":
            self.poses = Intake(self, PoseStamped, "~/pose", 5000, self.assembler.track.add_pose)
            self.undo.append(self.poses.close)
            self.every(0.1, self.poses.follow)
        if settings.pose_source == "tf" or settings.work_frame:
            self.listen_to_tf(self.assembler.track.transforms_came)

    def receive(self, message: Any) -> None:
        self.assembler.add_cloud(message, self.now())
        if self.assembler.finished:
            self.submit_scans()

    def drain(self) -> None:
        for intake in (self.poses, self.tf and self.tf.moving, self.intake):
            if intake:
                intake.drain()

    def start_scan(self, reply: Reply) -> None:
        self.drain()
        self.assembler.cycles.start(self.now(), reply, self.parameters[FinishSettings])

    def finish_scan(self, reply: Reply) -> None:
        self.drain()
        self.assembler.cycles.finish(self.now(), reply, self.parameters[FinishSettings])

    def part(self) -> Part:
        return self.parameters[InspectorSettings], self.parameters[ArchiveSettings].output_dir

    def tick(self) -> None:
        self.drain()
        self.submit_scans()

    def submit_scans(self) -> None:
        for scan in self.assembler.advance(self.now()):
            if self.waiting_points + scan.size > MAX_WAITING_POINTS:
                error = "scans come faster than they are inspected"
                scan = Scan(scan.stamp, scan.frame, error=error, ticket=scan.ticket)
            if len(self.worker.jobs) < MAX_BACKLOG or scan.ticket.replies:
                self.waiting_points += scan.size
                self.worker.submit(partial(self.process, scan))
                if scan.profiles:  # the arm is now between scans, so the time is free
                    self.worker.submit(heap.release)
        self.counts["rejected_clouds"] = self.assembler.cycles.rejected

    def release_points(self, count: int) -> None:
        self.waiting_points -= count

    def faults(self) -> list[str]:
        collector, causes = self.assembler.open, [self.disk_trouble]
        if collector and (window := self.assembler.cycles.window):
            causes += [collector.error, "" if window.newest else window.rejected]
        if collector and collector.profiles:
            track = self.assembler.track
            lag = collector.stamp + self.assembler.offset - track.timeline.newest
            if lag > SECOND // 2 or track.trouble:
                cause = self.poses and self.poses.silence(1.0)
                cause = cause or track.why_unknown(collector.stamp)
                causes.append(f"profiles have no pose: {cause}")
            elif collector.dropped > 0.02 * collector.profiles:
                causes.append(f"profiles are being dropped: {collector.drop_cause}")
        return [cause for cause in causes if cause]

    def process(self, scan: Scan) -> None:
        ticket, size = scan.ticket, scan.size
        settings, output_dir = ticket.part
        self.cycle += 1
        self.counts["dropped_profiles"] += scan.dropped
        inspection = None
        try:
            scan, inspection = inspect_scan(
                self.pipeline,
                scan,
                self.parameters[ScanSettings].work_frame,
                self.lookup,
                **asdict(settings),
            )
            self.times, verdict, reason = (
                inspection.times,
                str(inspection.verdict),
                inspection.reason,
            )
        except Exception as error:
            verdict, reason = "error", self.explain(error)
        header = header_at(scan.stamp, scan.frame)
        if inspection:
            self.archive(scan, inspection, output_dir)
            self.publish_holes(header, inspection)
        values = {"serial": settings.serial, "profiles": scan.profiles, "dropped": scan.dropped}
        values |= {"holes": len(inspection.holes)} if inspection else {}
        self.announce(header, verdict, reason, LEVELS.get(verdict, ERROR), values, ticket.replies)
        self.on_executor(partial(self.release_points, size))
        if inspection:
            labels = partial(inspection.labels, scan.points)
            self.offer("markers", lambda: hole_markers(header, inspection))
            self.offer("labeled", lambda: messages.labeled_message(header, scan.points, labels()))
        else:
            self.offer("markers", lambda: Drawing(header).message)

    def archive(self, scan: Scan, inspection: Inspection, output_dir: str) -> None:
        self.disk_trouble = ""
        if output_dir:
            source = scan_source(scan, self.parameters[ScanSettings]) | {
                "source": self.get_fully_qualified_name(),
                "cycle": self.cycle,
            }
            made = f"{datetime.now(timezone.utc):%Y%m%dT%H%M%S_%f}"
            stem = f"{made}_{self.cycle}_{file_stem(inspection.settings.serial)}"
            try:
                write_inspection(
                    Path(output_dir).expanduser(),
                    stem.rstrip("_"),
                    inspection_record(inspection, source),
                    scan.points,
                )
            except Exception as error:  # the result is published whatever becomes of its files
                self.disk_trouble = (
                    f"cycle {self.cycle} could not be written to {output_dir}: {error}"
                )
                self.get_logger().error(self.disk_trouble)

    def publish_holes(self, header: Any, inspection: Inspection) -> None:
        poses = (
            messages.pose_message(rigid(axes_about(hole.normal), hole.center))
            for hole in inspection.holes
        )
        self.offer("hole_table", lambda: messages.table_message(header, hole_table(inspection)))
        self.offer("holes", lambda: holes_message(header, self.cycle, inspection))
        self.offer("hole_poses", lambda: PoseArray(header=header, poses=list(poses)))
