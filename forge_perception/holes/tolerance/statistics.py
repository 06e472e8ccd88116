"""A type 1 gauge study: one part with known diameters, scanned again and again."""

from dataclasses import dataclass

import numpy as np

from forge_perception.errors import CloudError
from forge_perception.holes.result import Inspection

TOLERANCE_SHARE = 0.2  # of the tolerance that six sigmas of the gauge may take up at Cg = 1
CAPABLE = 1.33
MIN_SCANS = 5
USUAL_SCANS = 25


@dataclass(frozen=True)
class Capability:
    name: str
    scans: int
    reference: float  # m
    bias: float
    repeatability: float  # one standard deviation
    cg: float
    cgk: float


def capability(name: str, diameters: list[float], reference: float, tolerance: float) -> Capability:
    """`tolerance` is the whole width, from the lower limit to the upper."""
    if len(diameters) < MIN_SCANS:
        raise CloudError(
            f"hole {name} was measured in {len(diameters)} scans, and a study needs {MIN_SCANS}"
        )
    bias, sigma = float(np.mean(diameters)) - reference, float(np.std(diameters, ddof=1))
    if sigma < 1e-10:
        raise CloudError(f"hole {name} is the same in every scan: they are copies of one")
    allowed = TOLERANCE_SHARE * tolerance
    return Capability(
        name,
        len(diameters),
        reference,
        bias,
        sigma,
        allowed / (6 * sigma),
        (allowed / 2 - abs(bias)) / (3 * sigma),
    )


def study(inspections: list[Inspection]) -> list[Capability]:
    """The nominal diameters are the reference values."""
    if unplaced := next((each for each in inspections if not each.checks), None):
        raise CloudError(f"a scan could not be matched to the references: {unplaced.reason}")
    results = []
    for checks in zip(*(each.checks for each in inspections), strict=True):
        nominal = checks[0].nominal
        diameters = [
            each.holes[c.hole].diameter
            for each, c in zip(inspections, checks, strict=True)
            if c.hole is not None
        ]
        results.append(
            capability(
                nominal.name, diameters, nominal.diameter, nominal.largest - nominal.smallest
            )
        )
    return results
