"""One nominal's verdict. It passes or fails by more than its 95 % uncertainty (ISO 14253-1)."""

from collections.abc import Iterator

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply
from forge_perception.holes.detect.height_map import HeightMap
from forge_perception.holes.measure.circle import Circle
from forge_perception.holes.measure.edge import SLOPE
from forge_perception.holes.measure.region import FACE_DEPTH
from forge_perception.holes.measure.support import ON_PLANE
from forge_perception.holes.result import Check, Hole, HoleVerdict, Inside, Nominal, Reason

COVERAGE_FACTOR = 2.0
DISAGREEMENT = 5.0  # centre sigmas by which two passes may differ
RESOLVED = 7  # gaps across the smallest hole that is reliably found
RING = 0.0015  # m outside a nominal hole where its face is looked for
DEPTH_DOUBT = ON_PLANE / 2  # m
AROUND = np.linspace(0, 2 * np.pi, 48, endpoint=False)
FAIL, UNDECIDED = HoleVerdict.FAIL, HoleVerdict.UNDECIDED
Finding = tuple[HoleVerdict, Reason, str]


def mm(length: float) -> str:
    return f"{length * 1e3:.2f} mm"


def against_limit(
    name: str, code: Reason, margin: float, doubt: float, note: str = ""
) -> Iterator[Finding]:
    """`margin` is how far the figure is inside its limit."""
    if margin < -doubt:
        yield FAIL, code, f"{name} out of tolerance{note}"
    elif not margin >= doubt:
        yield UNDECIDED, Reason.NEAR_LIMIT, f"{name} within its uncertainty of a limit{note}"


def size_findings(nominal: Nominal, hole: Hole) -> list[Finding]:
    margin = min(hole.diameter - nominal.smallest, nominal.largest - hole.diameter)
    mean = list(
        against_limit("diameter", Reason.SIZE, margin, COVERAGE_FACTOR * 2 * hole.radius_sigma)
    )
    if mean and (hole.pin == hole.max_size or mean[0][0] == FAIL):
        return mean
    note = f" ({hole.min_size * 1e3:.2f} to {mm(hole.max_size)} across; a pin of {mm(hole.pin)})"
    under, over = min(hole.pin, hole.min_size) - nominal.smallest, nominal.largest - hole.max_size
    doubt = COVERAGE_FACTOR * hole.size_sigma
    # Lost points only ever widen a hole, but an oval is narrower one way as it is wider the other.
    one_sided = hole.diameter - hole.min_size < (hole.max_size - hole.diameter) / 2
    if under >= -doubt > over and (one_sided or hole.unseen):
        return [
            (UNDECIDED, Reason.RIM_NOT_SEEN, f"too wide in one place, or points are lost{note}")
        ]
    return list(against_limit("size", Reason.SIZE, min(under, over), doubt, note)) or mean


def floor_findings(nominal: Nominal, hole: Hole) -> Iterator[Finding]:
    depth, is_void = hole.floor_depth, hole.inside == Inside.VOID
    if limits := nominal.depth_limits:
        if is_void:
            yield UNDECIDED, Reason.NOT_SCANNED, "the scan does not show the blind hole's floor"
        elif hole.inside == Inside.SUPPORT and limits[0] < depth < limits[1]:
            yield UNDECIDED, Reason.UNEXPLAINED_FLOOR, "its floor cannot be told from the support"
        else:
            margin = min(depth - limits[0], limits[1] - depth)
            yield from against_limit(
                "depth", Reason.DEPTH, margin, DEPTH_DOUBT / 2, f" ({mm(depth)})"
            )
    elif nominal.thickness:
        if depth < nominal.thickness - DEPTH_DOUBT:
            yield FAIL, Reason.DEPTH, f"not through: it has material {mm(depth)} down"
    elif hole.inside == Inside.FLOOR:
        yield (
            UNDECIDED,
            Reason.UNEXPLAINED_FLOOR,
            f"may not be through: a floor {mm(depth)} down covers {hole.floor_share:.0%} of it; "
            "if that is a table, scan past the part's edge or give the nominals a thickness",
        )


def check_hole(
    nominal: Nominal, center: Array, hole: Hole, index: int, sigma: float | None
) -> Check:
    """`sigma` is the centre's along one axis, relative to the part; None judges no position."""
    findings = [*size_findings(nominal, hole), *floor_findings(nominal, hole)]
    position = limit = doubt = np.nan
    if sigma is not None:
        offset = hole.center - center
        position = 2 * float(np.linalg.norm(offset - (offset @ hole.normal) * hole.normal))
        bonus = min(max(hole.pin, nominal.smallest), nominal.largest) - nominal.smallest
        limit = nominal.position + nominal.mmc * bonus
        doubt = COVERAGE_FACTOR * 2 * float(np.hypot(sigma, nominal.mmc * hole.radius_sigma))
        note = f" ({mm(position / 2)} out of place)"
        findings += against_limit("position", Reason.POSITION, limit - position, doubt, note)
    if hole.unseen:
        text = f"{hole.unseen * 1e3:.1f} mm of its rim is not there: a notch, or lost points"
        findings.append((UNDECIDED, Reason.RIM_NOT_SEEN, text))
    if hole.mouth_slope > SLOPE:
        text = "it lies at the bottom of a cone, which its nominal does not give"
        findings.append((UNDECIDED, Reason.CONICAL_MOUTH, text))
    own_sigma = np.sqrt(hole.center_sigma**2 - (hole.disagreement / 4) ** 2)
    if hole.disagreement > DISAGREEMENT * own_sigma:
        text = f"overlapping passes disagree by {mm(hole.disagreement)}"
        findings = [(UNDECIDED, Reason.PASSES_DISAGREE, text)]
    findings = [each for each in findings if each[0] == FAIL] or findings
    findings.sort(key=lambda each: each[1] == Reason.NEAR_LIMIT)  # which tells the least
    verdict, code, _ = findings[0] if findings else (HoleVerdict.PASS, Reason.OK, "")
    reason = "; ".join(text for *_, text in findings)
    return Check(nominal, center, verdict, code, reason, index, position, limit, doubt)


def check_absent(nominal: Nominal, pose: Array, maps: list[HeightMap]) -> Check:
    """Missing only where the scan shows material in its place, or the face all round it."""
    circle = Circle(
        apply(pose, nominal.center), pose[:3, :3] @ nominal.normal, nominal.diameter / 2
    )
    heights = max(maps, key=lambda each: float(each.view @ circle.normal))
    sag, offsets = 0.02 * nominal.diameter, np.repeat([-0.4 * circle.radius, RING], len(AROUND))
    within, ring = heights.height_over(circle.points(np.tile(AROUND, 2), offsets)).reshape(2, -1)
    has_face = np.mean(abs(ring) < max(0.0008, 2 * heights.cell) + sag)
    # What stands above the face is a pin if the face is around it, and else may be a clamp.
    filled = within > -FACE_DEPTH - sag / 4
    if np.mean(filled & ((within < FACE_DEPTH + sag / 4) | (has_face > 0.5))) > 0.25:
        verdict, text = HoleVerdict.MISSING, "there is material in its place"
    elif nominal.diameter < RESOLVED * heights.cell:
        verdict, text = HoleVerdict.NOT_SCANNED, "the pitch is too coarse for so small a hole"
    elif has_face > 0.95:
        verdict, text = HoleVerdict.MISSING, "the face is there, and no round hole"
    else:
        verdict, text = HoleVerdict.NOT_SCANNED, "the scan does not cover its rim"
    return Check(nominal, circle.center, verdict, Reason[verdict.name], text)
