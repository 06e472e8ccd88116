"""From a scan to the regions that CHBS-Net judges."""

from collections.abc import Iterator

import numpy as np

from forge_perception.arrays import Array
from forge_perception.holes.candidates import distinct, propose
from forge_perception.holes.height_map import HeightMap
from forge_perception.holes.rim import Region, centre_on_edge, cut_region
from forge_perception.holes.sampling import Sampling

FINEST_CELL = 0.00012  # m; below this, an edge's own roughness is larger than a cell


def find_regions(
    points: Array, sampling: Sampling, smallest: float, largest: float
) -> Iterator[Region]:
    """Regions around every opening of about that range of radii, one at a time."""
    cell = max(sampling.gap, FINEST_CELL)
    maps = [HeightMap.of(points, sampling.bulk, view, cell) for view in sampling.views]
    found = [(heights, *each) for heights in maps for each in propose(heights, smallest, largest)]
    rows = [[*circle.center, circle.radius, merit] for _, merit, circle in found]
    for best in distinct(np.reshape(rows, (-1, 5))):
        heights, _, circle = found[best]
        if (region := cut_region(heights, circle)) and (region := centre_on_edge(region)):
            yield region
