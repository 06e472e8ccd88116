"""How well an inspector finds and measures holes whose truth is known."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.points import as_points
from forge_perception.evaluation.metrics import TEST_STREAM, Confusion
from forge_perception.holes.detect.regions import height_maps
from forge_perception.holes.detect.side import UP
from forge_perception.holes.detect.spacing import measure_spacing
from forge_perception.holes.inspector import HoleInspector
from forge_perception.holes.measure.circle import Circle, fit_circle
from forge_perception.holes.measure.hole import measure_rim, sector_probability
from forge_perception.holes.measure.region import BAND
from forge_perception.holes.measure.uncertainty import Passes
from forge_perception.holes.result import Hole, Inside, Nominal
from forge_perception.holes.settings import EXACT_EDGE
from forge_perception.holes.tolerance.checks import check_hole
from forge_perception.progress import tracked
from forge_perception.sim.scans import Effects, Scan, scan_sheet
from forge_perception.sim.sheets import Sheet, random_sheet
from forge_perception.stopwatch import Stopwatch
from forge_perception.training.hole_data import true_boundary

CIRCLE_95 = 2.448  # sigmas within which a 2D Gaussian has 95 % of its mass
TOLERANCES = (0.0001, 0.0005)  # m of diameter either way, and of position, for the escape rate


def held_out_scans(
    seed: int, count: int, effects: Effects, pitch: float = 0.00025, sheet: Sheet | None = None
) -> Iterator[Scan]:
    for number in tracked(range(count), "parts"):
        rng = np.random.default_rng([TEST_STREAM, seed, number])
        yield scan_sheet(
            rng, sheet or random_sheet(rng, rough=effects.rough), effects, pitch, pitch
        )


@dataclass
class Tally:
    """One method's holes against the true ones."""

    parts: int = 0
    holes: int = 0
    false: int = 0
    errors: list[tuple[float, float]] = field(default_factory=list)  # of the centre, of the radius

    def add(self, truth: list[Circle], found: list[Any]) -> list[tuple[Circle, Any]]:
        """Returns the pairs that match. `found` have a center and a radius."""
        pairs, left = [], list(found)
        for true in truth:
            misses = [
                np.linalg.norm(h.center - true.center) + abs(h.radius - true.radius) for h in left
            ]
            if left and min(misses) < 0.001 + 0.05 * true.radius:
                pairs.append((true, left.pop(int(np.argmin(misses)))))
        self.parts, self.holes, self.false = (
            self.parts + 1,
            self.holes + len(truth),
            self.false + len(left),
        )
        self.errors += [
            (float(np.linalg.norm(h.center - t.center)), h.radius - t.radius) for t, h in pairs
        ]
        return pairs

    def scores(self) -> dict[str, float]:
        centre, radius = np.array(self.errors or [(np.nan, np.nan)]).T * 1e3
        return {
            "recall_percent": 100 * len(self.errors) / max(self.holes, 1),
            "false_holes_per_100_parts": 100 * self.false / max(self.parts, 1),
            "AD(c)_mm": float(centre.mean()),
            "AD(r)_mm": float(abs(radius).mean()),
            "MSE(r)_mm2": float(np.square(radius).mean()),
        }


def escapes(rng: np.random.Generator, true: Circle, hole: Hole) -> bool:
    """Whether the hole passes a drawing that it misses by up to one tolerance, in size or place."""
    size, zone = TOLERANCES
    diameter, center, excess = 2 * true.radius, true.center, rng.uniform(1, 2)
    if rng.random() < 0.5:
        diameter += rng.choice([-1, 1]) * size * excess
    else:
        center = Circle(center, true.normal, zone / 2 * excess).points(rng.uniform(0, 7, 1))[0]
    nominal = Nominal(
        "", center, true.normal, diameter, diameter - size, diameter + size, zone, False
    )
    through = replace(hole, inside=Inside.VOID, unseen=0.0)  # so that size and place alone decide
    return check_hole(nominal, center, through, 0, hole.center_sigma).verdict == "pass"


def ablate(
    inspector: HoleInspector, scan: Scan, confusion: Confusion
) -> tuple[list[Circle], list[Circle], float]:
    """The holes with every proposal accepted; plain fits to the network's points; the gap."""
    cloud, settings = as_points(scan.points), inspector.settings
    spacing = measure_spacing(cloud, UP)
    unjudged, plain, passes = [], [], Passes(np.empty(0))
    maps, diameters = height_maps(cloud, spacing), (settings.min_diameter, settings.max_diameter)
    for region, edge, rows, probability in inspector.classify_regions(maps, diameters, Stopwatch()):
        confusion.add(true_boundary(region, scan.rims, rows), probability > 0.5)
        rim = measure_rim(region, edge, np.ones(len(edge.angles)), settings, passes)
        if rim and rim.opening.circle.radius > 0.48 * settings.min_diameter:
            unjudged.append(rim.opening.circle)
        sectors = sector_probability(region, edge, rows, probability)
        if measure_rim(region, edge, sectors, settings, passes):
            plain.append(
                fit_circle(cloud[region.index[rows[probability > 0.5]]].astype(float), steps=4)
            )
    return unjudged, plain, spacing.gap


def score_holes(
    inspector: HoleInspector, scans: Iterable[Scan], exact_poses: bool
) -> dict[str, Any]:
    """With `exact_poses`, the uncertainties are tested without their share for the robot."""
    inspector.settings = replace(
        inspector.settings, edge_sigma=inspector.settings.edge_sigma or EXACT_EDGE
    )
    if exact_poses:
        inspector.settings = replace(
            inspector.settings, robot_sigma=0, hand_eye_sigma=0, timing_sigma=0
        )
    rng = np.random.default_rng(0)
    tallies = {name: Tally() for name in ("ours", "without_the_network", "plain_least_squares")}
    confusion = Confusion(inspector.sizes.classes)
    held: list[Array] = []
    gaps = []
    for scan in scans:
        truth = scan.holes
        for true, hole in tallies["ours"].add(
            truth, inspector.inspect(scan.points, passes=scan.passes).holes
        ):
            sideways = true.cylindrical(hole.center[None])[0][0] + true.radius
            within = [
                abs(hole.radius - true.radius) < 1.96 * hole.radius_sigma,
                sideways < CIRCLE_95 * hole.center_sigma,
            ]
            held.append(np.array([*within, escapes(rng, true, hole)]))
        unjudged, plain, gap = ablate(inspector, scan, confusion)
        tallies["without_the_network"].add(truth, unjudged)
        tallies["plain_least_squares"].add(truth, plain)
        gaps.append(gap)
    radius, centre, escaped = 100 * np.mean(held or [np.full(3, np.nan)], 0)
    return {
        "parts": tallies["ours"].parts,
        "holes": tallies["ours"].holes,
        **{name: tally.scores() for name, tally in tallies.items()},
        "intervals_95_hold_percent": {"radius": radius, "center": centre},
        "out_of_tolerance_passed_percent": escaped,
        "iou": confusion.iou(),
        "label_band_mm": BAND * float(np.mean(gaps)) * 1e3,
    }
