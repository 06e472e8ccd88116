"""`simulate`, `train`, `evaluate` and `export`."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from forge_perception.arrays import Array
from forge_perception.cli.options import say, settings_of, show
from forge_perception.cli.overwrite import claim
from forge_perception.cloud.files import write_labeled
from forge_perception.errors import SettingsError
from forge_perception.evaluation.forging_scores import Forges, score_labels
from forge_perception.evaluation.hole_scores import held_out_scans, score_holes
from forge_perception.evaluation.presses import Presses
from forge_perception.evaluation.state_scores import score_bad_frames, score_occupancy, score_states
from forge_perception.evaluation.verdict_scores import SCORES, Trials
from forge_perception.forging.network.pbnet import PBNet
from forge_perception.forging.reference.calibrate import calibrate_die
from forge_perception.forging.segmenter import Segmenter
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.holes.inspector import HoleInspector
from forge_perception.holes.network.chbs_net import CHBSNet
from forge_perception.holes.settings import InspectorSettings
from forge_perception.models import script
from forge_perception.models.file import load_model
from forge_perception.params.file import write_params
from forge_perception.progress import tracked
from forge_perception.report.pictures import error_picture, holes_picture
from forge_perception.report.records import inspection_record
from forge_perception.sim.cell import CYCLE, SimulatedCell
from forge_perception.sim.forge import CONDITIONS
from forge_perception.sim.parts import FAMILIES, TEST_FAMILIES
from forge_perception.sim.scans import EFFECTS, Scan
from forge_perception.sim.settings import CellSettings
from forge_perception.training import datasets, jobs
from forge_perception.training.loop import rank
from forge_perception.training.settings import (
    SWITCHES,
    DataSettings,
    ForgingSource,
    HoleSource,
    PressSource,
    ScrapSource,
    TrainSettings,
)

PICTURES = 8


def families_of(text: str) -> tuple[str, ...]:
    families = tuple(text.replace(" ", "").split(",")) if text else TEST_FAMILIES
    if not set(families) <= set(FAMILIES):
        raise SettingsError(f"families must be among {', '.join(FAMILIES)}")
    return families


def forges_of(options: Namespace) -> Forges:
    source = settings_of(ForgingSource, options)
    families, conditions = families_of(source.families), CONDITIONS[source.conditions]
    return Forges(source.seed, families, jobs.part_of(source), source.points, conditions)


def scans_of(options: Namespace) -> Iterator[Scan]:
    source = settings_of(HoleSource, options)
    return held_out_scans(
        source.seed, options.count, EFFECTS[source.effects], source.pitch, jobs.sheet_of(source)
    )


def numbered(options: Namespace, name: str, total: int) -> list[Path]:
    paths = [options.out / name.format(number) for number in range(total)] if options.out else []
    claim(paths, options.force)
    return paths


def simulate_forging(options: Namespace) -> None:
    for path, frame in zip(
        numbered(options, "frame_{:04d}.ply", options.count),
        forges_of(options).frames(options.count),
        strict=True,
    ):
        write_labeled(path, frame.points, frame.labels)
    say(f"Wrote {options.count} frames to {options.out}")


def simulate_holes(options: Namespace) -> None:
    numbered(options, "part_{:04d}.json", options.count)
    for path, scan in zip(
        numbered(options, "part_{:04d}.ply", options.count), scans_of(options), strict=True
    ):
        datasets.write_scan(path, scan)
    say(f"Wrote {options.count} scans to {options.out}")


def write_cell(cell: SimulatedCell, folder: Path) -> Path:
    """Does what `calibrate die` and `teach` do, and returns the parameters file for both nodes."""
    die = calibrate_die([cell.calibration_frame.cloud])
    for (station, stage), frames in cell.teaching_frames.items():
        die = die.teach(station, [frame.cloud for frame in frames], stage)
    die.write(folder / "cell.cavity.npz")
    nodes: dict[str, dict[str, Any]] = {
        "forging_segmenter": {"work_frame": "die", "die": folder / "cell.cavity.npz"},
        "hole_inspector": cell.write_nominals(folder / "nominals.csv"),
    }
    write_params(folder / "cell.yaml", nodes)
    return folder / "cell.yaml"


def simulate_cell(options: Namespace) -> None:
    cell, folder = SimulatedCell(settings_of(CellSettings, options)), options.out
    frames = {"empty_die.ply": cell.calibration_frame}
    frames |= {f"frames/{k}_{step}.ply": cell.frame(k) for k, step in enumerate(CYCLE)}
    frames |= {
        f"{station}_{stage}/{k}.ply": frame
        for (station, stage), own in cell.teaching_frames.items()
        for k, frame in enumerate(own)
    }
    claim(
        [
            folder / name
            for name in (*frames, "sheet.ply", "nominals.csv", "cell.yaml", "cell.cavity.npz")
        ],
        options.force,
    )
    for name, frame in frames.items():
        write_labeled(folder / name, frame.cloud.reshape(-1, 3), frame.labels)
    if cell.settings.profile_rate:
        scan = cell.scan()
        write_labeled(folder / "sheet.ply", scan, 0 * scan[:, 0])
    say(f"Wrote the simulated cell's files, and its taught die in {write_cell(cell, folder)}")


def train(options: Namespace, job: str) -> None:
    claim([options.out], options.force)
    settings, data = settings_of(TrainSettings, options), settings_of(DataSettings, options)
    if job == "forging":
        jobs.train_forging(settings, settings_of(ForgingSource, options), data, options.out)
    else:
        jobs.train_holes(settings, settings_of(HoleSource, options), data, options.out)
    if rank() == 0:
        say(f"Wrote {options.out}", error=getattr(options, "json", False))


def train_forging(options: Namespace) -> None:
    train(options, "forging")


def train_holes(options: Namespace) -> None:
    train(options, "holes")


def forging_scores(options: Namespace) -> dict[str, Any]:
    segmenter, data = (
        Segmenter(settings_of(SegmenterSettings, options)),
        settings_of(DataSettings, options),
    )
    examples: Iterable[tuple[Array, Array]]
    if data.data:
        frames = datasets.LabelledFrames(
            data, settings_of(ForgingSource, options).unit, segmenter.classes
        )
        if frames.classes.names != segmenter.classes:
            raise SettingsError(
                f"the model's classes are {', '.join(segmenter.classes)}; --classes must name those"
            )
        segmenter.die = frames.die
        examples = map(frames.read, tracked(frames.paths, "frames"))
    else:
        examples = (
            (frame.points, frame.labels) for frame in forges_of(options).frames(options.count)
        )
    pictures = numbered(options, "errors_{:02d}.png", PICTURES)

    def draw(points: Array, truth: Array, labels: Array) -> None:
        if pictures:
            error_picture(pictures.pop(0), points, truth, labels, segmenter.classes)

    return {"data": data.data or "simulated"} | score_labels(segmenter, examples, draw)


def hole_scores(options: Namespace) -> dict[str, Any]:
    inspector, data, source = (
        HoleInspector(settings_of(InspectorSettings, options)),
        settings_of(DataSettings, options),
        settings_of(HoleSource, options),
    )
    paths = datasets.files_of(Path(data.data)) if data.data else []
    scans = (
        (datasets.read_scan(path, source.unit) for path in tracked(paths, "parts"))
        if paths
        else scans_of(options)
    )
    pictures = numbered(options, "holes_{:02d}.png", PICTURES)

    def drawn() -> Iterator[Scan]:
        for number, scan in zip(count(), scans, strict=False):
            if number < len(pictures):
                record = inspection_record(inspector.inspect(scan.points), {})
                holes_picture(
                    pictures[number],
                    scan.points,
                    record,
                    f"{len(record['holes'])} holes found, of {len(scan.rims)}",
                )
            yield scan

    return {"data": data.data or "simulated"} | score_holes(
        inspector, drawn(), not (paths or EFFECTS[source.effects].jitter)
    )


def evaluate_forging(options: Namespace) -> None:
    show(forging_scores(options), options.json)


def evaluate_holes(options: Namespace) -> None:
    show(hole_scores(options), options.json)


def evaluate_seats(options: Namespace) -> None:
    segmenter, source = (
        Segmenter(settings_of(SegmenterSettings, options)),
        settings_of(PressSource, options),
    )
    presses = Presses(
        source.seed,
        families_of(source.families),
        source.points,
        source.teaching_frames,
        source.teaching_points,
    )
    if source.frames == "occupancy":
        scores = score_occupancy(segmenter, presses, -(-source.count // 16))
    else:
        score = score_bad_frames if source.frames == "bad" else score_states
        scores = score(segmenter, presses, source.count)
    show({"data": "simulated"} | scores, options.json)


def evaluate_verdicts(options: Namespace) -> None:
    source = settings_of(ScrapSource, options)
    inspector = HoleInspector(settings_of(InspectorSettings, options))
    trials = Trials(inspector, source.seed, source.count, EFFECTS[source.effects], source.pitch)
    show({"data": "simulated"} | SCORES[source.parts](trials), options.json)


def ablation(options: Namespace) -> None:
    results = {}
    for without in ("", *SWITCHES[options.job]):
        name = f"without_{without}" if without else "whole"
        model = options.out / f"{options.job}_{name}_{options.steps}_{options.seed}.safetensors"
        if not model.exists():
            train(
                Namespace(**vars(options) | {"without": without, "out": model, "force": False}),
                options.job,
            )
        scoring = Namespace(**vars(options) | {"model": model, "out": None, "force": False})
        scores = forging_scores(scoring) if options.job == "forging" else hole_scores(scoring)
        results[name] = scores["iou"] | scores.get("ours", {})
    show({"data": "simulated", "steps": options.steps} | results, options.json)


def export(options: Namespace) -> None:
    model = (
        load_model(PBNet, options.model)
        if options.job == "forging"
        else load_model(CHBSNet, options.model)
    )
    claim([options.out], options.force, [model.path])
    script.export(model.network, options.out)
    say(f"Wrote {options.out}")
