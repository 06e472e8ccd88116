"""A cheap search for anything like a round opening. It errs on the side of proposing.

Wherever the surface drops away, the edge is walked; three points on a walk suggest a circle; and a
ring of probes checks that most of that circle is an edge too. Lengths here are in cells.
"""

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, unit
from forge_perception.holes.detect.height_map import BORDER, VOID, HeightMap
from forge_perception.holes.measure.circle import Circle
from forge_perception.jit import njit

RAYS = 48
MIN_COVERAGE = 0.55
SLACK = 0.13  # of the radius, by which an edge may miss the circle
MAX_SLACK = 0.004  # m


@njit(cache=True, nogil=True)
def edge_cells(top: Array, step: float) -> Array:
    """Cells beside a drop that is sharper than the slope which leads up to it."""
    edges = np.zeros(top.shape, np.bool_)
    for row in range(2, top.shape[0] - 2):
        for column in range(2, top.shape[1] - 2):
            here = top[row, column]
            north, south = top[row - 1, column], top[row + 1, column]
            west, east = top[row, column - 1], top[row, column + 1]
            bend = min(north + south, west + east) - 2 * here
            edges[row, column] = (bend < -step) & (here - min(north, south, west, east) > step)
    return edges


@njit(cache=True, nogil=True)
def trace_edge(top: Array, edges: Array, row: int, column: int, rise: float, path: Array) -> int:
    """Depth-first along one edge, which it clears. Fills `path` and returns its length."""
    count, trail = 1, [(row, column)]
    path[0, 0], path[0, 1], edges[row, column] = row, column, False
    while trail and count < len(path):
        row, column = trail[-1]
        for down, right in ((0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)):
            r, c = row + down, column + right
            if edges[r, c] and abs(top[r, c] - top[row, column]) < rise:
                path[count, 0], path[count, 1], edges[r, c] = r, c, False
                count += 1
                trail.append((r, c))
                break
        else:
            trail.pop()
    return count


@njit(cache=True, nogil=True)
def fit_linear(u: Array, v: Array, w: Array, used: Array) -> tuple[float, float, float]:
    """a, b, c of the least-squares w = a u + b v + c over the `used` samples."""
    n = su = sv = sw = uu = uv = vv = uw = vw = 0.0
    for i in range(len(u)):
        if used[i]:
            n, su, sv, sw = n + 1, su + u[i], sv + v[i], sw + w[i]
            uu, uv, vv = uu + u[i] * u[i], uv + u[i] * v[i], vv + v[i] * v[i]
            uw, vw = uw + u[i] * w[i], vw + v[i] * w[i]
    n = max(n, 1.0)
    uu, uv, vv = uu - su * su / n, uv - su * sv / n, vv - sv * sv / n
    uw, vw = uw - su * sw / n, vw - sv * sw / n
    determinant = uu * vv - uv * uv + 1e-9
    a, b = (uw * vv - vw * uv) / determinant, (vw * uu - uw * uv) / determinant
    return a, b, (sw - a * su - b * sv) / n


@njit(cache=True, nogil=True)
def edge_on_rays(top: Array, u: float, v: float, radius: float, reach: float, step: float) -> Array:
    """Going inward on each ray, x y z of the surface before a lasting drop; NaN for none."""
    hits = np.full((3, RAYS), np.nan)
    for ray in range(RAYS):
        cos, sin = np.cos(2 * np.pi * ray / RAYS), np.sin(2 * np.pi * ray / RAYS)
        level, last, low, solid, least = VOID, 0.0, 0, 0, np.inf
        for inward in range(int(min(2 * reach + 3, radius + reach + 2)) + 1):
            distance = radius + reach - inward
            row, column = int(u + distance * cos), int(v + distance * sin)
            inside = 0 <= row < top.shape[0] and 0 <= column < top.shape[1]
            height = top[row, column] if inside else VOID
            if height >= level - step * (1 + 0.25 * low):
                solid = solid + 1 if height < level + 2 * step and height > VOID else 0
                level, last, low = height, distance, 0
            elif solid < 2:
                level, solid = height, 0  # a speck or a spike, not a surface
            elif low < 2:
                low += 1
            else:
                # A table's edge or a speck on the floor may be nearer, but the rim is higher.
                miss = abs(last - radius) - 0.5 * float(level)
                if miss < least:
                    hits[0, ray], hits[1, ray] = (last - 0.5) * cos, (last - 0.5) * sin
                    hits[2, ray], least = level, miss
                level, low, solid = height, 0, 0
    return hits


@njit(cache=True, nogil=True)
def refine_circle(
    top: Array, u: float, v: float, radius: float, step: float, max_slack: float
) -> Array:
    """Pulls a guess onto the edge around it: u v w, two slopes, radius and score (0 for none)."""
    found = np.zeros(7)
    for needed in (0.3, 0.45, MIN_COVERAGE):
        x, y, z = edge_on_rays(top, u, v, radius, 4 + min(0.3 * radius, 3 * max_slack), step)
        used = np.isfinite(z)
        slack = max(1.5, min(SLACK * radius, max_slack))
        for _ in range(7):
            if used.sum() < 0.6 * needed * RAYS:
                return np.zeros(7)
            slope_x, slope_y, height = fit_linear(x, y, z, used)
            # In the hole's own plane, a tilted hole is round again.
            lift = slope_x * x + slope_y * y
            stretch = lift / (1 + np.sqrt(1 + slope_x**2 + slope_y**2))
            p, q = x + slope_x * stretch, y + slope_y * stretch
            a, b, c = fit_linear(2 * p, 2 * q, p * p + q * q, used)
            radius = np.sqrt(max(c + a * a + b * b, 0.0))
            miss = np.maximum(
                np.abs(np.hypot(p - a, q - b) - radius), np.abs(z - lift - height) / 2
            )
            used = miss < max(1.2, 2.2 * miss[used].mean())
        share = (miss < slack).sum() / RAYS
        if share < needed:
            return np.zeros(7)
        norm = np.sqrt(1 + slope_x**2 + slope_y**2)
        shrink = (slope_x * a + slope_y * b) / (norm * (1 + norm))
        a, b = a - slope_x * shrink, b - slope_y * shrink
        u, v, height = u + a, v + b, height + slope_x * a + slope_y * b
        found = np.array(
            [u, v, height, slope_x, slope_y, radius, share - 0.05 * miss[used].mean() / slack]
        )
        if not (radius < max(top.shape) and norm < 2):
            return np.zeros(7)
    return found


@njit(cache=True, nogil=True)
def search(
    top: Array, step: float, max_slack: float, smallest: float, largest: float
) -> list[Array]:
    edges = edge_cells(top, step)
    path = np.empty((1 << 16, 2))
    found = [np.zeros(7) for _ in range(0)]
    claimed = np.zeros((top.shape[0] // BORDER + 1, top.shape[1] // BORDER + 1), np.float32)
    three = np.ones(3, np.bool_)
    for start in np.flatnonzero(edges):
        if not edges.flat[start]:
            continue
        count = trace_edge(top, edges, start // top.shape[1], start % top.shape[1], 4 * step, path)
        span = max(3, int(0.7 * smallest))
        while 2 * span < count and span < 2 * largest:
            for middle in range(span, count - span, span // 2 + 1):
                x = path[middle - span : middle + span + 1 : span, 0] - path[middle, 0]
                y = path[middle - span : middle + span + 1 : span, 1] - path[middle, 1]
                a, b, c = fit_linear(2 * x, 2 * y, x * x + y * y, three)
                radius = np.sqrt(max(c + a * a + b * b, 0.0))
                u, v = path[middle, 0] + 0.5 + a, path[middle, 1] + 0.5 + b
                plausible = 0.7 * smallest < radius < min(1.3 * largest, 2.2 * span)
                if not (plausible and 0 <= u < top.shape[0] and 0 <= v < top.shape[1]):
                    continue
                if abs(claimed[int(u) // BORDER, int(v) // BORDER] - radius) < 0.15 * radius:
                    continue
                circle = refine_circle(top, u, v, radius, step, max_slack)
                if circle[6] > 0 and smallest <= circle[5] <= largest:
                    found.append(circle)
                    if circle[6] > 0.9:
                        claimed[int(u) // BORDER, int(v) // BORDER] = circle[5]
            span = span * 3 // 2 + 1
    return found


def propose(heights: HeightMap, smallest: float, largest: float) -> list[tuple[float, Circle]]:
    """Circles of about that range of radii, each with its score, from 0 to 1."""
    cell = heights.cell
    radii = 0.75 * smallest / cell, 1.1 * largest / cell
    rows = np.reshape(search(heights.top, heights.step, MAX_SLACK / cell, *radii), (-1, 7))
    to_scan, found = np.linalg.inv(heights.to_cells), []
    for row in rows[drop_duplicates(rows[:, [0, 1, 2, 5, 6]])]:
        normal = unit(to_scan[:3, :3] @ [-row[3], -row[4], 1])
        found.append((row[6], Circle(apply(to_scan, row[:3]), normal, row[5] * cell)))
    return found


def drop_duplicates(circles: Array) -> list[int]:
    """Of rows x y z radius score that describe one circle, keeps the one of most score."""
    kept = []
    rest = np.argsort(-circles[:, 4], kind="stable")
    while len(rest):
        best = circles[rest[0]]
        kept.append(int(rest[0]))
        apart = np.linalg.norm(circles[rest, :3] - best[:3], axis=1) > 0.5 * best[3]
        rest = rest[apart | (abs(circles[rest, 3] - best[3]) > 0.2 * best[3])]
    return kept
