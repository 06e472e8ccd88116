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
from forge_perception.cloud.units import wrong_unit
from forge_perception.errors import CloudError
from forge_perception.holes.detect.candidates import drop_duplicates
from forge_perception.holes.detect.height_map import HeightMap
from forge_perception.holes.detect.regions import find_regions, height_maps
from forge_perception.holes.detect.repeats import first_copies, has_repeats
from forge_perception.holes.detect.side import SET_SIDE, UP, in_camera_frame
from forge_perception.holes.detect.spacing import GAP_PER_PITCH, draw_sample, measure_spacing
from forge_perception.holes.measure.edge import Edge, find_edge
from forge_perception.holes.measure.hole import Rim, measure_holes, measure_rim, sector_probability
from forge_perception.holes.measure.region import Region
from forge_perception.holes.measure.uncertainty import Passes
from forge_perception.holes.network.chbs_net import CHBSNet
from forge_perception.holes.network.features import batch_tensors, point_features, sample_rows
from forge_perception.holes.result import Inspection, Nominal, Reason, Verdict
from forge_perception.holes.settings import InspectorSettings
from forge_perception.holes.tolerance.checks import RESOLVED
from forge_perception.holes.tolerance.datums import datum_rows
from forge_perception.holes.tolerance.nominals import read_nominals
from forge_perception.holes.tolerance.verdict import Evidence, judge_part
from forge_perception.machine import one_blas_thread
from forge_perception.models.file import load_model
from forge_perception.models.script import choose_device, freeze, inference
from forge_perception.stopwatch import Stopwatch

BATCH = 8  # regions through the network at once
GAPS = (0.00001, 0.0011)  # m between points, outside which a scan is not one to measure holes in
RULED_OUT = 0.05  # CHBS-Net's mean probability along a rim, under which it is surely no hole's
RANGE_SLACK = 0.04  # so that a hole at the very end of the range is not lost to its own error


def nominals_of(settings: InspectorSettings) -> list[Nominal]:
    if not settings.nominals:
        return []
    path = Path(settings.nominals).expanduser()
    nominals = read_nominals(path, settings.diameter_tolerance, settings.position_tolerance)
    datum_rows(nominals, settings.datums)
    return nominals


def check_gap(gap: float, points: Array) -> None:
    if not GAPS[0] <= gap <= GAPS[1]:
        cause = f"that is too {'fine' if gap < GAPS[0] else 'coarse'} to measure holes"
        apart = f"the scan's points are about {gap / GAP_PER_PITCH * 1e3:.3g} mm apart"
        raise CloudError(wrong_unit(points) or f"{apart}: {cause}")


def diameter_range(settings: InspectorSettings, nominals: list[Nominal]) -> tuple[float, float]:
    """The settings' range, widened to hold every nominal hole even if it is out of tolerance."""
    low = min([settings.min_diameter, *(0.9 * each.smallest for each in nominals)])
    return low, max([settings.max_diameter, *(1.05 * each.largest for each in nominals)])


def distinct_rims(rims: list[Rim], side: Array) -> list[Rim]:
    """One for each hole, by x and then y. Of a hole's two ends, the one toward `side` is kept."""
    circles = [rim.opening.circle for rim in rims]
    front = np.reshape([each.center for each in circles if each.normal @ side > 0], (-1, 3))

    ends = zip(rims, circles, strict=True)
    rims = [rim for rim, each in ends if each.normal @ side > 0 or not each.encloses(front)]
    rows = [[*rim.opening.circle.center, rim.opening.circle.radius, rim.coverage] for rim in rims]
    kept = (rims[k] for k in drop_duplicates(np.reshape(rows, (-1, 5))))
    return sorted(kept, key=lambda rim: tuple(rim.opening.circle.center.round(3)))


def agree(first: Inspection, second: Inspection) -> bool:
    if first.verdict != second.verdict or len(first.holes) != len(second.holes):
        return False
    centers = np.array([hole.center for hole in second.holes])
    return all(
        np.linalg.norm(centers - hole.center, axis=1).min() < first.gap for hole in first.holes
    )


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
        self, maps: list[HeightMap], diameters: tuple[float, float], watch: Stopwatch
    ) -> Iterator[tuple[Region, Edge, Array, Array]]:
        """Each proposed region, its edge, the rows that CHBS-Net saw, and their probabilities."""
        regions = find_regions(maps, diameters[0] / 2, diameters[1] / 2)
        while batch := list(islice(regions, BATCH)):
            edges = [find_edge(region) for region in batch]
            rows = [sample_rows(region, self.sizes.points) for region in batch]
            watch.lap("search")
            judged = self.probabilities(list(map(point_features, batch, edges, rows)))
            watch.lap("network")
            yield from zip(batch, edges, rows, judged, strict=True)
            watch.lap("fit")

    def inspect_from(
        self,
        sides: Array,
        cloud: Array,
        sample: Array,
        pass_ends: Array,
        nominals: list[Nominal],
        settings: InspectorSettings,
        watch: Stopwatch,
    ) -> Inspection:
        """Measures and judges a scan whose sensor stood in the directions `sides` (K, 3)."""
        spacing = measure_spacing(cloud, sides, sample)
        check_gap(spacing.gap, cloud)
        maps, (low, high) = height_maps(cloud, spacing), diameter_range(settings, nominals)
        passes = Passes(pass_ends, bool((sides @ sides[0] < -0.5).any()))
        rims, unsure = [], []
        for region, edge, rows, probability in self.classify_regions(maps, (low, high), watch):
            sectors = sector_probability(region, edge, rows, probability)
            rim = measure_rim(region, edge, sectors, settings, passes)
            circle = rim.opening.circle if rim else region.circle
            diameter = 2 * (circle.radius + settings.edge_offset)
            if not low * (1 - RANGE_SLACK) <= diameter <= high * (1 + RANGE_SLACK / 4):
                continue
            if rim:
                rims.append(rim)
            elif sectors.mean() > RULED_OUT:
                unsure.append(circle)
        rims = distinct_rims(rims, sides[0])
        holes = measure_holes(rims, settings.edge_offset)
        centers = np.reshape([hole.center for hole in holes], (-1, 3))
        others = np.reshape([each.center for each in unsure if not each.encloses(centers)], (-1, 3))
        watch.lap("fit")
        part = judge_part(Evidence(holes, others, maps, sample), nominals, settings)
        reason = part.reason
        if part.code == Reason.NEAR_LIMIT and not settings.edge_sigma:
            reason += "; `calibrate edge` would narrow the sizes' uncertainty"
        if (smallest := RESOLVED * spacing.gap) > low:
            reason += f"; holes under {smallest * 1e3:.1f} mm may be missed at this pitch"
        watch.lap("verdict")
        return Inspection(
            holes,
            part.verdict,
            part.code,
            reason,
            part.checks,
            part.pose,
            np.concatenate([np.empty(0, np.int32), *(rim.boundary for rim in rims)]),
            spacing.gap,
            settings,
            self.model.sha256,
            watch.laps,
        )

    @one_blas_thread
    def inspect(
        self,
        points: ArrayLike,
        *,
        toward: ArrayLike | None = None,
        passes: Sequence[int] = (),
        may_be_mirrored: bool = False,
        **overrides: Any,
    ) -> Inspection:
        """`points` (N, 3) are in metres, in any pose and order.

        `toward` (K, 3) are the directions in which the sensor stood, and `passes` how many of the
        points each pass gave. A scan that `may_be_mirrored` gets a verdict only if `handedness` is
        set. Keywords override settings, such as `serial`, for this scan alone.
        """
        watch = Stopwatch()
        settings = replace(self.settings, **overrides)
        nominals, cloud, pass_ends = nominals_of(settings), as_points(points), np.cumsum(passes)
        sample, copies = draw_sample(cloud), None
        if has_repeats(sample):
            copies = first_copies(cloud)
            kept = np.flatnonzero(copies == np.arange(len(cloud)))
            cloud, pass_ends = as_points(cloud[kept]), np.searchsorted(kept, pass_ends)
            sample = draw_sample(cloud)
        scan = cloud, sample, pass_ends, nominals, settings, watch
        given = np.reshape(settings.toward_sensor if toward is None else toward, (-1, 3))
        result = self.inspect_from(unit(given.astype(float)) if len(given) else UP, *scan)
        # From the wrong side a pin looks like a hole, and a part like its mirror image.
        if not len(given) and in_camera_frame(sample):
            if not agree(result, self.inspect_from(-UP, *scan)):
                raise CloudError(
                    f"the scan lies in front of the origin, and its side matters: {SET_SIDE}"
                )
        elif (
            not len(given)
            and result.code == Reason.WRONG_PART
            and self.inspect_from(-UP, *scan).checks
        ):
            raise CloudError(f"the nominal holes are found only from the -z side: {SET_SIDE}")
        if copies is not None:
            result = replace(
                result, boundary=np.flatnonzero(np.isin(copies, kept[result.boundary]))
            )
        if nominals and may_be_mirrored and not settings.handedness:
            reason = (
                "a profiler's export may be a mirror image: set handedness to right or left, "
                f"whichever passes a good part that is not symmetric (as right: {result.reason})"
            )
            result = replace(
                result, verdict=Verdict.UNDECIDED, code=Reason.NO_HANDEDNESS, reason=reason
            )
        return result
