"""What CHBS-Net is given for a region: a sample of its points, and who neighbours whom."""

import numpy as np
import torch
from torch import Tensor

from forge_perception.arrays import Array
from forge_perception.holes.measure.edge import Edge
from forge_perception.holes.measure.region import Region
from forge_perception.holes.network.architecture import CHBSArchitecture

FEATURES = 10
POOL = 16  # neighbours that a point kept by downsampling gathers from
INDEX_BITS = 12


def squash(values: Array) -> Array:
    return np.asarray(values / (1 + abs(values) / 3))


def sample_rows(region: Region, count: int) -> Array:
    """`count` rows, mostly of the face near the circle; a small region repeats its points."""
    weight = 0.03 + 1 / (1 + np.square(np.square(region.outside / (2.5 * region.gap))))
    priority = region.key / np.where(region.depth > 0.001, 0.25 * weight, weight)
    rows = (
        np.argpartition(priority, count)[:count]
        if len(priority) > count
        else np.arange(len(priority))
    )
    # The order must be random too, because downsampling keeps the first rows.
    return np.resize(rows[np.argsort(region.key[rows] * 65536 % 1)], count)


def point_features(region: Region, edge: Edge, rows: Array) -> Array:
    """(N, FEATURES), in gaps and radii, so that any pitch and size look alike."""
    gap, radius = region.gap, region.circle.radius
    angle, outside, depth = region.angle[rows], region.outside[rows], region.depth[rows]
    clear = np.isfinite(edge.outside)
    ends, seen = (
        np.interp(angle, edge.angles, values, period=2 * np.pi)
        for values in (np.where(clear, edge.outside, 0), clear)
    )
    lengths = [outside / gap, depth / 0.0004, outside / (0.08 * radius), depth / 0.003]
    lengths += [ends / (0.02 * radius), ends / (0.25 * gap)]
    size = np.full(len(rows), np.log(radius / gap) - 3)
    columns = [np.cos(angle), np.sin(angle), *map(squash, lengths), 2 - 2 * seen, size]
    return np.array(columns, np.float32).T


def neighbour_indices(features: Array, sizes: CHBSArchitecture) -> list[Array]:
    """CHBS-Net's arguments for one region, in the order of its `forward`."""
    places = features[:, :4] * np.array([1, 1, 0.05, 0.05], np.float32)
    squares = np.square(places).sum(1, keepdims=True)
    ones = np.ones_like(squares)
    distances = np.hstack([places, squares, ones]) @ np.hstack([-2 * places, ones, squares]).T
    # Distance and index share one integer, so a plain sort gives the neighbours, ties settled.
    mask = (1 << INDEX_BITS) - 1
    keys = (distances + 1e-4).view(np.int32) & ~mask | np.arange(len(places), dtype=np.int32)
    quarter, sixteenth = len(places) // 4, len(places) // 16
    nearest = np.sort(keys)[:, : max(sizes.global_neighbours, sizes.local_neighbours, POOL)] & mask
    coarse = np.sort(keys[:sixteenth, :quarter])[:, :POOL] & mask
    parents = [keys[:, :quarter].min(1) & mask, keys[:quarter, :sixteenth].min(1) & mask]
    turn = np.arctan2(features[:, 1], features[:, 0]) / (2 * np.pi) + 0.5
    return [features, nearest, coarse, *parents, (turn * sizes.sectors).astype(int) % sizes.sectors]


def batch_tensors(
    regions: list[Array], sizes: CHBSArchitecture, device: torch.device
) -> list[Tensor]:
    """The features of several regions as one batch of arguments."""
    arguments = zip(*(neighbour_indices(features, sizes) for features in regions), strict=True)
    return [torch.from_numpy(np.stack(argument)).to(device) for argument in arguments]
