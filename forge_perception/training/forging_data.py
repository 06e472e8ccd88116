"""PBNet's training examples: simulated or read, augmented, and prepared as at run time."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from forge_perception.arrays import Array
from forge_perception.cloud.points import as_points
from forge_perception.cloud.transforms import apply, rigid, turn
from forge_perception.errors import CloudError
from forge_perception.forging.network.architecture import Label, PBNetArchitecture
from forge_perception.forging.preprocess.crop import crop_and_level
from forge_perception.forging.reference.top_view import TopView
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.forging.state.evidence import die_moved
from forge_perception.forging.state.residual import Residual
from forge_perception.progress import tracked
from forge_perception.sim.dies import with_pillars
from forge_perception.sim.forge import LENGTHS, Conditions, Station, random_part, random_station
from forge_perception.sim.litter import litter
from forge_perception.sim.oddities import any_oddity
from forge_perception.sim.parts import TRAINING_FAMILIES, Part
from forge_perception.sim.workpieces import has_floor, place_workpiece
from forge_perception.training.datasets import LabelledFrames
from forge_perception.training.loop import Lessons, rank
from forge_perception.training.losses import class_weights, pbnet_loss

# Points (N, 3) in the work frame, or (N, 7) as `TopView.compared` gives them; and labels (N,).
Example = tuple[Array, Array]
Source = Callable[[Generator, int], Example]  # from random numbers and the step's number

TRAINING_STREAM = 1  # keeps training's random numbers apart from those of any test seed
JITTER = 0.0002  # m: the paper's "0.02", read as centimetres
FAMILIES = (*TRAINING_FAMILIES, "free_form", "blob", "blob")  # the most varied come oftenest
WINDOW = 96  # stations whose frames a batch is drawn from
FRAMES = 3  # of each station
REUSE = 4  # times that a frame is drawn, each time with another augmentation
CALIBRATED = 0.35  # share of stations whose frames come with the empty die to compare
CALIBRATED_FALLEN = 0.3  # more for those; without that comparison they look like clutter
ODD = 0.17  # share of frames whose workpiece is an oddity
KEPT_POINTS = 60_000  # of each labelled frame; PBNet's sample of it is smaller still
WITHOUT_DIE = 0.3  # share of draws on which a labelled frame is not compared with its die
WIDE_VIEW = 1.3  # m; enough to fill the workspace, as the real camera's view does


def training_station(rng: Generator, conditions: Conditions, part: Part | None) -> Station:
    """Parts and dies span more sizes than in a test."""
    if not part:
        part = random_part(rng, FAMILIES, (0.05, 0.5) if rng.random() < 0.2 else LENGTHS)
        if rng.random() < 0.12:  # deep impressions, and parts that are mostly in the upper die
            most = [0.11 / part.lower.max(), 0.15 / part.upper.max()]
            deeper, taller = np.minimum(rng.uniform(1, [2.5, 4]), most)
            part = replace(part, lower=part.lower * deeper, upper=part.upper * taller)
    if part.cell > 0.0016 and rng.random() < 0.12:
        conditions = replace(conditions, die_margin=(0.25, 0.6))
    station = random_station(rng, part, conditions=conditions)
    return replace(station, die=with_pillars(rng, station.die)) if rng.random() < 0.12 else station


def calibrated(rng: Generator, station: Station, extent: Array) -> TopView | None:
    """From true labels, and in the die's own frame. None if the camera sees no impression."""
    frame = station.empty_frame(rng, int(station.camera.view**2 * rng.uniform(1e5, 2e5)))
    view = crop_and_level(as_points(frame.cloud), station.camera.pose, extent * [1.125, 1.125, 1])
    if not (cavity := frame.labels[view.index] == Label.CAVITY).any():
        return None
    die = TopView.of(view.points, cavity, station.camera.pose[:3, 3])
    return die if die.impressions else None


def training_frame(rng: Generator, station: Station, fallen: float, die: TopView | None) -> Example:
    sparse = int(4000 * 5 ** rng.random())
    count = rng.choice([10_000, sparse, 55_000, 100_000], p=[0.4, 0.28, 0.16, 0.16])
    view = WIDE_VIEW if count == 100_000 and not die else station.camera.view
    count = min(count, 55_000 + 45_000 * view / WIDE_VIEW)
    station = replace(station, camera=replace(station.camera, points=int(count), view=view))
    # A trimmed forging in its seat can lie flush with the face, which is the hardest to see.
    placement, stage = [(None, None), ("beside", None), ("seated", "trimmed")][
        rng.choice(3, p=[0.83, 0.1, 0.07])
    ]
    aside = ["beside"] * (rng.random() < 0.06)
    if fallen and has_floor(station.die):
        aside += ["fallen"] * rng.poisson(fallen)
    spares = tuple(place_workpiece(rng, station.die, each, None).mesh for each in aside)
    if rng.random() < ODD:
        placement, spares = "absent", (*spares, any_oddity(rng, station.die))
    frame = station.frame(rng, placement, stage, spares, litter(rng, station.die))
    if rng.random() < 0.06:
        frame = frame.erased(rng)
    points = frame.points
    keep = (frame.labels != Label.INVALID) & (abs(points[:, 0]) < 1) & (abs(points[:, 1]) < 1)
    if count > 15_000 and rng.random() < 0.2:
        keep &= rng.random(len(keep)) < 10_000 / count  # users thin their clouds at random
    points, labels = points[keep], frame.labels[keep]
    if rng.random() < 0.15:  # sparks, steam and multiple reflections
        strays = np.flatnonzero(rng.random(len(points)) < rng.uniform(0, 0.02))
        points[strays, 2] += rng.choice([-1, 1], len(strays)) * rng.uniform(0.01, 0.2, len(strays))
        labels[strays] = Label.BACKGROUND
    if rng.random() < 0.15:  # a camera noisier than the Mech-Eye
        points += rng.normal(0, rng.uniform(0, 0.0008), points.shape)
    if die:
        shift = rng.normal(0, [0.0007, 0.0007, 0.0004]) - [0, 0, 0.0005 * rng.random()]
        change = die.compared(apply(np.linalg.inv(frame.die_pose), points) + shift)[:, 3:]
        points = np.hstack([points, change])
    return points, labels


def simulated(
    seed: int, batch: int, conditions: Conditions, sizes: PBNetArchitecture, part: Part | None
) -> Source:
    """An endless stream of frames, of the training families or of one part."""

    @lru_cache(2 * WINDOW)
    def frames(number: int) -> list[Example]:
        rng = np.random.default_rng([TRAINING_STREAM, seed, rank(), 0, number])
        station = training_station(rng, conditions, part)
        if rng.random() > CALIBRATED or not sizes.change:
            return [training_frame(rng, station, conditions.fallen, None) for _ in range(FRAMES)]
        if rng.random() < 0.3:
            station = replace(station, camera=replace(station.camera, view=WIDE_VIEW))
        die = calibrated(rng, station, np.array(sizes.workspace))
        fallen = conditions.fallen + CALIBRATED_FALLEN * bool(die)
        return [training_frame(rng, station, fallen, die) for _ in range(FRAMES)]

    def example(rng: Generator, step: int) -> Example:
        first = step * batch // (FRAMES * REUSE)
        return frames(first + int(rng.integers(WINDOW)))[rng.integers(FRAMES)]

    return example


def labelled(frames: LabelledFrames, extent: Array) -> Source:
    """The user's frames. Like the segmenter, it compares those that still fit their die."""
    order, examples, compared = np.random.default_rng(0), [], 0
    for path in tracked(frames.paths, "reading"):
        points, labels = frames.read(path)
        rows = np.flatnonzero((abs(points) < extent * [0.72, 0.72, 0.5]).all(1))
        if np.count_nonzero(labels[rows] != Label.INVALID) < 100:
            raise CloudError(
                f"{path}: its labelled points lie outside the workspace; "
                "give --params from `calibrate die`, or check --unit"
            )
        if die := frames.die:
            seen = as_points(apply(np.linalg.inv(die.sensor_pose), points))
            residual = Residual.of(die.empty, seen, SegmenterSettings())
            if not die_moved(die, residual):
                view = crop_and_level(seen, residual.to_work, extent, level=False)
                points, labels = die.top_view.compared(view.points), labels[view.index]
                rows, compared = np.arange(len(points)), compared + 1
        rows = order.permutation(rows)[:KEPT_POINTS]
        examples.append((points[rows], labels[rows]))
    if frames.die and not compared:
        raise CloudError(
            f"{frames.settings.data}: no frame fits the die of {frames.settings.params}; "
            "give the calibration of these frames, or one without `die`"
        )

    def example(rng: Generator, _: int) -> Example:
        points, labels = examples[rng.integers(len(examples))]
        count = 10_000 if len(points) > 20_000 and rng.random() < 0.3 else None
        plain = points.shape[1] > 3 and rng.random() < WITHOUT_DIE
        return points[:count, : 3 if plain else None], labels[:count]

    return example


def augment(rng: Generator, points: Array) -> Array:
    """The paper's: a turn about z, a scale, flips along x and y, and Gaussian noise."""
    flips = np.append(rng.choice([-1, 1], 2), 1)
    matrix = turn(z=rng.uniform(0, 2 * np.pi)) * flips * rng.uniform(0.95, 1.05)
    noise = rng.standard_normal(points.shape, np.float32) * np.float32(JITTER * rng.random())
    return np.asarray(points @ matrix.T.astype(np.float32) + noise)


def prepare(rng: Generator, example: Example, extent: Array) -> Example:
    points, labels = example
    # Users crop clouds and narrow the workspace, so the die's edges are not always in sight.
    box = rng.uniform(0.12, 0.4, (2, 3)) * [[-1], [1]] if rng.random() < 0.15 else None
    view = crop_and_level(as_points(augment(rng, points[:, :3])), rigid(), extent, box)
    rows = view.index[view.sample]
    sample = np.zeros((len(rows), 7), np.float32)
    sample[:, :3], sample[:, 3 : points.shape[1]] = view.points[view.sample], points[rows, 3:]
    return sample, labels[rows]


def lessons(source: Source, sizes: PBNetArchitecture, batch: int) -> Lessons:
    extent, classes = np.array(sizes.workspace), len(sizes.classes)
    rng = np.random.default_rng(0)
    seen = np.concatenate([prepare(rng, source(rng, 0), extent)[1] for _ in range(32)])
    weights = class_weights(torch.tensor(np.bincount(seen, minlength=classes)[:classes]))

    def frames(rng: Generator, step: int) -> list[Tensor]:
        points, labels = zip(
            *(prepare(rng, source(rng, step), extent) for _ in range(batch)), strict=True
        )
        frame = np.repeat(np.arange(batch, dtype=np.int16), [len(each) for each in points])
        arrays = np.concatenate(points), frame, np.concatenate(labels)
        return [torch.from_numpy(each) for each in arrays]

    def loss(network: nn.Module, points: Tensor, frame: Tensor, truth: Tensor) -> Tensor:
        known = truth != Label.INVALID
        scores = network(points, frame.long(), batch)[0]
        if not known.all():
            scores, truth = scores[known], truth[known]
        if not len(truth):
            return torch.sum(scores)
        return pbnet_loss(scores, truth.long(), weights.to(scores.device))

    return Lessons(frames, loss)
