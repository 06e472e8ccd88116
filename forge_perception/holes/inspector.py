"""The hole pipeline that the node, the CLI and Python users share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from forge_perception.arrays import Array
from forge_perception.cloud.points import as_points
from forge_perception.cloud.transforms import unit
from forge_perception.errors import CloudError
from forge_perception.holes.detect.candidates import drop_duplicates
from forge_perception.holes.detect.regions import find_regions
from forge_perception.holes.detect.spacing import Spacing, measure_spacing
from forge_perception.holes.measure.edge import Edge, Region, find_edge
from forge_perception.holes.measure.hole import measure, sector_probability
from forge_perception.holes.network.chbs_net import CHBSNet
from forge_perception.holes.network.features import batch_tensors, point_features, sample_rows
from forge_perception.holes.result import Hole, Inspection, Nominal
from forge_perception.holes.settings import InspectorSettings
from forge_perception.holes.tolerance.nominals import read_nominals
from forge_perception.holes.tolerance.verdict import datum_rows, judge_part
from forge_perception.machine import one_blas_thread
from forge_perception.models.file import load_model
from forge_perception.models.script import choose_device, freeze, inference
from forge_perception.stopwatch import Stopwatch

BATCH = 8  # regions through the network at once
RESOLVED = 7  # gaps across the smallest hole that is reliably found
GAPS = (0.00001, 0.0011)  # m between points, outside which a scan is not one to measure holes in
RANGE_SLACK = 0.04  # so that a hole at the very end of the range is not lost to its own error


def nominals_of(settings: InspectorSettings) -> list[Nominal]:
    if not settings.nominals:
        return []
    path = Path(settings.nominals).expanduser()
    nominals = read_nominals(path, settings.diameter_tolerance, settings.position_tolerance)
    datum_rows(nominals, settings.datums)
    return nominals


def check_gap(gap: float) -> None:
    apart = f"the scan's points are about {gap / 1.3 * 1e3:.3g} mm apart"
    if gap < GAPS[0]:
        raise CloudError(f"{apart}: its unit is probably m, not mm")
    if gap > GAPS[1]:
        cause = (
            "its unit is probably mm, not m"
            if gap > 0.02
            else "that is too coarse to measure holes"
        )
        raise CloudError(f"{apart}: {cause}")


class HoleInspector:
    """Finds and measures round holes. Keywords override fields of `InspectorSettings`."""

    def __init__(self, settings: InspectorSettings | None = None, **overrides: Any) -> None:
        self.settings = replace(settings or InspectorSettings(), **overrides)
        nominals_of(self.settings)  # a bad file should fail now, and not after the first scan
        self.device = choose_device(self.settings)
        self.model = load_model(CHBSNet, self.settings.model)
        self.sizes = self.model.network.architecture
        self.network = freeze(self.model.network, self.device)
        self.warm_up()

    def warm_up(self) -> None:
        """Loads or compiles every loop and kernel now, so that the first scan is not slow."""
        x, y = np.mgrid[-0.015:0.015:100j, -0.015:0.015:100j].reshape(2, -1)
        plate = np.column_stack([x, y, 0 * x])[np.hypot(x, y) > 0.005].astype(np.float32)
        self.inspect(plate, toward=[0, 0, 1], nominals="")

    def probabilities(self, regions: list[Array]) -> Array:
        """(B, N): for the features of B regions, each point's probability of being boundary."""
        with inference():
            scores = self.network(*batch_tensors(regions, self.sizes, self.device))
            return np.asarray((scores[..., 1] - scores[..., 0]).sigmoid().cpu())

    def classify_regions(
        self, points: Array, spacing: Spacing, settings: InspectorSettings, watch: Stopwatch
    ) -> Iterator[tuple[Region, Edge, Array, Array]]:
        """Each proposed region, its edge, the rows that CHBS-Net saw, and their probabilities."""
        regions = find_regions(
            points, spacing, settings.min_diameter / 2, settings.max_diameter / 2
        )
        while batch := list(islice(regions, BATCH)):
            edges = [find_edge(region) for region in batch]
            rows = [sample_rows(region, self.sizes.points) for region in batch]
            watch.lap("search")
            judged = self.probabilities(list(map(point_features, batch, edges, rows)))
            watch.lap("network")
            yield from zip(batch, edges, rows, judged, strict=True)
            watch.lap("fit")

    @one_blas_thread
    def inspect(
        self,
        points: ArrayLike,
        *,
        toward: ArrayLike | None = None,
        passes: Sequence[int] = (),
        **overrides: Any,
    ) -> Inspection:
        """`points` (N, 3) are in metres, in any pose and order.

        `toward` (K, 3) are the directions in which the sensor stood, and `passes` how many of the
        points each pass gave. Keywords override settings, such as `serial`, for this scan alone.
        """
        watch = Stopwatch()
        settings = replace(self.settings, **overrides)
        nominals = nominals_of(settings)
        cloud = as_points(points)
        sides = unit(
            np.reshape(settings.toward_sensor if toward is None else toward, (-1, 3)).astype(float)
        )
        spacing = measure_spacing(cloud, sides)
        check_gap(spacing.gap)
        low, high = (
            settings.min_diameter * (1 - RANGE_SLACK),
            settings.max_diameter * (1 + RANGE_SLACK / 4),
        )
        found: list[tuple[Hole, Array]] = []
        for region, edge, rows, probability in self.classify_regions(
            cloud, spacing, settings, watch
        ):
            sectors = sector_probability(region, edge, rows, probability)
            measured = measure(region, edge, sectors, settings, np.cumsum(passes))
            if measured and low <= measured[0].diameter <= high:
                found.append(measured)
        scores = np.reshape(
            [[*hole.center, hole.radius, hole.coverage] for hole, _ in found], (-1, 5)
        )
        found = sorted(
            (found[k] for k in drop_duplicates(scores)),
            key=lambda each: tuple(each[0].center.round(3)),
        )
        holes = [hole for hole, _ in found]
        boundary = np.concatenate([np.empty(0, np.int32), *(rows for _, rows in found)])
        part = judge_part(holes, nominals, cloud, spacing.gap, settings)
        if (smallest := RESOLVED * spacing.gap) > settings.min_diameter:
            coarse = f"holes under {smallest * 1e3:.1f} mm may be missed at this pitch"
            part = replace(part, reason=f"{part.reason}; {coarse}")
        watch.lap("verdict")
        return Inspection(
            holes,
            part.verdict,
            part.reason,
            part.checks,
            part.pose,
            boundary,
            spacing.gap,
            settings,
            self.model.sha256,
            watch.laps,
        )
