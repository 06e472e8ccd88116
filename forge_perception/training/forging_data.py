"""PBNet's training examples: simulated or read, augmented, and prepared as at run time."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from forge_perception.arrays import Array
from forge_perception.cloud.points import as_points
from forge_perception.cloud.transforms import rigid, turn
from forge_perception.forging.architecture import Label, PBNetArchitecture
from forge_perception.forging.view import look
from forge_perception.sim.forge import Conditions, Station, random_part, random_station
from forge_perception.sim.parts import Part
from forge_perception.training.loop import BatchLoss, rank
from forge_perception.training.losses import class_weights, pbnet_loss

Example = tuple[Array, Array]  # points (N, 3) in the work frame, labels (N,)
Source = Callable[[Generator, int], Example]  # from random numbers and the step's number

TRAINING_STREAM = 1  # keeps training's random numbers apart from those of any test seed
JITTER = 0.0002  # m: the paper's "0.02", read as centimetres
WINDOW = 256  # frames kept, each of which is used about twice


def simulated(seed: int, batch: int, conditions: Conditions, part: Part | None = None) -> Source:
    """An endless stream of frames, of the training families or of one part."""

    @lru_cache(WINDOW // 2)
    def station(number: int) -> Station:
        rng = np.random.default_rng([TRAINING_STREAM, seed, rank(), 0, number])
        return random_station(rng, part or random_part(rng), conditions=conditions)

    @lru_cache(2 * WINDOW)
    def example(number: int) -> Example:
        rng = np.random.default_rng([TRAINING_STREAM, seed, rank(), 1, number])
        count = rng.choice([10_000, int(4000 * 5 ** rng.random()), 55_000], p=[0.5, 0.32, 0.18])
        frame = (
            station(number // 2)
            .with_points(count)
            .frame(rng, "beside" if rng.random() < 0.1 else None)
        )
        keep = frame.labels != Label.INVALID
        if count > 15_000 and rng.random() < 0.35:
            keep &= rng.random(len(keep)) < 10_000 / count  # users thin their clouds at random
        points, labels = frame.points[keep], frame.labels[keep]
        if rng.random() < 0.15:  # sparks, steam and multiple reflections
            strays = rng.random(len(points)) < rng.uniform(0, 0.02)
            points[strays, 2] += rng.choice([-1, 1], strays.sum()) * rng.uniform(
                0.01, 0.2, strays.sum()
            )
            labels[strays] = Label.BACKGROUND
        if rng.random() < 0.15:  # a camera noisier than the Mech-Eye
            points += rng.normal(0, rng.uniform(0, 0.0008), points.shape)
        return points, labels

    return lambda rng, step: example(step * batch // 2 + int(rng.integers(WINDOW)))


def augment(rng: Generator, points: Array) -> Array:
    """The paper's: a turn about z, a scale, flips along x and y, and Gaussian noise."""
    flips = np.append(rng.choice([-1, 1], 2), 1)
    matrix = turn(z=rng.uniform(0, 2 * np.pi)) * flips * rng.uniform(0.95, 1.05)
    return np.asarray(points @ matrix.T + rng.normal(0, JITTER * rng.random(), points.shape))


def prepare(rng: Generator, example: Example, extent: Array) -> Example:
    points, labels = example
    # Users crop clouds and narrow the workspace, so the die's edges are not always in sight.
    box = rng.uniform(0.12, 0.4, (2, 3)) * [[-1], [1]] if rng.random() < 0.15 else None
    view = look(as_points(augment(rng, points)), rigid(), extent, box)
    return view.points[view.sample], labels[view.index[view.sample]]


def batch_loss(
    source: Source, sizes: PBNetArchitecture, batch: int, device: torch.device
) -> BatchLoss:
    extent, classes = np.array(sizes.workspace), len(sizes.classes)
    rng = np.random.default_rng(0)
    seen = np.concatenate([source(rng, 0)[1] for _ in range(32)])
    weights = class_weights(torch.tensor(np.bincount(seen, minlength=classes)[:classes])).to(device)

    def loss(network: nn.Module, rng: Generator, step: int) -> Tensor:
        points, labels = zip(
            *(prepare(rng, source(rng, step), extent) for _ in range(batch)), strict=True
        )
        frame = np.repeat(np.arange(batch), [len(each) for each in points])
        inputs = [np.concatenate(points), frame, np.concatenate(labels).astype(np.int64)]
        xyz, frames, truth = (torch.from_numpy(values).to(device) for values in inputs)
        scores = network(xyz, frames, batch)[0]
        known = truth != Label.INVALID
        if not known.all():
            scores, truth = scores[known], truth[known]
        return pbnet_loss(scores, truth, weights) if len(truth) else scores.sum()

    return loss
