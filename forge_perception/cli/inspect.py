"""`inspect` and `study`."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from forge_perception.arrays import Array
from forge_perception.cli.batch import Batch, Item, bag_unit, input_paths, read_file
from forge_perception.cli.options import FAILED, PASSED, UNDECIDED, node_params, say, settings_of
from forge_perception.cloud.bags import Bag
from forge_perception.cloud.files import is_bag, write_labeled
from forge_perception.cloud.frames import RecordedFrames
from forge_perception.errors import SettingsError
from forge_perception.holes.inspector import HoleInspector
from forge_perception.holes.result import Inspection
from forge_perception.holes.scan.collector import Scan
from forge_perception.holes.scan.inspection import inspect_scan
from forge_perception.holes.scan.replay import replay_scans
from forge_perception.holes.settings import InspectorSettings, ScanSettings
from forge_perception.holes.tolerance import statistics as gauge
from forge_perception.progress import tracked
from forge_perception.report.page import SUFFIXES, write_inspection
from forge_perception.report.records import (
    Record,
    hole_rows,
    inspection_record,
    scan_source,
    to_json,
)

CODES = {"pass": PASSED, "measured": PASSED, "fail": FAILED, "undecided": UNDECIDED}


class Inputs:
    """The scans that a command's options name, and the inspector that they describe."""

    def __init__(self, options: Namespace, **overrides: float) -> None:
        self.options, self.params = options, node_params(options, "hole_inspector")
        self.scan_settings = replace(
            settings_of(ScanSettings, options, self.params), auto_scan=True
        )
        self.inspector = HoleInspector(
            settings_of(InspectorSettings, options, self.params), **overrides
        )

    def scans(self, path: Path) -> Iterator[tuple[Scan, RecordedFrames, Record]]:
        with Bag(path) as bag:
            frames, facts = RecordedFrames(), bag_unit(bag, self.options, self.params)
            settings = replace(self.scan_settings, unit=facts["unit"])
            for scan in replay_scans(
                bag, frames, settings, self.options.topic, self.options.pose_topic
            ):
                yield scan, frames, facts

    def from_file(self, path: Path) -> tuple[Record, Array, Inspection]:
        cloud, facts = read_file(path, self.options)
        return (
            facts,
            cloud.points,
            self.inspector.inspect(cloud.points, may_be_mirrored=cloud.may_be_mirrored),
        )

    def from_scan(
        self, scan: Scan, frames: RecordedFrames, facts: Record
    ) -> tuple[Record, Array, Inspection]:
        scan, inspection = inspect_scan(
            self.inspector, scan, self.scan_settings.work_frame, frames.pose
        )
        return facts | scan_source(scan, self.scan_settings), scan.points, inspection

    def items(self, path: Path) -> Iterator[Item]:
        if is_bag(path):
            for number, found in enumerate(self.scans(path), 1):
                yield Item(number, partial(self.from_scan, *found))
        else:
            yield Item(None, partial(self.from_file, path))

    def inspections(self) -> list[Inspection]:
        """For the commands that need every scan, and so stop at a bad one."""
        return [
            item.run()[2]
            for path in tracked(input_paths(self.options), "inputs")
            for item in self.items(path)
        ]


def table(record: Record) -> str:
    lines = [f"  {record['verdict']}: {record['reason']}"]
    if rows := hole_rows(record):
        lines.append(
            f"  {'hole':<8}{'x mm':>10}{'y mm':>10}{'z mm':>10}{'diameter mm':>19}  verdict"
        )
    for row in rows:
        place = "".join(f"{row[f'{axis}_mm']:10.3f}" for axis in "xyz")
        size = (
            f"{row['diameter_mm']:.3f} +-{row['diameter_u95_mm']:.3f}" if row["diameter_mm"] else ""
        )
        lines.append(
            f"  {row['name']:<8}{place}{size:>19}  {row['verdict']}"
            + (f": {row['reason']}" if row["reason"] else "")
        )
    return "\n".join(lines)


def inspect(options: Namespace) -> int:
    cloud_suffix = [f".boundary.{options.cloud}"] if options.cloud else []
    batch = Batch(options, [f".holes{suffix}" for suffix in SUFFIXES] + cloud_suffix)
    inputs = Inputs(options)

    def finish(
        source: str, stem: str, facts: Record, points: Array, inspection: Inspection
    ) -> tuple[Record, str, int]:
        record = inspection_record(inspection, {"source": source} | facts)
        if options.out:
            for suffix in cloud_suffix:
                write_labeled(options.out / (stem + suffix), points, inspection.labels(points))
            write_inspection(options.out, f"{stem}.holes", record, points)
        return record, table(record), CODES[inspection.verdict]

    return batch.run(inputs.items, finish)


def study(options: Namespace) -> int:
    inputs = Inputs(options)
    if not inputs.inspector.settings.nominals:
        raise SettingsError(
            "a study needs --nominals, with each hole's reference diameter and tolerance"
        )
    results = gauge.study(inputs.inspections())
    lines = [
        f"{'hole':<8}{'scans':>6}{'reference mm':>14}{'bias mm':>10}{'sigma mm':>10}"
        f"{'Cg':>7}{'Cgk':>7}"
    ]
    for each in results:
        sizes = (
            f"{each.reference * 1e3:14.4f}{each.bias * 1e3:10.4f}{each.repeatability * 1e3:10.4f}"
        )
        lines.append(f"{each.name:<8}{each.scans:6}{sizes}{each.cg:7.2f}{each.cgk:7.2f}")
    capable = min(each.cgk for each in results) >= gauge.CAPABLE
    lines.append(
        f"{'Capable' if capable else 'Not capable'}, at a limit of {gauge.CAPABLE} for Cgk."
    )
    if min(each.scans for each in results) < gauge.USUAL_SCANS:
        lines.append(f"A type 1 study usually takes {gauge.USUAL_SCANS} scans or more.")
    say("\n".join(lines), error=options.json)
    if options.json:
        print(to_json({"capable": capable, "holes": [asdict(each) for each in results]}))
    return PASSED if capable else FAILED
