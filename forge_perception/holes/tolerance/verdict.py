"""A part's verdict. It passes only if the scan shows all that its nominals ask, and no more."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, axes_about, from_pose
from forge_perception.holes.detect.height_map import MIN_STEP, HeightMap
from forge_perception.holes.result import Check, Hole, HoleVerdict, Nominal, Reason, Verdict
from forge_perception.holes.settings import InspectorSettings
from forge_perception.holes.tolerance.alignment import TIE, Placement, PoseBound, find_placements
from forge_perception.holes.tolerance.checks import RESOLVED, check_absent, check_hole
from forge_perception.holes.tolerance.datums import datum_rows, pose_on_datums, relative_sigma
from forge_perception.holes.tolerance.hypotheses import Pattern, alike

MAX_MOVED = 0.01  # m of material between a missing hole and an unlisted one that is taken to be it
MAX_CHECKS = 12_000  # over all placements
MIRROR = np.array([1, -1, 1])


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    code: Reason
    reason: str
    checks: list[Check] = field(default_factory=list)
    pose: Array | None = None  # (4, 4) of the part


@dataclass(frozen=True)
class Evidence:
    """What one scan shows."""

    holes: list[Hole]
    unsure: Array  # (K, 3) centres of openings that CHBS-Net neither accepted nor ruled out
    maps: list[HeightMap]
    sample: Array  # (K, 3) points that span the scan


def mirrored(nominals: list[Nominal]) -> list[Nominal]:
    return [
        replace(each, center=each.center * MIRROR, normal=each.normal * MIRROR) for each in nominals
    ]


def off_table(centers: Array, holes: list[Hole], matches: Array) -> Array:
    """Which of those places (K, 3) are not in a support that is seen through the matched holes."""
    planes = [plane for k in matches[matches >= 0] if (plane := holes[k].support_plane) is not None]
    table = np.unique(np.reshape(planes, (-1, 4)), axis=0).T
    return np.asarray((abs(centers @ table[:3] + table[3]) > MIN_STEP).all(1))


def unlisted_holes(holes: list[Hole], matches: Array) -> list[int]:
    """Those of the part that no nominal accounts for."""
    rest = np.setdiff1d(np.arange(len(holes)), matches)
    centers = np.reshape([holes[k].center for k in rest], (-1, 3))
    return list(rest[off_table(centers, holes, matches)].tolist())


def with_moved_holes(matches: Array, absent: dict[int, Check], holes: list[Hole]) -> Array:
    """Gives each absent nominal the nearest unlisted hole of its size, if one is near."""
    matches, spare = matches.copy(), unlisted_holes(holes, matches)
    if spare:
        pattern, free = Pattern.of([holes[k] for k in spare]), np.ones(len(spare), bool)
        for row, check in absent.items():
            # Where its place was not seen, only a hole that overlaps that place rules another out.
            reach = check.nominal.diameter + (check.verdict == HoleVerdict.MISSING) * MAX_MOVED
            fits = free & alike(pattern.diameters, check.nominal.diameter)
            apart = np.where(fits, np.linalg.norm(pattern.centers - check.center, axis=1), np.inf)
            if apart[nearest := apart.argmin()] < reach:
                matches[row], free[nearest] = spare[nearest], False
    return matches


def summarize(checks: list[Check], extra: int, unsure: Array, basis: str, pose: Array) -> Judgement:
    counts = Counter(str(check.verdict) for check in checks) + Counter(extra=extra)
    reason = ", ".join(f"{count} {name}" for name, count in counts.items()) + f"; {basis}"
    doubtful = [check for check in checks if check.verdict != HoleVerdict.PASS]
    doubtful.sort(key=lambda check: check.code == Reason.NEAR_LIMIT)  # which tells the least
    faulty = [each for each in doubtful if each.verdict in (HoleVerdict.FAIL, HoleVerdict.MISSING)]
    if first := next(iter(faulty or doubtful), None):
        verdict = Verdict.FAIL if faulty else Verdict.UNDECIDED
        reason += f"; {first.nominal.name}: {first.reason}"
        return Judgement(verdict, first.code, reason, checks, pose)
    if (extra or len(unsure)) and not any(check.nominal.partial for check in checks):
        what = "an extra hole" if extra else f"what may be a hole, at {unsure[0].round(3)} m,"
        reason += f"; {what} is on no drawing: list it, or mark the nominals as partial"
        return Judgement(Verdict.UNDECIDED, Reason.EXTRA_HOLE, reason, checks, pose)
    return Judgement(Verdict.PASS, Reason.OK, reason, checks, pose)


def judge_placement(
    placement: Placement, nominals: list[Nominal], datums: list[int], scan: Evidence
) -> Judgement:
    holes, pose = scan.holes, placement.pose
    rows = np.flatnonzero(placement.matches < 0).tolist()
    absent = {row: check_absent(nominals[row], pose, scan.maps) for row in rows}
    matches = with_moved_holes(placement.matches, absent, holes)
    found = [holes[matches[row]] for row in datums if matches[row] >= 0]
    # Without its datums, or with nothing else to be measured from, a hole has no position.
    has_position = len(found) == len(datums) and np.count_nonzero(matches >= 0) > 1
    if not has_position:
        cause = (
            "a datum hole was not found" if datums else "one hole has nothing to be measured from"
        )
        basis = f"position not judged, as {cause}"
    elif datums:
        pose = pose_on_datums(pose, [nominals[row] for row in datums], found)
        basis = f"on datums {' and '.join(nominals[row].name for row in datums)}"
    else:
        basis = "by best fit, with no datum"
    checks = []
    for row, (nominal, index) in enumerate(zip(nominals, matches.tolist(), strict=True)):
        if index < 0:
            checks.append(absent[row])
        else:
            sigma = relative_sigma(holes[index], found) if has_position else None
            checks.append(
                check_hole(nominal, apply(pose, nominal.center), holes[index], index, sigma)
            )
    unsure = scan.unsure[off_table(scan.unsure, holes, matches)]
    return summarize(checks, len(unlisted_holes(holes, matches)), unsure, basis, pose)


def weigh_placements(
    placements: list[Placement],
    more: bool,
    nominals: list[Nominal],
    datums: list[int],
    scan: Evidence,
) -> Judgement:
    """The best placement's verdict, if every rival gives the same."""
    best = judge_placement(placements[0], nominals, datums, scan)
    unclear = Judgement(
        Verdict.UNDECIDED,
        Reason.AMBIGUOUS_PLACE,
        f"the nominal pattern fits in {len(placements)}{' or more' * more} ways, whose verdicts "
        "may differ: add a hole that breaks its symmetry, or set part_pose",
    )
    if best.verdict == Verdict.UNDECIDED:
        return replace(
            best, reason=best.reason + "; the pattern fits elsewhere too" * (len(placements) > 1)
        )
    if more or len(placements) * len(nominals) > MAX_CHECKS:
        return unclear
    same = 1
    for placement in placements[1:]:
        rival = judge_placement(placement, nominals, datums, scan)
        off_part = any(check.verdict == HoleVerdict.NOT_SCANNED for check in rival.checks)
        if off_part and 2 <= placement.count <= len(nominals) / 2 < placements[0].count:
            continue  # a few holes that happen to lie alike
        if rival.verdict != best.verdict:
            return unclear
        same += 1
    return replace(best, reason=best.reason + f"; the same in all {same} placements" * (same > 1))


def could_hold(scan: Evidence, nominals: list[Nominal]) -> bool:
    """Whether the scan, or the face that has its first hole, is as large as the pattern."""
    points, normal = scan.sample, scan.maps[0].view
    if scan.holes:
        normal = scan.holes[0].normal
        points = points[abs((points - scan.holes[0].center) @ normal) < 2 * MIN_STEP]
    angles = np.linspace(0, np.pi, 36, endpoint=False)
    directions = np.array([np.cos(angles), np.sin(angles)])
    radii = np.array([[nominal.diameter / 2] for nominal in nominals])
    drawn = Pattern.of(nominals).centers @ axes_about(nominals[0].normal)[:, :2] @ directions
    needed = (drawn + radii).max(0) - (drawn - radii).min(0)
    widths = np.ptp(points @ axes_about(normal)[:, :2] @ directions, axis=0) if len(points) else 0
    return any((widths >= np.roll(needed, shift)).all() for shift in range(len(angles)))


def no_placement(scan: Evidence, nominals: list[Nominal], bounded: bool) -> Judgement:
    where = " near part_pose" * bounded
    cause = f"the nominal pattern is not among the {len(scan.holes)} holes found{where}"
    cause = cause if scan.holes else "no hole was found: every one is missing"
    smallest = min(nominal.diameter for nominal in nominals)
    if smallest < RESOLVED * scan.maps[0].cell:
        text = "the nominal pattern was not found, and the pitch is too coarse for its holes"
        return Judgement(Verdict.UNDECIDED, Reason.NOT_SCANNED, text)
    if could_hold(scan, nominals):
        return Judgement(
            Verdict.FAIL, Reason.WRONG_PART, f"{cause}; is it a blank, or another part?"
        )
    text = f"the nominal pattern was not found{where}, and the scan is too small to hold all of it"
    return Judgement(Verdict.UNDECIDED, Reason.NOT_SCANNED, text)


def is_mirror_image(nominals: list[Nominal], holes: Pattern, best: Placement | None) -> bool:
    """Whether the mirrored pattern fits far better, with every nominal or every hole."""
    if min(len(nominals), len(holes)) < 3 or (best and best.cost < 4 * TIE**2):
        return False
    rivals = find_placements(Pattern.of(mirrored(nominals)), holes, None, False)[0]
    if not rivals or rivals[0].count < min(len(nominals), len(holes)):
        return False
    return not best or best.cost - rivals[0].cost > max(4 * TIE**2, 3 * rivals[0].misfit)


def judge_part(scan: Evidence, nominals: list[Nominal], settings: InspectorSettings) -> Judgement:
    if not nominals:
        text = f"{len(scan.holes)} holes, and no nominals to judge them by"
        return Judgement(Verdict.MEASURED, Reason.OK, text)
    nominals = mirrored(nominals) if settings.handedness == "left" else nominals
    bound = None
    if settings.part_pose:
        angle = np.radians(settings.part_pose_angle_deg)
        bound = PoseBound(from_pose(settings.part_pose), settings.part_pose_offset, angle)
    if not scan.holes:
        return no_placement(scan, nominals, bound is not None)
    measured, partial = Pattern.of(scan.holes), any(nominal.partial for nominal in nominals)
    placements, more = find_placements(Pattern.of(nominals), measured, bound, partial)
    if placements:
        judgement = weigh_placements(
            placements, more, nominals, datum_rows(nominals, settings.datums), scan
        )
    else:
        judgement = no_placement(scan, nominals, bound is not None)
    if judgement.verdict == Verdict.PASS:
        return judgement
    # Without the bound, so that a symmetric part in the wrong place is not called mirrored.
    anywhere = (
        find_placements(Pattern.of(nominals), measured, None, False)[0] if bound else placements
    )
    if is_mirror_image(nominals, measured, anywhere[0] if anywhere else None):
        text = (
            "the holes are a mirror image of the nominals: the part is of the wrong hand or upside "
            "down, or the scan's handedness or side is set wrongly"
        )
        return Judgement(Verdict.FAIL, Reason.MIRRORED, text)
    return judgement
