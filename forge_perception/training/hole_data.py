"""CHBS-Net's training examples: the regions that the search proposes in scans with known holes."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from forge_perception.arrays import Array
from forge_perception.cloud.points import as_points
from forge_perception.holes.detect.regions import find_regions, height_maps
from forge_perception.holes.detect.side import UP
from forge_perception.holes.detect.spacing import measure_spacing
from forge_perception.holes.measure.edge import find_edge
from forge_perception.holes.measure.region import Region
from forge_perception.holes.network.architecture import CHBSArchitecture
from forge_perception.holes.network.features import batch_tensors, point_features, sample_rows
from forge_perception.sim.scans import EFFECTS, Scan, scan_sheet
from forge_perception.sim.sheets import Sheet, random_sheet
from forge_perception.training.forging_data import TRAINING_STREAM
from forge_perception.training.loop import Lessons, rank
from forge_perception.training.losses import class_weights

WINDOW = 400  # scans whose regions a batch is drawn from
DRAWS = 60  # regions drawn for each new scan
EFFECT_SHARES = {"clean": 0.25, "rough": 0.3, "jitter": 0.15, "harsh": 0.3}


def true_boundary(region: Region, rims: list[Array], rows: Array | slice = slice(None)) -> Array:
    """Which of a region's points lie in the band of a true rim that runs along its circle."""
    circle = region.circle
    for rim in rims:
        if np.linalg.norm(rim.mean(0) - circle.center) < 0.25 * circle.radius:
            outside, angle, _ = circle.cylindrical(rim)
            if abs(outside.mean()) < 0.2 * circle.radius:
                edge = np.interp(region.angle[rows], angle, outside, period=2 * np.pi)
                return region.beside(edge, rows)
    return np.zeros(len(region.angle[rows]), bool)


def simulated(seed: int, sheet: Sheet | None = None) -> Callable[[int], Scan]:
    """Numbered scans of small sheets crowded with features, or of one given sheet."""

    def scan(number: int) -> Scan:
        rng = np.random.default_rng([TRAINING_STREAM, seed, rank(), 2, number])
        effects = EFFECTS[rng.choice(list(EFFECT_SHARES), p=list(EFFECT_SHARES.values()))]
        pitch = 0.0001 * 8 ** rng.beta(2, 2.1)
        step = pitch * rng.choice([1, 2 ** rng.uniform(-1.6, 1.2)])
        step = float(np.clip(step, 0.00007, max(pitch, 0.00055)))
        width = np.clip(np.sqrt(pitch * step) * rng.uniform(220, 560), 0.04, 0.2)
        shaping = effects.rough, rng.random() * effects.harsh, max(0.0016, 3.5 * max(pitch, step))
        blank = sheet or random_sheet(rng, (1.4 * width, width), 24, *shaping)
        whole = scan_sheet(rng, blank, effects, pitch, step, aside=500 * pitch * (sheet is None))
        points = whole.points
        if pitch < 0.0003 and rng.random() < 0.15:  # a cloud that was thinned, and is no lattice
            points = points[rng.random(len(points)) < rng.uniform(0.15, 0.5)]
        elif rng.random() < 0.12:  # a sensor whose noise is sideways too
            points = points + rng.standard_normal(points.shape, np.float32) * rng.uniform(0, 7e-5)
        return Scan(points, whole.rims, [])

    return scan


def mirrored(rng: Generator, features: Array) -> Array:
    """The region turned about its axis and perhaps flipped."""
    place = (features[:, 0] + 1j * rng.choice([-1, 1]) * features[:, 1]) * np.exp(7j * rng.random())
    return np.column_stack([place.real, place.imag, features[:, 2:]]).astype(np.float32)


def lessons(scans: Callable[[int], Scan], sizes: CHBSArchitecture, batch: int) -> Lessons:
    @lru_cache(2 * WINDOW)
    def examples(number: int) -> list[tuple[Array, Array]]:
        scan = scans(number)
        points = as_points(scan.points)
        found = []
        for region in find_regions(height_maps(points, measure_spacing(points, UP)), 0.002, 0.06):
            rows = sample_rows(region, sizes.points)
            features = point_features(region, find_edge(region), rows)
            found.append((features, true_boundary(region, scan.rims, rows)))
        return found

    seen = np.concatenate([[0], *(labels for n in range(8) for _, labels in examples(n))])
    weights = class_weights(torch.tensor(np.bincount(seen, minlength=2)))

    def regions(rng: Generator, step: int) -> list[Tensor]:
        newest = 8 + step * batch // DRAWS
        pool = [
            each
            for n in rng.integers(max(0, newest - WINDOW), newest, batch)
            for each in examples(int(n))
        ]
        pool = pool or [each for n in range(8) for each in examples(n)]
        inputs, truth = [], []
        for choice in rng.integers(0, len(pool), batch):
            features, labels = pool[choice]
            order = rng.permutation(len(labels))
            inputs.append(mirrored(rng, features[order]))
            truth.append(labels[order])
        target = torch.from_numpy(np.concatenate(truth)).long()
        return [target, *batch_tensors(inputs, sizes, torch.device("cpu"))]

    def loss(network: nn.Module, target: Tensor, *inputs: Tensor) -> Tensor:
        scores = network(*inputs).flatten(0, 1)
        return functional.cross_entropy(scores, target, weights.to(scores.device))  # equation 11

    return Lessons(regions, loss)
