"""Points that a scan holds more than once, as a mesh's corners or a profile sent twice."""

import numpy as np

from forge_perception.arrays import Array
from forge_perception.holes.detect.spacing import hash_to_unit
from forge_perception.jit import njit

MIN_SHARE = 0.002  # of repeated points, below which they do not change a count


@njit(cache=True, nogil=True)
def first_copies(points: Array) -> Array:
    """For each point, the first row that has its coordinates. An invalid point gets its own."""
    table = np.full(2 * len(points), -1, np.int32)
    first = np.arange(len(points), dtype=np.int32)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        if not abs(x) + abs(y) + abs(z) < 1e9:
            continue
        slot = int(hash_to_unit(x * 1e9, y * 1e9, z * 1e9) * len(table))
        while table[slot] >= 0:
            k = table[slot]
            if points[k, 0] == x and points[k, 1] == y and points[k, 2] == z:
                first[i] = k
                break
            slot = (slot + 1) % len(table)
        else:
            table[slot] = i
    return first


def has_repeats(sample: Array) -> bool:
    return bool(np.mean(first_copies(sample) != np.arange(len(sample))) > MIN_SHARE)
