"""Through the Python API."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import peers
from benchmarks.timing import report, timed
from forge_perception import HoleInspector, Segmenter, read_cloud
from forge_perception.arrays import Array
from forge_perception.cloud.files import write_labeled
from forge_perception.cloud.points import as_points
from forge_perception.cloud.transforms import rigid
from forge_perception.evaluation.forging_scores import Forges
from forge_perception.evaluation.hole_scores import Tally, held_out_scans
from forge_perception.evaluation.metrics import Confusion
from forge_perception.forging.network.architecture import CLASSES, PRESETS
from forge_perception.forging.network.pbnet import PBNet
from forge_perception.forging.preprocess.crop import crop_and_level
from forge_perception.holes.measure.circle import Circle
from forge_perception.models.script import inference
from forge_perception.sim.forge import CONDITIONS
from forge_perception.sim.mech_eye import FULL_FRAME
from forge_perception.sim.parts import TEST_FAMILIES
from forge_perception.sim.scans import EFFECTS, scan_sheet
from forge_perception.sim.sheets import random_sheet


def labelled_frames(seed: int, points: int, count: int) -> tuple[list[Array], list[Array]]:
    frames = [
        (each.points, each.labels)
        for each in Forges(seed, TEST_FAMILIES, None, points, CONDITIONS["mixed"]).frames(count)
    ]
    return [points for points, _ in frames], [labels for _, labels in frames]


def miou(truths: list[Array], labels: Any) -> str:
    confusion = Confusion(CLASSES)
    for truth, given in zip(truths, labels, strict=False):
        confusion.add(truth, given)
    return f"mIoU {confusion.iou()['mean']:.2f}"


def samples_of(clouds: list[Array], segmenter: Segmenter) -> tuple[list[Array], list[Array]]:
    """What the network is given of sparse clouds, and the rows that it comes from."""
    views = [crop_and_level(as_points(cloud), rigid(), segmenter.extent) for cloud in clouds]
    return [view.points for view in views], [view.index for view in views]


def sample_scores(network: Any, points: Array, device: str = "cpu") -> Array:
    with inference():
        frame = torch.zeros(len(points), dtype=torch.long, device=device)
        return network(torch.from_numpy(points).to(device), frame)[0].cpu().numpy()


def forging(seed: int) -> None:
    segmenter = Segmenter(device="cpu")
    clouds, truths = labelled_frames(seed, 10_000, 200)
    timing = timed(lambda cloud: segmenter.segment(cloud).labels, clouds)
    report("segment, 10,000 points", timing, miou(truths, timing.results))

    samples, rows = samples_of(clouds, segmenter)
    inside = [truth[index] for truth, index in zip(truths, rows, strict=True)]

    def network_row(name: str, job: Any, trained: bool = True, count: int = len(rows)) -> None:
        timing = timed(job, samples[:count])
        report(
            name,
            timing,
            miou(inside, (each.argmax(1) for each in timing.results)) if trained else "untrained",
        )

    network_row("  its network alone", partial(sample_scores, segmenter.network))
    session = peers.onnx_session()
    network_row(
        "  peer: that network in ONNX Runtime",
        lambda points: session.run(None, {"points": points})[0],
    )
    session = None  # its threads would spin on
    paper = PBNet(PRESETS["paper"]).eval()
    network_row("  peer: `paper` in eager PyTorch", partial(sample_scores, paper), False, 3)

    def every_point(cloud: Array) -> Array:
        view, labels = (
            crop_and_level(as_points(cloud), rigid(), segmenter.extent),
            np.full(len(cloud), 255, np.uint8),
        )
        labels[view.index] = segmenter.label(view, exhaustive=True)
        return labels

    for points in (FULL_FRAME // 10, FULL_FRAME):
        clouds, truths = labelled_frames(seed, points, 12)
        timing = timed(lambda cloud: segmenter.segment(cloud).labels, clouds)
        report(f"segment, {points:,} points", timing, miou(truths, timing.results))
    timing = timed(every_point, clouds)
    report("  peer: the point head on every point", timing, miou(truths, timing.results))


def perforated(count: int) -> tuple[Array, list[Circle]]:
    """A 450 x 200 mm plate with that many holes of 10 mm, 20 to a row."""
    rng = np.random.default_rng(count)
    x, y = np.mgrid[0:0.45:0.00025, 0:0.2:0.00025]
    solid, holes = np.ones(x.shape, bool), []
    for k in range(count):
        centre = np.array([0.015 + k % 20 * 0.022, 0.012 + k // 20 * 0.019, 0]) + rng.random(3) * [
            0.001,
            0.001,
            0,
        ]
        solid &= np.hypot(x - centre[0], y - centre[1]) > 0.005
        holes.append(Circle(centre, np.eye(3)[2], 0.005))
    return np.column_stack([x[solid], y[solid], rng.normal(0, 2e-5, solid.sum())]).astype(
        "f4"
    ), holes


def hole_row(name: str, job: Any, scans: list[tuple[Array, list[Circle]]]) -> None:
    timing, tally = timed(job, [points for points, _ in scans]), Tally()
    for (_, truth), found in zip(scans, timing.results, strict=True):
        tally.add(truth, found)
    scores, size = tally.scores(), np.median([len(points) for points, _ in scans]) / 1e6
    errors = f"centre {scores['AD(c)_mm']:.3f} mm, radius {scores['AD(r)_mm']:.3f} mm"
    report(
        f"{name}, {size:.1f} M points",
        timing,
        f"{len(tally.errors)} of {tally.holes} holes, {tally.false} false, {errors}",
    )


def holes(seed: int) -> None:
    inspector = HoleInspector(device="cpu")

    def ours(points: Array) -> Any:
        return inspector.inspect(points).holes

    rng = np.random.default_rng(seed)
    fine = scan_sheet(rng, random_sheet(rng, rough=False), EFFECTS["clean"], 0.00025, 0.000018)
    hole_row("inspect, a slow pass", ours, [(fine.points, fine.holes)] * 3)
    del fine
    for count in (20, 200):
        hole_row(f"inspect, {count} holes", ours, [perforated(count)] * 3)
    for effects in ("clean", "rough"):
        scans = [(scan.points, scan.holes) for scan in held_out_scans(seed, 6, EFFECTS[effects])]
        hole_row(f"inspect, {effects} 450 x 200 mm", ours, scans)
        hole_row("  peer: Open3D", peers.open3d_holes, scans)


def files(seed: int) -> None:
    import open3d

    points = np.random.default_rng(seed).random((1_000_000, 3), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        for path in (Path(folder, "cloud.ply"), Path(folder, "cloud.pcd")):
            write_labeled(path, points, np.zeros(len(points), np.uint8))
            report(
                f"read_cloud, a million points, binary {path.suffix}", timed(read_cloud, [path] * 9)
            )
            report("  peer: Open3D", timed(open3d.io.read_point_cloud, [str(path)] * 9))
            report(
                "  peer: Open3D's tensor reader",
                timed(open3d.t.io.read_point_cloud, [str(path)] * 9),
            )
