"""Where a workpiece lies: as a forging or preform of an impression's shape, or as a billet."""

from dataclasses import dataclass, replace

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import turn
from forge_perception.forging.preprocess.bounding_box import ROUND, wrap
from forge_perception.forging.reference.impression import Impression
from forge_perception.forging.state import morph
from forge_perception.forging.state.morph import (
    BEND,
    CORNER,
    CURL,
    DOME,
    FLASH,
    HALF_LENGTH,
    HALF_WIDTH,
    MIRROR,
    RIM,
    SLOPE_U,
    SLOPE_V,
    STEP,
    STOCK,
    YAW,
    X,
    Y,
)
from forge_perception.forging.state.silhouette import Silhouette

MM = 1e3
MAX_FLASH = 30.0
MAX_STOCK = 0.6  # a workpiece that is more billet than this is fitted as one
SLUG = 1.28  # a billet whose length is less than this many widths stands on its end
FLAT_CORNER = 0.35  # of its half width, over which a square or standing billet is rounded off
OBLONG = 1.5
GOOD_FIT, NOISY_TOP = 0.28, 0.18  # costs
MARGIN = 0.5  # of the root of a fit's cost for each point: a rival as near as that could be right
UNLIKE = 35.0  # mm that a top may be out at its end, for each unit of cost beyond the noise
VARIANCE = 0.2  # of one point, as a cost; found from the errors on simulated frames
GLANCE = np.array([3.0, 2.0])
COARSE = np.array([3.0, 3.0, 3.0, 2.5, 2.0, 2.0, 1.5, 1.2, 1.0, 1.0])
BILLET = np.array([2.0, 2.0, 2.0, 1.5, 1.0, 1.0, 1.0, 1.0])
FINE = np.array([1.0] * 7)
NO_MAPS = np.zeros((1, 1, 6), np.float32)


@dataclass(frozen=True)
class Fit:
    shape: Array  # see morph.py
    cost: float
    curvature: Array  # of the cost, by each pair of parameters
    symmetry: int
    misfit: float = 0.0  # points that contradict its outline, as a share of the workpiece's
    spread: tuple[float, float, float] = (0.0, 0.0, 0.0)  # of its centre in m, its yaw and its tilt
    rivalled: bool = False  # it fits almost as well turned another way

    @property
    def centre(self) -> Array:
        return np.asarray(self.shape[:2] / MM)

    @property
    def yaw(self) -> float:
        return float(self.shape[YAW])

    @property
    def slope(self) -> Array:
        """(2,) of its parting plane, along x and y."""
        return np.asarray(turn(z=self.yaw)[:2, :2] @ self.shape[[SLOPE_U, SLOPE_V]])

    @property
    def tilt(self) -> float:
        return float(np.arctan(np.hypot(*self.slope)))


def belief_of(given: dict[int, tuple[float, float, float, float]]) -> Array:
    """From each parameter's likeliest value, its spread, and its bounds. The rest are free."""
    belief = np.repeat([[0], [np.inf], [-np.inf], [np.inf]], morph.SIZE, 1)
    common = {SLOPE_U: (0, 0.3, -2, 2), SLOPE_V: (0, 0.3, -2, 2), BEND: (0, 1e-4, -1e-2, 1e-2)}
    for index, column in (common | {CORNER: fixed(1)} | given).items():
        belief[:, index] = column
    belief[1] = 0.002 / belief[1] ** 2
    return belief


def fixed(value: float) -> tuple[float, float, float, float]:
    return value, np.inf, value, value


def fit_billet(seen: Silhouette) -> Fit:
    """Round or square, lying or standing."""
    centre, yaw, size = seen.box
    length, width = np.maximum(size / 2 + seen.pitch * 0.3, 2.0)
    slug = bool(length < SLUG * width)
    given = dict.fromkeys((FLASH, MIRROR, RIM, CURL), fixed(0)) | {
        STOCK: fixed(1),
        HALF_LENGTH: (length, length, 2, np.inf),
        HALF_WIDTH: (width, width, 2, np.inf),
        STEP: (0, width, 0, 2 * width),
    }
    # A roll leaves a round bar as it was, so only a flat top can show one.
    flat = {CORNER: fixed(FLAT_CORNER), DOME: (0.15 * width, 0.15 * width, 0, 0.5 * width)}
    sections = [
        flat | {SLOPE_V: (0, 0.05, -2, 2)},
        {DOME: (width, 0.1 * width, 0, np.inf), SLOPE_V: fixed(0)},
    ]
    fits = []
    for section in [flat | {YAW: fixed(yaw)}] if slug else sections:
        belief = belief_of(given | section)
        shape = np.concatenate([centre, [yaw], belief[0, FLASH:]])
        found = morph.settle(shape, belief, seen.points, seen.own, NO_MAPS, slug, BILLET)
        fits.append(Fit(shape, *found, ROUND if slug else 2))
    return appraised(min(fits, key=lambda fit: fit.cost), seen, NO_MAPS, slug)


def appraised(fit: Fit, seen: Silhouette, maps: Array, slug: bool) -> Fit:
    real = seen.points[: seen.real]
    outline, top, _ = morph.measure(fit.shape, real, seen.own, maps, slug, 1.0)
    variances = np.diag(np.linalg.inv(fit.curvature)) * VARIANCE / seen.own
    # Misses beyond the noise mean a top of another shape, and those do not average out.
    unlike = UNLIKE * max(top - NOISY_TOP, 0) / fit.shape[HALF_LENGTH]
    place, lean = variances[[X, Y]].sum() / MM**2, variances[[SLOPE_U, SLOPE_V]].mean() + unlike**2
    spread = np.sqrt([place, variances[YAW], lean])
    return replace(fit, misfit=outline / 3, spread=tuple(spread.tolist()))


def fit_forging(seen: Silhouette, impression: Impression) -> Fit:
    seat_centre, seat_yaw, size = impression.box
    length, width = size * MM / 2
    slug = bool(length < SLUG * width)
    volume = 2 * impression.volume * MM**3
    radius = 0.65 * width if slug else np.sqrt(volume / (1.7 * np.pi * length))
    spare = (seen.area - impression.area * MM**2) / (6 * (length + width))
    belief = belief_of(
        {
            FLASH: (0, 20, -6, MAX_FLASH),
            STOCK: (0, 0.2, 0, MAX_STOCK),
            HALF_LENGTH: (0.85 * length, 0.1 * length, 0.5 * length, 1.1 * length),
            HALF_WIDTH: (radius, 0.25 * radius, 0.4 * radius, 2 * radius + 8),
            MIRROR: (0.8, 1, 0, 5),
            STEP: (radius / 2, radius, 0, 3 * radius),
            DOME: (radius / 2, radius, 0, 3 * radius),
            RIM: (0, 5, -1, 50),
            CURL: (0, 0.1, -0.3, 0.3),
        }
        | ({YAW: fixed(seat_yaw)} if impression.symmetry == ROUND else {})
    )
    few = seen.thinned(160)

    def tried(shape: Array, silhouette: Silhouette, blurs: Array) -> Fit:
        shape, data = shape.copy(), (silhouette.points, silhouette.own, impression.maps, slug)
        return Fit(shape, *morph.settle(shape, belief, *data, blurs), impression.symmetry)

    def start(centre: Array, yaw: float, stock: float) -> Array:
        return np.concatenate([centre, [yaw, np.clip(spare, 0, 20), stock], belief[0, STOCK + 1 :]])

    def apart(one: Fit, other: Fit) -> bool:
        return abs(wrap(one.yaw - other.yaw, impression.symmetry)) > 0.25

    def turned(angle: float) -> Array:
        """About the centroid, which is the one point that the workpiece's own points give."""
        arm = complex(*seat_centre - impression.centroid) * MM * np.exp(1j * angle)
        return start(seen.centroid + np.array([arm.real, arm.imag]), seat_yaw + angle, 0.1)

    def ranked(shapes: list[Array]) -> list[Fit]:
        return sorted((tried(shape, few, COARSE) for shape in shapes), key=lambda fit: fit.cost)

    # A long workpiece shows its axis. Any other, or one that then fits badly, is tried all round.
    _, axis, (long, wide) = seen.box
    ends = (0, np.pi) if impression.symmetry % 2 else (0,)
    rough = ranked(
        [start(seat_centre * MM, seat_yaw, 0.15)] + [turned(axis - seat_yaw + end) for end in ends]
    )
    oblong = long > OBLONG * wide and length > OBLONG * width
    if impression.symmetry != ROUND and not (oblong and rough[0].cost < GOOD_FIT):
        angles = np.arange(0, 2 * np.pi / impression.symmetry, np.radians(15))
        glances = [tried(turned(angle), few, GLANCE) for angle in angles]
        costs = np.array([fit.cost for fit in glances])
        dips = np.flatnonzero((costs <= np.roll(costs, 1)) & (costs <= np.roll(costs, -1)))
        starts = [glances[k].shape for k in dips[np.argsort(costs[dips])][:3]]
        starts += [start(seat_centre * MM, seat_yaw, stock) for stock in (0.0, 0.35)]
        rough = sorted(rough + ranked(starts), key=lambda fit: fit.cost)
    rivals = [fit for fit in rough if apart(fit, rough[0])][:1]
    close = [fit for fit in rivals if fit.cost < rough[0].cost + 0.15]
    fits = sorted(
        (tried(fit.shape, seen, FINE) for fit in rough[:1] + close), key=lambda fit: fit.cost
    )
    margin = MARGIN * np.sqrt(fits[0].cost / seen.own)
    rivalled = bool(close and apart(*fits) and fits[1].cost < fits[0].cost + margin)
    if rivalled:  # so that it is not called reversed on the toss of a coin
        fits.sort(key=lambda fit: abs(wrap(fit.yaw - seat_yaw, impression.symmetry)))
    return replace(appraised(fits[0], seen, impression.maps, slug), rivalled=rivalled)
