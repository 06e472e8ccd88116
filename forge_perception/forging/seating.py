"""A workpiece's place in its seat, as a billet or as a forging, whichever its outline fits."""

from dataclasses import dataclass, replace

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import turn
from forge_perception.forging.bodies import Body, Seat, boxed, plain_body, robust_slope
from forge_perception.forging.die import Impression
from forge_perception.forging.outline import ROUND, oriented_box, seen_from, tightest_box, wrap
from forge_perception.forging.plan import Plan
from forge_perception.forging.registration import register

MAX_MISFIT = 0.12  # above this, a workpiece has neither the impression's shape nor a billet's
MIN_MARGIN = 0.03
INSET = 0.002  # m inside an outline from which a point of the die contradicts it


@dataclass(frozen=True)
class Fit:
    centre: Array
    yaw: float
    slope: Array  # (2,) of its parting plane
    symmetry: int
    misfit: float  # points that contradict its outline, as a share of the workpiece's
    doubt: str = ""

    @property
    def tilt(self) -> float:
        return float(np.arctan(np.hypot(*self.slope)))


def fit_slug(piece: Array, around: Array, centre: Array, yaw: float) -> Fit:
    """A billet that stands. Its side shows only toward the camera, so its top says where it is."""
    inner = piece[np.argsort(abs(seen_from(piece, centre)))[: max(len(piece) * 2 // 5, 6)]]
    slope = robust_slope(inner)
    level = np.median(inner[:, 2] - inner[:, :2] @ slope)
    top = piece[abs(piece[:, 2] - piece[:, :2] @ slope - level) < 0.002]
    if len(top) > 20:
        centre, slope = tightest_box(top[:, :2])[0], robust_slope(top)
    radius = np.percentile(abs(seen_from(piece, centre)), 95)
    through = abs(seen_from(around, centre)) < radius - INSET
    return Fit(centre, yaw, slope, ROUND, np.count_nonzero(through) / len(piece))


def fit_billet(piece: Array, around: Array, pitch: float) -> Fit:
    centre, yaw, (length, width) = tightest_box(piece[:, :2])
    if length < 1.25 * width:
        return fit_slug(piece, around, centre, yaw)
    own, others = seen_from(piece, centre, yaw), seen_from(around, centre, yaw)
    local = np.column_stack([own.real, own.imag, piece[:, 2]])
    slices = np.floor(own.real / max(2 * pitch, length / 12)).astype(int)
    order = np.lexsort([piece[:, 2], slices])
    ridge = order[np.append(np.diff(slices[order]) > 0, True)]
    slope = robust_slope(local[ridge[1:-1] if len(ridge) > 5 else ridge] * [1, 0, 1])
    # Only a flat top shows a roll; a round one would show where its shadow begins.
    top = local[(abs(own.imag) < 0.3 * width) & (abs(own.real) < 0.4 * length)]
    if len(top) > 20 and width > 5 * pitch:
        flat = robust_slope(top)
        if np.std(top[:, 2] - top[:, :2] @ flat) < 0.018 * width:
            slope = flat
    through = (abs(others.real) < length / 2 - INSET) & (abs(others.imag) < width / 2 - INSET)
    return Fit(centre, yaw, turn(z=yaw)[:2, :2] @ slope, 2, np.count_nonzero(through) / len(piece))


def fit_forging(impression: Impression, piece: Array, around: Array, pitch: float) -> Fit:
    match = register(impression, piece, around, pitch)
    seat_centre, seat_yaw, (length, width) = impression.box
    spin = turn(z=match.yaw)[:2, :2]
    centre = impression.centroid + match.shift + spin @ (seat_centre - impression.centroid)
    home = (piece[:, :2] - centre) @ spin + seat_centre
    distance = impression.plan.read(impression.distance, home, 0)
    if match.flash > 0.004 and len(flash := piece[distance > INSET]) > 25:
        slope = robust_slope(flash)
    else:
        # A preform still has its billet's hump, which is even about the seat's axes and no tilt.
        arms = seen_from(home, seat_centre, seat_yaw)
        sizes = abs(arms.imag) / width, abs(arms.real) / length, abs(arms) / length
        humps = [np.minimum(size, knee) for size in sizes for knee in (0.1, 0.2, 0.35)]
        depth = impression.plan.read(impression.depth, home, 0)
        slope = robust_slope(piece, depth, np.clip(distance, -0.006, 0), *humps)
    doubt = "it fits almost as well turned another way" if match.margin < MIN_MARGIN else ""
    return Fit(centre, seat_yaw + match.yaw, slope, impression.symmetry, match.misfit, doubt)


def seated_body(
    piece: Array, ground: Array, impressions: list[Impression], pitch: float, confidence: float
) -> Body:
    """A workpiece measured against the nearest impression. `ground` are points of the die."""
    middle = piece[:, :2].mean(0)
    impression = min(impressions, key=lambda each: float(np.linalg.norm(each.centroid - middle)))
    seat_centre, seat_yaw, _ = impression.box
    plan = Plan.around(piece, 0.004, 0.02)
    reach = plan.read(plan.clearance(piece), ground, np.inf)
    # A slanted camera sees under an overhang, and what it sees there is no sign of an edge.
    around = ground[(reach < 0.02) & (reach > 0.3 * pitch)]
    forging, billet = (
        fit_forging(impression, piece, around, pitch),
        fit_billet(piece, around, pitch),
    )
    fit = billet if billet.misfit + 0.01 < forging.misfit else forging
    yaw = wrap(wrap(fit.yaw - seat_yaw, fit.symmetry), impression.symmetry)
    alien = "its outline is neither the impression's nor a billet's"
    doubt = alien if fit.misfit > MAX_MISFIT else fit.doubt
    seat = Seat(float(np.linalg.norm(fit.centre - seat_centre)), yaw, fit.tilt, doubt)
    confidence *= max(1 - fit.misfit, 0)
    if fit.misfit > MAX_MISFIT:  # then the fit's centre and axes belong to another shape
        return replace(plain_body(piece, confidence), seat=seat)
    return Body(*boxed(fit.centre, fit.yaw, fit.slope, piece), confidence, fit.symmetry, seat)


def seat_by_sight(piece: Array, cavities: list[Array], pitch: float) -> Seat | None:
    """Against the cavity that shows in this frame. None if that cannot place the workpiece."""
    if not cavities:
        return None
    plan = Plan.around(piece, 0.004, 0.03)
    clearance = plan.clearance(piece)
    beside = [each for each in cavities if plan.read(clearance, each, np.inf).min() < 0.012 + pitch]
    billet = fit_billet(piece, piece[:0], pitch)

    def offset_from(points: Array) -> float:
        return float(np.linalg.norm(oriented_box(points[:, :2])[0] - billet.centre))

    if not beside:
        on_the_face = np.percentile(piece[:, 2], 2) < 0.008 and piece[:, 2].min() > -0.02
        # There it may fill another impression.
        return None if on_the_face else Seat(min(map(offset_from, cavities)), 0.0, billet.tilt)
    cavity = np.concatenate(beside)
    sides = np.array([1, -1, 1j, -1j])
    outer, inner = (
        np.outer(sides, seen_from(each, billet.centre, billet.yaw)).real.max(1)
        for each in (cavity, piece)
    )
    if (outer > inner).all() and len(cavity) > 0.5 * len(piece):  # it shows all round the workpiece
        _, yaw, (length, width) = oriented_box(cavity[:, :2])
        turned = wrap(billet.yaw - yaw, billet.symmetry if length > 1.2 * width else ROUND)
        return Seat(offset_from(cavity), turned, billet.tilt)
    if (outer - inner).max() > 0.012 and len(cavity) > 0.15 * len(piece):
        return Seat(
            offset_from(np.concatenate([cavity, piece])), 0.0, 0.0, "it hides part of the cavity"
        )
    return None
