"""From a scan to the regions that CHBS-Net judges."""

from collections.abc import Iterator

import numpy as np

from forge_perception.arrays import Array
from forge_perception.holes.detect.candidates import drop_duplicates, propose
from forge_perception.holes.detect.height_map import HeightMap
from forge_perception.holes.detect.spacing import Spacing
from forge_perception.holes.measure.edge import recenter_on_edge
from forge_perception.holes.measure.region import Region, cut_region

FINEST_CELL = 0.00012  # m; below this, an edge's own roughness is larger than a cell


def height_maps(points: Array, spacing: Spacing) -> list[HeightMap]:
    cell = max(spacing.gap, FINEST_CELL)
    return [HeightMap.of(points, spacing.sample, view, cell) for view in spacing.views]


def find_regions(maps: list[HeightMap], smallest: float, largest: float) -> Iterator[Region]:
    """Regions around every opening of about that range of radii, one at a time."""
    # A hole's two ends are no duplicates here: which of them counts is decided later.
    for facing in (True, False):
        own = [heights for heights in maps if (heights.view @ maps[0].view > -0.5) == facing]
        found = [(each, *circle) for each in own for circle in propose(each, smallest, largest)]
        rows = [[*circle.center, circle.radius, score] for _, score, circle in found]
        for best in drop_duplicates(np.reshape(rows, (-1, 5))):
            heights, _, circle = found[best]
            if (region := cut_region(heights, circle)) and (region := recenter_on_edge(region)):
                yield region
