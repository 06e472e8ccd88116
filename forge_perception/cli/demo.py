"""`demo`."""

from argparse import Namespace
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cli.learn import write_cell
from forge_perception.cli.options import FAILED, PASSED, say
from forge_perception.errors import ForgeError
from forge_perception.evaluation.hole_scores import Tally
from forge_perception.evaluation.metrics import Confusion
from forge_perception.forging.network.architecture import CLASSES
from forge_perception.forging.segmenter import Segmenter
from forge_perception.holes.inspector import HoleInspector
from forge_perception.holes.measure.circle import Circle
from forge_perception.params.values import read_params
from forge_perception.report.pictures import frames_picture, holes_picture
from forge_perception.report.records import hole_table, table_record
from forge_perception.sim.cell import CYCLE, SimulatedCell
from forge_perception.sim.settings import CellSettings

Answer = tuple[str, str, Array]


def run_directly(cell: SimulatedCell, params: Path) -> tuple[dict[int, Answer], Answer]:
    segmenter = Segmenter(die=read_params(params, "forging_segmenter")["die"])
    results = [segmenter.segment(cell.frame(number).cloud) for number in range(len(CYCLE))]
    inspection = HoleInspector(nominals=read_params(params, "hole_inspector")["nominals"]).inspect(
        cell.scan()
    )
    frames = {
        k: (str(each.state), each.reason, each.labels.view([("label", "u1")]))
        for k, each in enumerate(results)
    }
    return frames, (str(inspection.verdict), inspection.reason, hole_table(inspection))


def report_frames(cell: SimulatedCell, frames: dict[int, Answer], picture: Path) -> bool:
    say(f"\nforging_segmenter\n  {'simulated':<20}{'true state':<12}{'state':<12}reason")
    confusion, panels, right = Confusion(CLASSES), [], True
    for number, (state, reason, table) in sorted(frames.items()):
        frame, step = cell.frame(number), list(CYCLE)[number].replace("_", " ")
        confusion.add(frame.labels, table["label"])
        say(f"  {step:<20}{frame.state:<12}{state:<12}{reason}")
        panels.append((frame.points, table["label"], f"{step}: {state}"))
        right &= state == frame.state
    say(f"  mIoU of forging and cavity: {confusion.iou()['mean']:.1f}")
    frames_picture(picture, panels, CLASSES)
    return right


def report_holes(
    cell: SimulatedCell, verdict: str, reason: str, table: Array, picture: Path
) -> bool:
    say(
        f"\nhole_inspector: {verdict} ({reason})\n"
        f"  {'true diameter':>16}{'measured':>12}{'centre error':>15}   in mm"
    )
    record, tally = table_record(table), Tally()
    found = [
        Circle(np.array(hole["center"]), np.array(hole["normal"]), hole["radius"])
        for hole in record["holes"]
    ]
    for true, hole in tally.add(cell.holes, found):
        say(
            f"  {true.radius * 2e3:16.3f}{hole.radius * 2e3:12.3f}"
            f"{np.linalg.norm(hole.center - true.center) * 1e3:15.3f}"
        )
    say(f"  {len(tally.errors)} of {tally.holes} holes found, and {tally.false} false")
    holes_picture(picture, cell.scan(), record, f"{verdict}: {reason}")
    return len(tally.errors) == tally.holes and not tally.false


def demo(options: Namespace) -> int:
    folder = options.out or next(
        path for k in count(1) if not (path := Path("out", f"demo_{k}")).exists()
    )
    if any(
        (folder / name).exists()
        for name in ("cell.yaml", "nominals.csv", "forging.png", "holes.png")
    ):
        raise ForgeError(f"{folder}: holds earlier results; choose another --out")
    cell = SimulatedCell(CellSettings())
    say("Teaching the simulated cell's die.")
    params = write_cell(cell, folder)
    if options.no_ros or not find_spec("rclpy"):
        say(
            f"{'As asked' if options.no_ros else 'rclpy is not installed, so'} the pipelines "
            "run directly, without ROS."
        )
        frames, scan = run_directly(cell, params)
    else:
        from forge_perception.ros.demo import run_cell

        say(
            "Running sim_cell, forging_segmenter and hole_inspector as processes, "
            "over DDS on this host."
        )
        frames, scan = run_cell(params, len(CYCLE), folder / "nodes.log")
    right = report_frames(cell, frames, folder / "forging.png") & report_holes(
        cell, *scan, folder / "holes.png"
    )
    say(f"\nPictures: {folder / 'forging.png'} and {folder / 'holes.png'}")
    return PASSED if right else FAILED
