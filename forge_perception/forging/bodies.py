"""Workpieces and cavities as objects with a pose, and a workpiece's place in its seat."""

from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import axes_about, rigid, turn
from forge_perception.forging.die import Impression
from forge_perception.forging.outline import ROUND, oriented_box, tightest_box, wrap
from forge_perception.forging.plan import Plan
from forge_perception.forging.registration import register

MAX_MISFIT = 0.12  # above this, a workpiece has neither the impression's shape nor a billet's
MIN_MARGIN = 0.03


@dataclass(frozen=True)
class Seat:
    """How far a workpiece is from where it belongs."""

    offset: float  # m, sideways
    yaw: float  # rad
    tilt: float  # rad
    doubt: str = ""  # why these cannot vouch for a seated workpiece


@dataclass(frozen=True)
class Body:
    """`pose` is the centre of the box around what is in sight: x along its length, toward the
    lighter end, and z up from its parting plane. Yaw is known only up to `symmetry` turns.
    """

    pose: Array  # (4, 4)
    extent: Array  # (3,) m
    confidence: float
    symmetry: int  # 1 for none; ROUND where yaw means nothing
    seat: Seat | None = None


def boxed(centre: Array, yaw: float, slope: Array, points: Array) -> tuple[Array, Array]:
    rotation = axes_about(np.append(-slope, 1))
    heading = np.array([np.cos(yaw), np.sin(yaw), slope @ [np.cos(yaw), np.sin(yaw)]]) @ rotation
    rotation = rotation @ turn(z=float(np.arctan2(heading[1], heading[0])))
    height = points[:, 2] - (points[:, :2] - centre) @ slope
    origin = np.append(centre, (height.min() + height.max()) / 2)
    return rigid(rotation, origin), np.ptp(rotation.T @ points.T, axis=1)


def robust_slope(points: Array, *covariates: Array) -> Array:
    """Of height along x and y, beside whatever else explains height, ignoring outliers."""
    design = np.array(
        [*(points[:, :2] - points[:, :2].mean(0)).T, np.ones(len(points)), *covariates]
    )
    weights = np.ones(len(points))
    for _ in range(5):
        weighted = design * weights
        fit = np.linalg.solve(
            weighted @ design.T + 1e-10 * np.eye(len(design)), weighted @ points[:, 2]
        )
        misses = abs(points[:, 2] - fit @ design)
        weights = 1 / (1 + (misses / (2 * np.median(misses) + 1e-4)) ** 2)
    return np.asarray(fit[:2])


def plain_body(points: Array, confidence: float, level: bool = False) -> Body:
    """From its points alone."""
    centre, yaw, (length, width) = oriented_box(points[:, :2])
    lopsided = np.linalg.norm(points[:, :2].mean(0) - centre) > 0.035 * length
    symmetry = 1 if lopsided and length > 1.2 * width else 2 if length > 1.2 * width else ROUND
    slope = np.zeros(2) if level else robust_slope(points)
    return Body(*boxed(centre, yaw, slope, points), confidence, symmetry)


def cavity_body(impression: Impression) -> Body:
    centre, yaw, size = impression.box
    depth = float(impression.depth.max())
    pose = rigid(turn(z=yaw), [*centre, -depth / 2])
    return Body(pose, np.append(size, depth), 1.0, impression.symmetry)


@dataclass(frozen=True)
class Billet:
    centre: Array
    yaw: float
    slope: Array
    symmetry: int
    misfit: float  # share of the die's points that show through its outline, to the billet's own


def fit_billet(piece: Array, around: Array, pitch: float) -> Billet:
    """As a bar that lies or a slug that stands."""
    centre, yaw, size = tightest_box(piece[:, :2])
    along = np.array([np.cos(yaw), np.sin(yaw)])
    local, others = (
        (each[:, :2] - centre) @ np.array([1, 1j]) * np.exp(-1j * yaw) for each in (piece, around)
    )
    if size[0] < 1.25 * size[1]:
        heart = (
            piece[piece[:, 2] >= np.percentile(piece[abs(local) < 0.6 * abs(local).max(), 2], 20)]
            if len(piece) > 20
            else piece
        )
        slope = robust_slope(heart)
        level = piece[:, 2] - piece[:, :2] @ slope
        top = piece[abs(level - np.median(heart[:, 2] - heart[:, :2] @ slope)) < 0.002]
        # Its side shows only toward the camera, so its top face says where it stands.
        if len(top) > 20:
            centre, slope = tightest_box(top[:, :2])[0], robust_slope(top)
        radius = np.percentile(np.linalg.norm(piece[:, :2] - centre, axis=1), 95)
        through = np.linalg.norm(around[:, :2] - centre, axis=1) < radius - 0.002
        return Billet(centre, yaw, slope, ROUND, np.count_nonzero(through) / len(piece))
    slices = np.floor(local.real / max(2 * pitch, size[0] / 12)).astype(int)
    order = np.lexsort([piece[:, 2], slices])
    ridge = order[np.append(np.diff(slices[order]) > 0, True)]
    ridge = ridge[1:-1] if len(ridge) > 5 else ridge
    pitch_slope = robust_slope(np.column_stack([local.real[ridge], 0 * ridge, piece[ridge, 2]]))[0]
    through = (abs(others.real) < size[0] / 2 - 0.002) & (abs(others.imag) < size[1] / 2 - 0.002)
    return Billet(centre, yaw, pitch_slope * along, 2, np.count_nonzero(through) / len(piece))


def seated_body(
    piece: Array, ground: Array, impressions: list[Impression], pitch: float, confidence: float
) -> Body:
    """A workpiece measured against the nearest impression. `ground` are points of the die."""
    middle = piece[:, :2].mean(0)
    impression = min(impressions, key=lambda each: float(np.linalg.norm(each.centroid - middle)))
    seat_centre, seat_yaw, seat_size = impression.box
    plan = Plan.around(piece, 0.004, 0.02)
    reach = plan.read(plan.clearance(piece), ground, np.inf)
    # A slanted camera sees under an overhang, and what it sees there is no sign of an edge.
    around = ground[(reach < 0.02) & (reach > 0.3 * pitch)]
    match, billet = register(impression, piece, around, pitch), fit_billet(piece, around, pitch)

    if billet.misfit + 0.01 < match.misfit:
        centre, yaw, slope, symmetry = billet.centre, billet.yaw, billet.slope, billet.symmetry
        compact = seat_size[0] < 1.15 * seat_size[1]
        turned = 0.0 if compact else wrap(yaw - seat_yaw, symmetry)
        offset = np.linalg.norm(centre - seat_centre)
        misfit, doubt = billet.misfit, ""
    else:
        spin = turn(z=match.yaw)[:2, :2]
        centre = impression.centroid + match.shift + spin @ (seat_centre - impression.centroid)
        yaw, turned, symmetry = seat_yaw + match.yaw, match.yaw, impression.symmetry
        home = (piece[:, :2] - centre) @ spin + seat_centre
        distance, depth = (
            impression.plan.read(m, home, 0) for m in (impression.distance, impression.depth)
        )
        # A preform still has its billet's hump, which is even about the seat's axes and no tilt.
        arms = (home - seat_centre) @ np.array([1, 1j]) * np.exp(-1j * seat_yaw)
        sizes = (
            abs(arms.imag) / seat_size[1],
            abs(arms.real) / seat_size[0],
            abs(arms) / seat_size[0],
        )
        humps = [np.minimum(size, knee) for size in sizes for knee in (0.1, 0.2, 0.35)]
        humps.append(np.clip(distance, -0.006, 0))
        flash = piece[distance > 0.002]
        has_flash = match.flash > 0.004 and len(flash) > 25
        slope = robust_slope(flash) if has_flash else robust_slope(piece, depth, *humps)
        offset, misfit = np.linalg.norm(centre - seat_centre), match.misfit
        doubt = "it fits almost as well turned another way" * (match.margin < MIN_MARGIN)
    if misfit > MAX_MISFIT:
        doubt = "its outline is neither the impression's nor a billet's"
    seat = Seat(float(offset), turned, float(np.arctan(np.hypot(*slope))), doubt)
    return Body(*boxed(centre, yaw, slope, piece), confidence, symmetry, seat)
