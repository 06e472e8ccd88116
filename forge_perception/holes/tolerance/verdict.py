"""Verdicts. A hole passes or fails only by more than its 95 % uncertainty (ISO 14253-1's rule)."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import cKDTree

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, from_pose
from forge_perception.errors import SettingsError
from forge_perception.holes.detect.spacing import random_subset
from forge_perception.holes.measure.circle import Circle
from forge_perception.holes.result import Check, Hole, Nominal
from forge_perception.holes.settings import InspectorSettings
from forge_perception.holes.tolerance.alignment import (
    Alignment,
    AlignmentError,
    find_alignment,
    on_datums,
)

COVERAGE_FACTOR = 2.0
DISAGREEMENT = 5.0  # centre sigmas by which two passes may differ


@dataclass(frozen=True)
class Verdict:
    verdict: str  # pass, fail or undecided; `measured` without nominals
    reason: str
    checks: list[Check] = field(default_factory=list)
    pose: Array | None = None  # (4, 4) of the part


def datum_rows(nominals: list[Nominal], datums: str) -> list[int]:
    names = [nominal.name for nominal in nominals]
    wanted = [name.strip() for name in datums.split(",")] if datums else []
    if wanted and (len(wanted) != 2 or len(set(wanted) & set(names)) != 2):
        raise SettingsError(f"datums must name two of the nominal holes, as `A,B`, not {datums!r}")
    return [names.index(name) for name in wanted]


def check_hole(nominal: Nominal, center: Array, hole: Hole, index: int, sigma: float) -> Check:
    """`sigma` is that of the centre relative to the part, along one axis."""
    offset = hole.center - center
    position = 2 * float(np.linalg.norm(offset - (offset @ hole.normal) * hole.normal))
    size_doubt = COVERAGE_FACTOR * 2 * hole.radius_sigma
    bonus = nominal.mmc * float(
        np.clip(hole.diameter, nominal.smallest, nominal.largest) - nominal.smallest
    )
    limit, doubt = (
        nominal.position + bonus,
        float(np.hypot(COVERAGE_FACTOR * 2 * sigma, nominal.mmc * size_doubt)),
    )
    margins = {
        "diameter": (
            min(hole.diameter - nominal.smallest, nominal.largest - hole.diameter),
            size_doubt,
        ),
        "position": (limit - position, doubt),
    }
    out = [name for name, (margin, unsure) in margins.items() if margin < -unsure]
    close = [name for name, (margin, unsure) in margins.items() if margin < unsure]
    verdict, reason = "pass", ""
    if hole.disagreement > DISAGREEMENT * np.sqrt(
        hole.center_sigma**2 - (hole.disagreement / 4) ** 2
    ):
        verdict, reason = (
            "undecided",
            f"overlapping passes disagree by {hole.disagreement * 1e3:.2f} mm",
        )
    elif out:
        verdict, reason = "fail", " and ".join(out) + " out of tolerance"
    elif close:
        verdict, reason = "undecided", " and ".join(close) + " within its uncertainty of a limit"
    return Check(nominal, center, verdict, reason, index, position, limit, doubt)


def check_absent(nominal: Nominal, pose: Array, scan: cKDTree, reach: float) -> Check:
    """Missing only where the scan shows the face all round the place."""
    circle = Circle(
        apply(pose, nominal.center), pose[:3, :3] @ nominal.normal, nominal.diameter / 2
    )
    ring = circle.points(np.linspace(0, 2 * np.pi, 72, endpoint=False), 0.0015)
    if np.mean(scan.query(ring)[0] < reach + 0.02 * nominal.diameter) > 0.95:
        return Check(nominal, circle.center, "missing", "the face is there, and no round hole")
    return Check(nominal, circle.center, "not scanned", "the scan does not cover its rim")


def relative_sigma(row: int, alignment: Alignment, holes: list[Hole], datums: list[int]) -> float:
    """A datum's own error moves every other hole, on a lever about the other datum."""
    hole = holes[alignment.matches[row]]
    if row in datums[:1]:
        return 0.0
    if not datums:
        return hole.center_sigma
    first, second = (holes[alignment.matches[datum]] for datum in datums)
    if row == datums[1]:
        return float(np.hypot(first.center_sigma, second.center_sigma))
    levers = [
        np.linalg.norm(hole.center - other.center) * own.center_sigma
        for own, other in ((first, second), (second, first))
    ]
    return float(
        np.hypot(
            hole.center_sigma, np.hypot(*levers) / np.linalg.norm(first.center - second.center)
        )
    )


def judge_part(
    holes: list[Hole],
    nominals: list[Nominal],
    points: Array,
    gap: float,
    settings: InspectorSettings,
) -> Verdict:
    if not nominals:
        return Verdict("measured", f"{len(holes)} holes, and no nominals to judge them by")
    datums = datum_rows(nominals, settings.datums)
    try:
        alignment = find_alignment(
            nominals, holes, from_pose(settings.part_pose) if settings.part_pose else None
        )
        alignment = on_datums(alignment, nominals, holes, datums) if datums else alignment
    except AlignmentError as error:
        return Verdict("undecided", str(error))
    reach = max(0.0008, 2 * gap)
    if (alignment.matches < 0).any():
        scan = cKDTree(random_subset(points, 6 * (gap / reach) ** 2), balanced_tree=False)
    checks = []
    for row, (nominal, index) in enumerate(zip(nominals, alignment.matches, strict=True)):
        if index < 0:
            checks.append(check_absent(nominal, alignment.pose, scan, reach))
        else:
            sigma = relative_sigma(row, alignment, holes, datums)
            checks.append(
                check_hole(
                    nominal, apply(alignment.pose, nominal.center), holes[index], int(index), sigma
                )
            )
    counts = Counter(check.verdict for check in checks)
    verdict = (
        "fail"
        if counts["fail"] or counts["missing"]
        else "pass"
        if counts["pass"] == len(checks)
        else "undecided"
    )
    counts["extra"] = len(holes) - int((alignment.matches >= 0).sum())
    names = tuple(nominals[row].name for row in datums)
    basis = f"on datums {' and '.join(names)}" if names else "by best fit, with no datum"
    reason = ", ".join(f"{count} {name}" for name, count in counts.items() if count) + f"; {basis}"
    return Verdict(verdict, reason, checks, alignment.pose)
