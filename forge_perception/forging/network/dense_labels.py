"""Labels for a dense cloud from those of its sample, wherever the sample leaves no doubt."""

import numpy as np

from forge_perception.arrays import Array
from forge_perception.forging.preprocess.crop import SAMPLE_GRID, cell_of
from forge_perception.jit import njit

DOUBT = 254
SURE = 0.9  # probability from which a sampled point speaks for its neighbours
HEIGHT_MARGIN = 0.003  # m that a point may lie outside the heights of the samples around it


@njit(cache=True, nogil=True)
def spread_labels(points: Array, sample: Array, labels: Array, sure: Array, extent: Array) -> Array:
    """The label that all samples in the nine cells around a point share, or else DOUBT."""
    side = SAMPLE_GRID + 2
    classes = np.zeros(side * side, np.int64)  # one bit for each class seen; all bits for a doubt
    low, high = np.full(side * side, np.inf), np.full(side * side, -np.inf)
    for k, i in enumerate(sample):
        cell = cell_of(points[i, 0], points[i, 1], extent, SAMPLE_GRID)
        first = cell // SAMPLE_GRID * side + cell % SAMPLE_GRID
        for step in range(9):
            near = first + step // 3 * side + step % 3
            classes[near] |= 1 << labels[k] if sure[k] else -1
            low[near], high[near] = min(low[near], points[i, 2]), max(high[near], points[i, 2])
    agreed = np.full(side * side, DOUBT, np.uint8)
    for near in range(side * side):
        if classes[near] > 0 and classes[near] & (classes[near] - 1) == 0:
            agreed[near] = int(np.log2(classes[near]) + 0.5)
    spread = np.empty(len(points), np.uint8)
    for i in range(len(points)):
        cell = cell_of(points[i, 0], points[i, 1], extent, SAMPLE_GRID)
        near = (cell // SAMPLE_GRID + 1) * side + cell % SAMPLE_GRID + 1
        inside = low[near] - HEIGHT_MARGIN <= points[i, 2] <= high[near] + HEIGHT_MARGIN
        spread[i] = agreed[near] if inside else DOUBT
    return spread
