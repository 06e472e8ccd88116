"""Why a calibrated die with no workpiece in sight may still not be empty."""

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.forging.network.architecture import Label
from forge_perception.forging.preprocess.grid import Grid2D, clusters
from forge_perception.forging.reference.die import NEW_HEIGHT, Die
from forge_perception.forging.reference.impression import Impression
from forge_perception.forging.state.sight import (
    PATCH_SHARE,
    blank,
    patch_reason,
    scrap_reason,
    share_seen,
)
from forge_perception.forging.state.tools import held_over, hidden_by

COVERED_SHARE = 0.35  # of an impression's floor, that a tool may hide
FLOOR_SHARE = 0.85  # of the rest, that must be in sight
BLIND_DEPTH = 0.008  # m from the calibration's sight
MAX_PATCH = 40e-4  # m2: a blank this large counts however large the impression is
NEW_AREA = 4e-4  # m2 of anything new that keeps a die from being called empty


def floor_reason(die: Die, floor: Array, cavity: Array, hidden: Array, pitch: float) -> str:
    """`floor` are places (K, 2) that fill an impression. `hidden` are the cells under tools."""
    floor = floor[die.grid.read(die.sight, floor, False)]
    clear = floor[~die.grid.read(hidden, floor, False)]
    if len(clear) < (1 - COVERED_SHARE) * len(floor):
        return "a tool hides much of the cavity's floor"
    if (seen := share_seen(cavity, clear, pitch) if len(clear) else 0) < FLOOR_SHARE:
        return f"only {seen:.0%} of the cavity's floor is in sight"
    return ""


def contents_reason(impression: Impression, points: Array, scraps: Array) -> str:
    read = impression.grid.read
    inside = points[read(impression.depth, points, 0) > 0]
    raised = inside[:, 2] > NEW_HEIGHT - read(impression.shallowest, inside, 0)
    on_it = np.count_nonzero(read(impression.distance, scraps, 1) < 0.01)
    if on_it >= 3 or raised.sum() + on_it > max(3, 0.04 * len(inside)):
        return "something lies in the cavity that is too small or too flat to be measured"
    return ""


def newcomer_reason(new: Array, limit: float, pitch: float) -> str:
    for rows in clusters(new, 3 * pitch)[:1]:
        if len(rows) * pitch**2 > limit:
            x, y = new[rows, :2].mean(0) * 1e3
            return f"something that was not there at calibration lies at x {x:.0f}, y {y:.0f} mm"
    return ""


def in_blind_spots(die: Die, points: Array, pitch: float) -> Array:
    """The points of a body where calibration saw nothing. A wall's line or a floor is none."""
    grid, surface = die.surface
    tops, unseen, _ = grid.nearest(surface, points).T
    strange = points[(unseen > BLIND_DEPTH) & (abs(points[:, 2] - tops) > NEW_HEIGHT)]
    if not len(strange):
        return strange
    cells = Grid2D.around(strange, 2 * pitch, pitch)
    solid = ndimage.binary_opening(cells.cover(strange), np.ones((3, 3)))
    return np.asarray(strange[cells.read(solid, strange, False)])


def why_not_empty(
    die: Die, points: Array, labels: Array, camera: Array | None, pitch: float
) -> str:
    """The first reason for doubt, or nothing."""
    rise, unseen = die.compared(points)[:, 4:6].T
    risen, forging = rise > NEW_HEIGHT, labels == Label.FORGING
    held = held_over(die, points, labels, risen, pitch)
    rest, cavity = points[~held], points[labels == Label.CAVITY]
    lost = blank(die.grid, rest, pitch) & die.sight
    hidden = hidden_by(points[held], die, lost, camera, pitch)
    for each in die.impressions:
        reason = floor_reason(die, each.cell_centers[::5], cavity, hidden, pitch)
        if reason := reason or contents_reason(each, rest, points[forging]):
            return reason
    lost &= ~hidden
    # At the edge of sight, a small patch can be the end of a workpiece that lies beyond it.
    at_the_edge = ndimage.binary_propagation(lost & die.fringe, mask=lost)
    limit = min(PATCH_SHARE * min(each.area for each in die.impressions), MAX_PATCH)
    return (
        scrap_reason(points[forging & (risen | (unseen > 0))], pitch)
        or newcomer_reason(rest[die.is_new(rest)], min(limit, NEW_AREA), pitch)
        or newcomer_reason(in_blind_spots(die, rest, pitch), 2 * NEW_AREA, pitch)
        or patch_reason(lost, limit)
        or patch_reason(at_the_edge, max(limit / 3, NEW_AREA))
    )
