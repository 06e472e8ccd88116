"""One shape for every stage of a workpiece, and its robust fit to points.

The outline lies between the impression's and a billet's, grown by a flash. The top is a plane,
plus a share of the impression's depth, plus what is left of the billet. Lengths are in
millimetres, along (u) and across (v) the shape's own box.
"""

import numpy as np
from numba import njit

from forge_perception.arrays import Array

# A shape's parameters. Those up to HALF_WIDTH move its outline.
X, Y, YAW, FLASH, STOCK, HALF_LENGTH, HALF_WIDTH = range(7)  # STOCK is 1 for a billet
LEVEL, SLOPE_U, SLOPE_V, MIRROR, STEP, DOME, RIM, BEND, CURL = range(7, 16)
CORNER = 16  # share of the half width that is domed: 1 for a round bar. It is never fitted
SIZE = 17
# A change of each that moves a point by about a millimetre; YAW's is for 100 mm from the centre.
UNITS = np.array([1, 1, 0.01, 1, 0.03, 2, 2, 1, 0.01, 0.02, 0.1, 3, 3, 1, 1e-4, 0.1, 1])
SOFTNESS = 3.0  # over which a point goes from fitting the outline to contradicting it
ROUGHNESS = 0.7  # of a top that fits
TOP_WEIGHT = 0.15  # of the top's misses against the outline's
RAGGED_FLASH = 8.0  # this wide, a flash halves what the outline says about the pose
DAMPING = 2e-4


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def ramp(value: float, width: float) -> tuple[float, float]:
    """Rises smoothly from 0 to 1 around a value of 0; and its derivative."""
    share = min(max(value / width + 0.5, 0.0), 1.0)
    return share * share * (3 - 2 * share), 6 * share * (1 - share) / width


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def outline_trust(shape: Array) -> float:
    return float(1 / (1 + (max(shape[FLASH], 0.0) / RAGGED_FLASH) ** 2))


@njit(cache=True, nogil=True, fastmath=True)
def measure(
    shape: Array, points: Array, own: int, maps: Array, slug: bool, blur: float
) -> tuple[float, float, Array]:
    """The outline's cost, the top's, and weighted rows of derivatives that each end in their miss.

    `points` are a silhouette's, and the first `own` are the workpiece's. `maps` has the
    impression's distance and depth, each followed by its gradient, on millimetre cells.
    """
    cos, sin, stock = np.cos(shape[YAW]), np.sin(shape[YAW]), shape[STOCK]
    soft, rough = SOFTNESS * blur, ROUGHNESS * blur
    ragged = outline_trust(shape)
    edge, rows, count = np.zeros(LEVEL), np.empty((len(points) + own, SIZE + 1)), 0
    outline = top = 0.0
    for i in range(len(points)):
        x, y, weight = points[i, 0] - shape[X], points[i, 1] - shape[Y], points[i, 3]
        u, v = cos * x + sin * y, cos * y - sin * x
        # A tilt carries a high top sideways. A billet has no parting plane to measure that from.
        plane = shape[LEVEL] + shape[SLOPE_U] * u + shape[SLOPE_V] * v
        high = points[i, 2] - plane if i < own and stock < 1 else 0.0
        flat_u, flat_v = u, v
        u, v = u + high * shape[SLOPE_U], v + high * shape[SLOPE_V]
        at_u, at_v = u + maps.shape[0] // 2, v + maps.shape[1] // 2
        j = min(max(int(at_u + 0.5), 0), maps.shape[0] - 1)
        k = min(max(int(at_v + 0.5), 0), maps.shape[1] - 1)
        sunk = maps[j, k, 0] + maps[j, k, 1] * (at_u - j) + maps[j, k, 2] * (at_v - k)
        across = np.sqrt(u * u + v * v) + 1e-6 if slug else abs(v) + 1e-6
        across_u, across_v = (u / across if slug else 0.0), v / across
        at_end = not slug and abs(u) - shape[HALF_LENGTH] > across - shape[HALF_WIDTH]
        billet = abs(u) - shape[HALF_LENGTH] if at_end else across - shape[HALF_WIDTH]
        billet_u, billet_v = (np.sign(u), 0.0) if at_end else (across_u, across_v)
        distance = sunk + stock * (billet - sunk)
        side = 1.0 if i < own else -1.0
        over = 0.5 + side * (distance - shape[FLASH]) / soft
        if over <= 0 and i >= own:
            continue
        by_u = maps[j, k, 1] + stock * (billet_u - maps[j, k, 1])
        by_v = maps[j, k, 2] + stock * (billet_v - maps[j, k, 2])
        edge[STOCK], edge[HALF_LENGTH] = billet - sunk, -stock * at_end
        edge[HALF_WIDTH], edge[FLASH] = -stock * (not at_end), -1.0
        edge[X], edge[Y] = sin * by_v - cos * by_u, -sin * by_u - cos * by_v
        edge[YAW] = v * by_u - u * by_v
        if over > 0:
            trust = 1 / (1 + over * over / 3)
            outline += weight * over * over * trust
            pull = np.sqrt(weight * ragged) * trust
            for a in range(SIZE):
                rows[count, a] = pull / soft * edge[a] if a < LEVEL else 0.0
            rows[count, SIZE] = -pull * over * side
            count += 1
        if i >= own:
            continue

        body, rise = ramp(-distance - 1, 2 + soft)
        within, wall = ramp(-billet - 0.5, 1 + soft)
        corner = shape[CORNER] * shape[HALF_WIDTH]
        part = max(1 + (across - shape[HALF_WIDTH]) / corner, 0.0)
        dome = np.sqrt(max(1 - part * part, 0.0) + 0.01)
        hump = shape[STEP] + shape[DOME] * dome
        relief = shape[RIM] + shape[MIRROR] * maps[j, k, 3] + stock * within * hump
        row, count = rows[count], count + 1
        row[LEVEL], row[SLOPE_U], row[SLOPE_V], row[BEND] = 1.0, flat_u, flat_v, u * u
        row[RIM], row[MIRROR], row[CURL] = body, body * maps[j, k, 3], max(distance, 0.0)
        row[CORNER], row[STEP] = 0.0, body * stock * within
        row[DOME] = row[STEP] * dome
        miss = points[i, 2]
        for a in range(LEVEL, SIZE):
            miss -= row[a] * shape[a]
        by_wall = -body * stock * wall * hump
        by_dome = -row[STEP] * shape[DOME] * part / (dome * corner) * (part < 1)
        by_u = body * shape[MIRROR] * maps[j, k, 4] + by_wall * billet_u + by_dome * across_u
        by_v = body * shape[MIRROR] * maps[j, k, 5] + by_wall * billet_v + by_dome * across_v
        row[SLOPE_U] += high * by_u
        row[SLOPE_V] += high * by_v
        by_u, by_v = by_u + shape[SLOPE_U], by_v + shape[SLOPE_V]
        for a in range(LEVEL):
            row[a] = -rise * relief * edge[a]
        row[X] += sin * by_v - cos * by_u
        row[Y] -= sin * by_u + cos * by_v
        row[YAW] += v * by_u - u * by_v
        row[FLASH] = 0.0
        row[STOCK] += body * within * hump
        row[HALF_LENGTH if at_end else HALF_WIDTH] -= by_wall
        row[HALF_WIDTH] -= by_dome * across / shape[HALF_WIDTH]
        # A steep flank is where this shape is least like a real one.
        weight *= TOP_WEIGHT * points[i, 4] * (1 - 0.7 * (1 - body) * (distance < 1.5))
        top += weight * np.log(1 + (miss / rough) ** 2)
        row[SIZE], pull = miss, np.sqrt(weight / (rough * rough + miss * miss))
        for a in range(SIZE + 1):
            row[a] *= pull
    return outline, top, rows[:count]


@njit(cache=True, nogil=True)
def settle(
    shape: Array, belief: Array, points: Array, own: int, maps: Array, slug: bool, blurs: Array
) -> tuple[float, Array]:
    """Moves `shape` to the nearest best fit, one round for each blur. Gives the cost and curvature.

    `belief` (4, SIZE) has each parameter's likeliest value, the cost of its squared distance from
    that, and its least and greatest values. The first round fits the top alone.
    """
    likeliest, stiffness, low, high = belief[0], belief[1], belief[2], belief[3]
    shape[:] = np.minimum(np.maximum(shape, low), high)
    cost, system = 0.0, np.zeros((SIZE + 1, SIZE))
    for number, blur in enumerate(blurs):
        outline, top, rows = measure(shape, points, own, maps, slug, blur if number else 10.0)
        system = rows.T @ rows
        outline *= 0.3 + 0.7 * outline_trust(shape)
        cost = outline + top + (stiffness * (shape - likeliest) ** 2).sum()
        curvature, downhill = (
            system[:SIZE, :SIZE],
            system[SIZE, :SIZE] - stiffness * (shape - likeliest),
        )
        for a in range(SIZE):
            stuck = (shape[a] <= low[a] and downhill[a] <= 0) or (
                shape[a] >= high[a] and downhill[a] >= 0
            )
            held = stuck or (a < LEVEL and not number)
            curvature[a, a] += stiffness[a] + (1e9 if held else 1e-9) / UNITS[a] ** 2
        if number == len(blurs) - 1:
            break
        damped = curvature + np.diag(DAMPING / (UNITS * blur) ** 2 * (1e-3 if not number else 1))
        shape[:] = np.minimum(np.maximum(shape + np.linalg.solve(damped, downhill), low), high)
    return cost, system[:SIZE, :SIZE]
