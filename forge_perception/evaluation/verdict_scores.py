"""How often good parts pass and bad ones do not, and how narrow faces are measured."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.random import Generator

from forge_perception.evaluation.hole_scores import Tally
from forge_perception.evaluation.metrics import TEST_STREAM
from forge_perception.holes.inspector import HoleInspector
from forge_perception.holes.result import Inspection, Verdict
from forge_perception.holes.settings import EXACT_EDGE
from forge_perception.progress import tracked
from forge_perception.sim.scans import Effects, scan_sheet
from forge_perception.sim.scrap import FAULTS, SIZE_TOLERANCE, ZONE, Part, narrow_faces, random_part

PITCHES = (0.0001, 0.0003)
EDGE_SIGMA = 2e-6  # m, of a calibration with a ring gauge


@dataclass(frozen=True)
class Trials:
    inspector: HoleInspector
    seed: int
    count: int
    effects: Effects
    pitch: float  # m; 0 draws each scan's from PITCHES

    def draws(self, stream: int) -> Iterator[tuple[int, Generator, float]]:
        for number in tracked(range(self.count), "parts"):
            rng = np.random.default_rng([TEST_STREAM, self.seed, stream, number])
            yield number, rng, self.pitch or rng.uniform(*PITCHES)

    def judge(self, rng: Generator, pitch: float, fault: str | None) -> tuple[Part, Inspection]:
        part = random_part(rng, fault, self.effects.rough)
        scan = scan_sheet(rng, part.sheet, self.effects, pitch, pitch)
        limits = f"{SIZE_TOLERANCE},{ZONE},{'yes' if fault == 'twin' else 'no'}"
        rows = [f"H{k},{x},{y},{d},{limits}\n" for k, (x, y, d) in enumerate(part.drawing)]
        with TemporaryDirectory() as folder:
            path = Path(folder, "nominals.csv")
            path.write_text(
                "name,x_m,y_m,diameter,tolerance,position,partial\n" + "".join(rows), "utf-8"
            )
            datums = "H1,H2" if fault in ("moved", "twin") else ""  # a best fit shares out a shift
            return part, self.inspector.inspect(
                scan.points, passes=scan.passes, nominals=path, datums=datums, edge_sigma=EDGE_SIGMA
            )


def stated_uncertainty(inspection: Inspection, fault: str) -> float:
    """At 95 %, of the figure that the fault is in."""
    check = inspection.checks[0]
    hole = inspection.holes[check.hole or 0]
    sizes = {"size": 4 * hole.radius_sigma, "moved": check.position_uncertainty}
    return sizes.get(fault, 2 * hole.size_sigma)


def score_bad_parts(trials: Trials) -> dict[str, Any]:
    verdicts: dict[str, Counter[str]] = defaultdict(Counter)
    escaped = []
    for number, rng, pitch in trials.draws(1):
        fault = FAULTS[number % len(FAULTS)]
        part, inspection = trials.judge(rng, pitch, fault)
        verdicts[fault][str(inspection.verdict)] += 1
        if inspection.verdict == Verdict.PASS:
            doubt = stated_uncertainty(inspection, fault)
            if part.excess > 2 * doubt:
                sizes = {"excess_mm": part.excess, "u95_mm": doubt, "pitch_mm": pitch}
                escaped.append(
                    {"part": number, "fault": fault}
                    | {k: round(v * 1e3, 3) for k, v in sizes.items()}
                )
    return {
        "parts": trials.count,
        "verdicts": {fault: dict(counts) for fault, counts in verdicts.items()},
        "passed_beyond_twice_the_uncertainty": escaped,
    }


def score_good_parts(trials: Trials) -> dict[str, Any]:
    results = (trials.judge(rng, pitch, None)[1] for _, rng, pitch in trials.draws(2))
    counts = Counter(f"{each.verdict}: {each.code}" for each in results)
    return {"parts": trials.count, "pass_percent": 100 * counts["pass: ok"] / trials.count} | counts


def score_narrow_faces(trials: Trials) -> dict[str, Any]:
    """On faces of 1 mm or four pitches, whichever is wider."""
    tally, errors = Tally(), []
    for _, rng, pitch in trials.draws(3):
        scan = scan_sheet(
            rng, narrow_faces(rng, max(0.001, 4 * pitch)), trials.effects, pitch, pitch
        )
        exact = {"edge_sigma": EXACT_EDGE} | ({} if trials.effects.jitter else {"robot_sigma": 0})
        found = trials.inspector.inspect(scan.points, passes=scan.passes, **exact).holes
        errors += [(h.radius - t.radius, h.radius_sigma) for t, h in tally.add(scan.holes, found)]
    error, sigma = np.reshape(errors, (-1, 2)).T
    return {
        "holes": tally.holes,
        **tally.scores(),
        "diameter_bias_mm": 2e3 * float(error.mean()),
        "intervals_95_hold_percent": 100 * float(np.mean(abs(error) < 1.96 * sigma)),
    }


SCORES = {"bad": score_bad_parts, "good": score_good_parts, "narrow": score_narrow_faces}
