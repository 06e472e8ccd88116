"""The seat and the empty die as far as one frame shows them, without a die file."""

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.forging.network.architecture import Label
from forge_perception.forging.preprocess.bounding_box import ROUND, oriented_box, seen_from, wrap
from forge_perception.forging.preprocess.grid import Grid2D, clusters
from forge_perception.forging.reference.die import SIGHT_CELL
from forge_perception.forging.state.bodies import Seat
from forge_perception.forging.state.height import billet_height
from forge_perception.forging.state.morph import HALF_LENGTH, HALF_WIDTH
from forge_perception.forging.state.registration import MM, fit_billet
from forge_perception.forging.state.sight import PATCH_SHARE, blank, patch_reason, scrap_reason
from forge_perception.forging.state.silhouette import silhouette
from forge_perception.forging.state.stock import too_small, wrong_way_up

COVERED = 0.03  # of its length: the spread of a workpiece's offset from a cavity that it covers
BILLET_FILL = 0.68  # of the box around it; a standing round one fills 0.79
SHADOW_REACH = 0.04  # m
OBLONG = 1.2  # widths; a shorter cavity counts as round


def shadow_of(body: Array, points: Array, pitch: float) -> Array:
    """Places (K, 2), a pitch apart, of the blank ground that adjoins a body."""
    grid = Grid2D.around(body, pitch / 2, SHADOW_REACH)
    unseen, to_body = blank(grid, points, pitch), grid.distance_transform(body)
    unseen &= to_body < SHADOW_REACH
    shadow = ndimage.binary_propagation(unseen & (to_body < 1.5 * pitch), mask=unseen)
    shadow[1::2], shadow[:, 1::2] = False, False
    return grid.cell_centers(shadow)


def seat_by_sight(piece: Array, points: Array, cavities: list[Array], pitch: float) -> Seat | None:
    """Against the cavity that shows among `points`. None if that cannot place the workpiece."""
    if not cavities:
        return None
    grid = Grid2D.around(piece, 0.004, 0.03)
    clearance = grid.distance_transform(piece)
    gaps = [grid.read(clearance, each, np.inf).min() for each in cavities]
    seen = silhouette(piece, piece[:0], pitch)
    billet = fit_billet(seen)

    def against(outline: Array) -> tuple[float, float]:
        centre, yaw, (length, width) = oriented_box(outline[:, :2])
        turned = wrap(billet.yaw - yaw, billet.symmetry if length > OBLONG * width else ROUND)
        return float(np.linalg.norm(centre - billet.centre)), turned

    if min(gaps) > 2 * pitch:
        on_the_face = np.percentile(piece[:, 2], 2) < 0.008 and piece[:, 2].min() > -0.02
        if on_the_face or min(gaps) < 0.012 + pitch:  # there it may fill another impression
            return None
        return Seat(min(against(each)[0] for each in cavities), 0.0, billet.tilt)
    beside = [each for each, gap in zip(cavities, gaps, strict=True) if gap < 0.012 + pitch]
    cavity = np.concatenate(beside)
    sides = np.array([1, -1, 1j, -1j])
    outer, inner = (
        np.outer(sides, seen_from(each, billet.centre, billet.yaw)).real.max(1)
        for each in (cavity, piece)
    )
    all_round = (outer > inner).all() and len(cavity) > 0.5 * len(piece)
    if not all_round and ((outer - inner).max() < 0.012 or len(cavity) < 0.15 * len(piece)):
        return None
    # The cavity may go on under the workpiece and its shadow, or not. Doubt is their difference.
    both = np.concatenate([cavity, piece])[:, :2]
    outlines = [both, np.concatenate([both, shadow_of(both, points, pitch)])]
    offsets, yaws = np.transpose([against(each) for each in outlines + [cavity] * int(all_round)])
    offset, spread = float(offsets.min()), float(np.ptp(offsets)) / 2
    if not all_round:
        spread += COVERED * float(np.ptp(seen_from(piece, billet.centre, billet.yaw).real))
        return Seat(offset, 0.0, 0.0, (spread, 0.0, 0.0), "it hides part of the cavity")
    yaw = float(yaws[abs(yaws).argmin()])
    filled = len(piece) * (pitch * MM) ** 2 / (4 * billet.shape[[HALF_LENGTH, HALF_WIDTH]].prod())
    # What it hides of the floor may be as deep as the deepest in sight, or as high as the face.
    depths, area, size = -cavity[:, 2], len(both) * pitch**2, oriented_box(both)[2]
    doubt = (
        ("it is no billet, and could be reversed" if filled < BILLET_FILL else "")
        or wrong_way_up(billet, size, size[0] < OBLONG * size[1])
        or too_small(seen, piece[:, 2] + depths.max(), depths.mean() * area)
    )
    height = billet_height(billet, piece, 0.0, depths.max() * area)
    spreads = spread, float(np.ptp(abs(yaws))) / 2, 0.0
    return Seat(offset, yaw, billet.tilt, spreads, doubt, height)


def hidden_by_sight(points: Array, labels: Array, cavities: list[Array], pitch: float) -> str:
    """Why the die cannot be called empty, or nothing. A shadow on it could be glare, so counts."""
    ground = points[(points[:, 2] < 0.002) & (points[:, 2] > -0.008)]
    cavity = np.concatenate(cavities)
    level = np.concatenate([cavity, ground])
    grid = Grid2D.around(level, SIGHT_CELL, 0.02)
    with_cavity = next(rows for rows in clusters(level, 3 * pitch) if rows[0] < len(cavity))
    block = grid.hull(level[with_cavity])
    scraps = points[(labels == Label.FORGING) & grid.read(block, points, False)]
    unseen = blank(grid, points, pitch)
    covered = blank(grid, level, pitch)
    to_cavity = grid.distance_transform(cavity)
    touching = ndimage.binary_propagation(covered & (to_cavity <= 1.5 * pitch), mask=covered)
    suspect = (unseen & block) | (touching & (to_cavity < 0.04))
    limit = PATCH_SHARE * min(map(len, cavities)) * pitch**2
    return scrap_reason(scraps, pitch) or patch_reason(suspect, limit)
