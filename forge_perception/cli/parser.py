"""The commands and their options. Nothing here imports NumPy or torch, so `--help` is instant."""

from argparse import ArgumentParser
from dataclasses import fields
from pathlib import Path
from typing import Any

from forge_perception import __version__
from forge_perception.cli.options import add_settings
from forge_perception.forging.settings import (
    DEFAULT_STAGE,
    SEAT_LIMITS,
    LocatorSettings,
    SegmenterSettings,
)
from forge_perception.holes.settings import InspectorSettings, ScanSettings
from forge_perception.settings import UNITS, PipelineSettings, StreamSettings
from forge_perception.sim.settings import CellSettings
from forge_perception.training.settings import (
    DataSettings,
    ForgingSource,
    HoleSource,
    PressSource,
    ScrapSource,
    TrainSettings,
)

EPILOG = (
    "Lengths in options are metres. Exit codes: 0 passed or done, 1 a part failed, "
    "2 error, 3 undecided."
)
SOURCES = {"forging": ForgingSource, "holes": HoleSource}
FORGING_DATA = ("classes", "label_field", "params")


def command(group: Any, name: str, runs: str, summary: str) -> ArgumentParser:
    """`runs` is `module.function` within this package."""
    parser: ArgumentParser = group.add_parser(
        name, help=summary, description=summary, epilog=EPILOG
    )
    parser.set_defaults(runs=runs)
    return parser


def family(group: Any, name: str, summary: str) -> Any:
    return group.add_parser(name, help=summary, description=summary).add_subparsers(
        required=True, metavar="WHAT"
    )


def add_out(parser: ArgumentParser, what: str, required: bool = True) -> None:
    parser.add_argument("--out", type=Path, required=required, metavar="PATH", help=what)
    parser.add_argument("--force", action="store_true", help="overwrite earlier results")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="print JSON, and nothing else, on standard output"
    )


def add_grid_pitch(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--grid-pitch",
        type=float,
        nargs=3,
        metavar="N",
        help="of a height map: m between columns, between rows, and of a stored value of 1",
    )


def add_inputs(parser: ArgumentParser, count: str = "+") -> None:
    parser.add_argument(
        "inputs", nargs=count, type=Path, metavar="INPUT", help="cloud file, folder or bag"
    )
    parser.add_argument(
        "--unit", choices=list(UNITS), help="of the input; by default from the file or its scale"
    )
    add_grid_pitch(parser)
    parser.add_argument("--topic", default="", help="the clouds' topic, if a bag has several")
    parser.add_argument(
        "--params",
        type=Path,
        action="append",
        metavar="FILE",
        help="ROS parameters file; may repeat",
    )
    parser.add_argument(
        "--node",
        default="",
        metavar="NAME",
        help="whose parameters, if --params has several cells'",
    )


def add_inspection(parser: ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("--pose-topic", default="", help="the poses' topic, if a bag has several")
    add_settings(parser, InspectorSettings)
    add_settings(parser, ScanSettings, skip=("unit", "auto_scan"))


def add_measuring(commands: Any) -> None:
    demo = command(commands, "demo", "demo.demo", "run both jobs on a simulated cell")
    demo.add_argument(
        "--out",
        type=Path,
        metavar="PATH",
        help="folder for the pictures; by default a new one under out/",
    )
    demo.add_argument("--no-ros", action="store_true", help="call the pipelines directly")

    segment = command(
        commands,
        "segment",
        "segment.segment",
        "label clouds of a die, and judge its stations",
    )
    add_inputs(segment)
    add_settings(segment, SegmenterSettings)
    add_settings(segment, StreamSettings, skip=("unit",))
    segment.add_argument(
        "--cloud", choices=("ply", "pcd"), default="ply", help="format of the labelled cloud"
    )
    add_out(segment, "folder for each frame's labelled cloud, JSON and picture", required=False)
    add_json(segment)

    inspect = command(
        commands,
        "inspect",
        "inspect.inspect",
        "measure round holes, and judge them against nominals",
    )
    add_inspection(inspect)
    inspect.add_argument(
        "--cloud", choices=("ply", "pcd"), help="also write the scan with its boundary labels"
    )
    add_out(inspect, "folder for each scan's HTML, JSON and CSV", required=False)
    add_json(inspect)

    study = command(
        commands,
        "study",
        "inspect.study",
        "bias, repeatability, Cg and Cgk; --nominals gives the reference diameters",
    )
    add_inspection(study)
    add_json(study)


def add_frames(parser: ArgumentParser) -> None:
    add_inputs(parser, "*")
    parser.add_argument(
        "--frames",
        type=int,
        default=0,
        metavar="N",
        help="to take from the live topic (default 1), or from the start of each bag (default 10)",
    )
    parser.add_argument(
        "--capture-service",
        default="/capture_point_cloud",
        help="called for a live frame, if it exists",
    )


def add_teaching(commands: Any) -> None:
    teach = command(
        commands,
        "teach",
        "die.teach",
        "add a station to the die file of --params, from frames of a good part in its seat; "
        "without INPUT, from the live --topic",
    )
    teach.add_argument("station", metavar="STATION", help="its name")
    add_frames(teach)
    teach.add_argument("--stage", default=DEFAULT_STAGE, help="the name of what sits there")
    teach.add_argument(
        "--mesh", type=Path, metavar="FILE", help="the part's CAD, as STL or any mesh"
    )
    teach.add_argument("--mesh-unit", choices=list(UNITS), help="by default from its scale")
    teach.add_argument(
        "--grasp",
        type=float,
        nargs=7,
        metavar="N",
        help="x y z qx qy qz qw of a frame on the taught part, in the camera's frame",
    )
    shared = tuple(f.name for f in fields(SegmenterSettings) if f.name not in ("die", *SEAT_LIMITS))
    add_settings(teach, SegmenterSettings, skip=shared)
    teach.add_argument("--force", action="store_true", help="replace a stage of that name")

    locate = command(commands, "locate", "locate.locate", "find each copy of a part in scenes")
    locate.add_argument("part", type=Path, metavar="PART", help="a scan of it, or a mesh")
    locate.add_argument(
        "inputs", nargs="+", type=Path, metavar="SCENE", help="cloud file or folder"
    )
    locate.add_argument("--unit", choices=list(UNITS), help="by default from the file or its scale")
    locate.add_argument("--part-unit", choices=list(UNITS), help="if PART has another")
    add_grid_pitch(locate)
    add_settings(locate, LocatorSettings)
    add_json(locate)


def add_calibrating(commands: Any) -> None:
    calibrate = family(commands, "calibrate", "write a parameters file from a calibration scan")
    die = command(
        calibrate,
        "die",
        "die.calibrate",
        "a die file, from frames of the empty die; without INPUT, from the live --topic",
    )
    add_frames(die)
    add_settings(die, PipelineSettings)
    add_out(die, "parameters file; the die file and a picture go beside it")
    for name, summary in {
        "edge": "edge_offset, from scans of a hole of known --diameter",
        "time-offset": "time_offset, from a bag with a forward and a backward pass",
        "hand-eye": (
            "hand_eye, from a bag of one hole scanned in five or more orientations, "
            "starting from a rough --hand-eye"
        ),
    }.items():
        parser = command(calibrate, name, f"calibrate.{name.replace('-', '_')}", summary)
        add_inspection(parser)
        if name != "time-offset":
            parser.add_argument(
                "--diameter",
                type=float,
                required=name == "edge",
                metavar="N",
                help="m, of the reference hole",
            )
        if name == "edge":
            parser.add_argument(
                "--diameter-sigma", type=float, default=2e-6, metavar="N", help="m, its uncertainty"
            )
        add_out(parser, "parameters file, which also keeps what --params gave")


def add_learning(commands: Any) -> None:
    simulate = family(commands, "simulate", "write simulated data with its truth")
    train = family(commands, "train", "train or fine-tune a model; the same command resumes it")
    evaluate = family(commands, "evaluate", "score a model on data that it has not seen")
    for job, source in SOURCES.items():
        unused = FORGING_DATA * (job == "holes")
        parser = command(
            simulate,
            job,
            f"learn.simulate_{job}",
            f"labelled {'frames' if job == 'forging' else 'scans'}",
        )
        add_settings(parser, source)
        parser.add_argument("--count", type=int, default=10, metavar="N", help="how many")
        add_out(parser, "folder")

        parser = command(
            train, job, f"learn.train_{job}", "PBNet" if job == "forging" else "CHBS-Net"
        )
        add_settings(parser, TrainSettings, skip=("workspace",) * (job == "holes"))
        add_settings(parser, source, skip=("points", "families", "effects", "pitch"))
        add_settings(parser, DataSettings, skip=unused)
        add_out(parser, "model file")

        parser = command(
            evaluate,
            job,
            f"learn.evaluate_{job}",
            "IoU per class" if job == "forging" else "errors, recall and intervals",
        )
        add_settings(parser, PipelineSettings)
        add_settings(parser, source)
        add_settings(parser, DataSettings, skip=unused)
        parser.add_argument(
            "--count", type=int, default=200, metavar="N", help="simulated frames or parts"
        )
        add_out(parser, "folder for pictures of the first few", required=False)
        add_json(parser)

    cell = command(
        simulate,
        "cell",
        "learn.simulate_cell",
        "sample files of the simulated cell, and its taught die",
    )
    add_settings(cell, CellSettings, skip=("frame_rate", "pose_rate", "pose_delay", "tf"))
    add_out(cell, "folder")

    seats = command(
        evaluate,
        "seats",
        "learn.evaluate_seats",
        "states and poses, in simulated presses that it teaches first",
    )
    add_settings(seats, PipelineSettings)
    add_settings(seats, PressSource)
    add_json(seats)

    verdicts = command(
        evaluate, "verdicts", "learn.evaluate_verdicts", "verdicts on simulated parts, good and bad"
    )
    add_settings(verdicts, PipelineSettings)
    add_settings(verdicts, ScrapSource)
    add_json(verdicts)

    ablation = command(
        evaluate,
        "ablation",
        "learn.ablation",
        "train `fast` without each of the paper's modules in turn, and score it",
    )
    ablation.add_argument("job", choices=list(SOURCES))
    add_settings(ablation, PipelineSettings, skip=("model",))
    ablation.add_argument("--steps", type=int, default=2000, metavar="N", help="of each training")
    ablation.add_argument(
        "--count", type=int, default=200, metavar="N", help="frames or parts scored"
    )
    ablation.add_argument("--seed", type=int, default=0, metavar="N", help="of every random choice")
    ablation.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="PATH",
        help="folder for the models; those in it are reused",
    )
    add_json(ablation)

    export = command(
        commands, "export", "learn.export", "write a model as TorchScript, for libtorch"
    )
    export.add_argument("job", choices=list(SOURCES))
    export.add_argument("--model", default="", help="model file; by default the shipped one")
    add_out(export, ".pt file")


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="forge-perception",
        description="Die-forging segmentation and hole measurement.",
        epilog=EPILOG,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    add_measuring(commands)
    add_calibrating(commands)
    add_teaching(commands)
    add_learning(commands)
    return parser
