"""From a scan to the regions that CHBS-Net judges."""

from collections.abc import Iterator

import numpy as np

from forge_perception.arrays import Array
from forge_perception.holes.detect.candidates import drop_duplicates, propose
from forge_perception.holes.detect.height_map import HeightMap
from forge_perception.holes.detect.spacing import Spacing
from forge_perception.holes.measure.edge import Region, cut_region, recenter_on_edge

FINEST_CELL = 0.00012  # m; below this, an edge's own roughness is larger than a cell


def find_regions(
    points: Array, spacing: Spacing, smallest: float, largest: float
) -> Iterator[Region]:
    """Regions around every opening of about that range of radii, one at a time."""
    cell = max(spacing.gap, FINEST_CELL)
    maps = [HeightMap.of(points, spacing.sample, view, cell) for view in spacing.views]
    found = [(heights, *each) for heights in maps for each in propose(heights, smallest, largest)]
    rows = [[*circle.center, circle.radius, score] for _, score, circle in found]
    for best in drop_duplicates(np.reshape(rows, (-1, 5))):
        heights, _, circle = found[best]
        if (region := cut_region(heights, circle)) and (region := recenter_on_edge(region)):
            yield region
