"""What the camera should have seen and did not. Glare can erase a hot billet whole."""

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.forging.architecture import Label
from forge_perception.forging.die import NEW_HEIGHT, SIGHT_CELL, Die
from forge_perception.forging.plan import Plan, clusters

FLOOR_SHARE = 0.85  # of a calibrated impression's floor that must be in sight
NEW_AREA = 4e-4  # m2 of anything new that keeps a die from being called empty
PATCH_SHARE = 0.2  # of an impression's area: a blank patch this large could be a workpiece


def blank(plan: Plan, points: Array, pitch: float) -> Array:
    """The cells of every gap that is wider than the points' own spacing explains."""
    reach = max(0.85 * pitch, plan.cell)
    core = plan.clearance(points) > reach
    return np.asarray(
        ndimage.binary_dilation(core, iterations=max(1, round(0.6 * reach / plan.cell)))
    )


def largest_patch(cells: Array) -> float:
    patches = ndimage.label(cells)[0]
    return float(np.bincount(patches[cells], minlength=1).max() * SIGHT_CELL**2)


def patch_reason(patch: float, limit: float) -> str:
    if patch < limit:
        return ""
    return f"a blank patch of {patch * 1e4:.0f} cm2 could be a workpiece lost in glare"


def hidden_when_calibrated(die: Die, points: Array, labels: Array, pitch: float) -> str:
    """Why the die cannot be called empty, or nothing."""
    cavity, scraps = points[labels == Label.CAVITY], points[labels == Label.FORGING]
    for impression in die.impressions:
        floor = impression.places[::5]
        floor = floor[die.plan.read(die.sight, floor, False)]
        plan = Plan.around(impression.places, SIGHT_CELL / 2, pitch)
        seen = plan.read(plan.clearance(cavity), floor, np.inf) <= 1.2 * pitch
        if not len(floor) or seen.mean() < FLOOR_SHARE:
            return f"only {seen.sum() / max(len(floor), 1):.0%} of the cavity's floor is in sight"
        inside = points[impression.plan.read(impression.depth, points, 0) > 0]
        raised = inside[:, 2] > NEW_HEIGHT - impression.plan.read(impression.shallowest, inside, 0)
        strange = raised.sum() + np.count_nonzero(
            impression.plan.read(impression.distance, scraps, 1) < 0.01
        )
        if strange > max(3, 0.04 * len(inside)):
            return "something lies in the cavity that is too small or too flat to be measured"
    area = min(each.area for each in die.impressions)
    new = points[die.is_new(points)]
    if np.count_nonzero(die.is_new(scraps)) > 3:
        return "a scrap of a workpiece is in sight, too small to be measured"
    for rows in clusters(new, 3 * pitch)[:1]:
        if len(rows) * pitch**2 > min(PATCH_SHARE * area, NEW_AREA):
            x, y = new[rows, :2].mean(0) * 1e3
            return f"something that was not there at calibration lies at x {x:.0f}, y {y:.0f} mm"
    lost = blank(die.plan, points, pitch) & die.sight
    # At the edge of sight, a small patch can be the end of a workpiece that lies beyond it.
    at_the_edge = largest_patch(ndimage.binary_propagation(lost & die.fringe, mask=lost))
    limit, lower_limit = PATCH_SHARE * area, max(PATCH_SHARE * area / 3, NEW_AREA)
    return patch_reason(largest_patch(lost), limit) or patch_reason(at_the_edge, lower_limit)


def hidden_when_uncalibrated(points: Array, cavities: list[Array], pitch: float) -> str:
    """The same, where a shadow in the cavity cannot be told from glare and so counts against it."""
    ground = points[(points[:, 2] < 0.002) & (points[:, 2] > -0.008)]
    cavity = np.concatenate(cavities)
    plan = Plan.around(np.concatenate([ground, cavity]), SIGHT_CELL, 0.02)
    unseen = blank(plan, points, pitch)
    covered = blank(plan, np.concatenate([ground, cavity]), pitch)
    to_cavity = plan.clearance(cavity)
    touching = ndimage.binary_propagation(covered & (to_cavity <= 1.5 * pitch), mask=covered)
    suspect = (unseen & ndimage.binary_fill_holes(~covered)) | (touching & (to_cavity < 0.04))
    return patch_reason(largest_patch(suspect), PATCH_SHARE * min(map(len, cavities)) * pitch**2)


def share_seen(points: Array, outline: Array, pitch: float) -> float:
    """How much of an outline, given by places (K, 2) that fill it, has points."""
    plan = Plan.around(outline, SIGHT_CELL, pitch)
    return float((plan.read(plan.clearance(points), outline, np.inf) <= 1.2 * pitch).mean())
