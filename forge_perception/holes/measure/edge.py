"""Where the material ends around a hole.

Rim points lie on the material, up to a pitch outside the true edge, so a circle through them is too
large. The edge is found by counting instead: the points of a sector, divided by their density a
little further out, give the area that material covers there, and so the radius at which it ends.
That holds for any pitch, any lattice and any number of overlapping passes. Both counts must lie
wholly on the face, so they shrink with it where it is narrow.
"""

from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.holes.measure.circle import Circle
from forge_perception.holes.measure.region import BURR_HEIGHT, FACE_DEPTH, Region
from forge_perception.holes.measure.regression import robust_fit
from forge_perception.jit import njit

SLOPE = 0.25  # inward per depth, from which a surface is a slope and not a wall
SLAB = (0.00025, 0.0008)  # m, least and most of the depth that counts as face
# A sensor that looks in aslant also puts points on the wall, evenly over its depth. These weights,
# by depth in slabs, integrate to zero, so the wall's lower points cancel its upper ones.
SLAB_DEPTHS, SLAB_WEIGHTS = (0, 0.75, 1.1, 1.75, 2.0), (1, 1, -0.974, -0.974, 0)
INWARD = 3.0  # gaps inside the circle from which points are counted
WINDOW = 8.0  # gaps of face that the counts take where they can
MIN_WINDOW = 2.2
STRIP = 1.1  # gaps; a strip this wide has points all along it
BREAK = 1.5  # gaps along a strip without a point, from which the face has ended
BINS = 8  # to a gap, along the radius


@dataclass(frozen=True)
class Edge:
    """The edge in each of a region's sectors."""

    angles: Array
    outside: Array  # m from the region's circle; NaN where a sector shows no clear edge
    blur: float  # m by which the surface rolls off instead of ending
    window: Array  # the share of WINDOW that the face had room for


@njit(cache=True, nogil=True, inline="always")
def smoothstep(value: float) -> float:
    """From 0 below 0 to 1 above 1, smoothly enough that no lattice beats against it."""
    clipped = min(max(value, 0.0), 1.0)
    return clipped * clipped * (3 - 2 * clipped)


@njit(cache=True, nogil=True)
def face_extents(turn: Array, offset: Array, radius: float, sectors: int) -> tuple[Array, Array]:
    """Per sector, where the face's points begin on average and where they first end.

    `turn` is each point's angle, from 0 to 1, and lengths are in gaps. The face is followed outward
    along overlapping strips.
    """
    strips = sectors * int(np.ceil(2 * np.pi * (radius + WINDOW / 2) / sectors))
    filled = np.zeros((strips, int((INWARD + WINDOW + 1) * BINS) + 1), np.bool_)
    for i in range(len(turn)):
        half = STRIP / 2 / (2 * np.pi * max(radius + offset[i], 1.0))
        for strip in range(round((turn[i] - half) * strips), round((turn[i] + half) * strips)):
            filled[strip % strips, int((offset[i] + INWARD) * BINS)] = True
    begin, end, seen = np.zeros(sectors), np.full(sectors, np.inf), np.full(sectors, 1e-9)
    for strip in range(strips):
        bins = np.flatnonzero(filled[strip]) / BINS + 0.5 / BINS - INWARD
        if not len(bins):
            continue
        first = last = bins[0]
        for here in bins:
            if here - last > BREAK:
                if last > 0.5:
                    break
                first = here  # those were specks inside the hole
            last = here
        sector = int((strip + 0.5) / strips * sectors)
        for each in (sector, (sector + 1) % sectors):
            begin[each], seen[each] = begin[each] + first, seen[each] + 1
            end[each] = min(end[each], last)
    return begin / seen, end


@njit(cache=True, nogil=True)
def count_edge(turn: Array, offset: Array, area: Array, origin: Array, scale: Array) -> Array:
    """Per sector, the edge in gaps. Its windows begin at `origin`, and are shrunk by `scale`."""
    sectors = len(origin)
    inner, reference = np.zeros(sectors), np.zeros(sectors)
    for i in range(len(turn)):
        before = int(turn[i] * sectors)
        share = turn[i] * sectors - before
        for sector, weight in ((before % sectors, 1 - share), ((before + 1) % sectors, share)):
            place = (offset[i] - origin[sector]) / scale[sector]
            step = smoothstep((place - 1.25) / 2.5)
            inner[sector] += weight * area[i] * (1 - step)
            reference[sector] += weight * area[i] * (step - smoothstep((place - 5) / 3))
    return origin + scale * (2.5 - 4 * inner / np.where(reference > 0, reference, np.nan))


def slab_depth(region: Region) -> float:
    """As deep as the wall in sight allows, and clear of any floor."""
    gap, depth, outside = region.gap, region.depth, region.outside
    wall = depth[(abs(outside) < gap) & (depth > SLAB[0])]
    floor = depth[(outside < -1.5 * gap) & (depth > SLAB[0])]
    limit = SLAB[1]
    if len(wall) > np.pi * region.circle.radius / gap:
        low, high = np.percentile(wall, [25, 75])
        if low > FACE_DEPTH and high - low < 4 * region.face.noise:
            floor = wall  # a wall's points spread over its depth, so these are on a ledge
    if len(floor) > 5:
        level = float(np.percentile(floor, 10))
        limit, wall = min(limit, level / 2.4), wall[wall < 0.8 * level]
    fallen = (abs(outside) < 2 * gap) & (depth > 0.6 * SLAB[0]) & (depth < 1.2 * limit)
    if fallen.sum() > 0.1 * 2 * np.pi * region.circle.radius / gap:
        lower = depth[fallen] - depth[fallen].mean()
        if lower @ outside[fallen] < -SLOPE * lower @ lower:
            return limit  # a chamfer, or an edge that the sensor curls down, is material still
    reach = float(np.percentile(wall, 85)) / 2 if len(wall) > 5 else 0.0
    return min(max(reach, SLAB[0]), limit)


def find_edge(region: Region) -> Edge:
    """The edge within about two gaps of the region's circle."""
    gap, radius, outside = region.gap, region.circle.radius, region.outside
    count = int(np.clip(2 * np.pi * radius / (4 * gap), 16, 180))
    angles = np.arange(count) * 2 * np.pi / count - np.pi
    slab = slab_depth(region)
    beside = (outside > -INWARD * gap) & (outside < (WINDOW + 1) * gap)
    near = np.flatnonzero(beside & (region.depth < 2 * slab) & (region.depth > -BURR_HEIGHT))
    offset, depth = outside[near] / gap, region.depth[near]
    turn, face = region.angle[near] / (2 * np.pi) + 0.5, depth < slab
    begin, end = face_extents(turn[face], offset[face], radius / gap, count)
    # The first and last points lie about a third of a gap within the face.
    origin = np.where(end < WINDOW - 1, begin - 0.3, 0)
    window = np.minimum(end + 0.5 - origin, WINDOW)
    scale = np.maximum(window, MIN_WINDOW) / WINDOW
    area = np.interp(depth / slab, SLAB_DEPTHS, SLAB_WEIGHTS) / (radius + outside[near])
    edge = count_edge(turn, offset, area, origin, scale)
    # Where there is no room to count, as beside lost profiles, the first points give the edge.
    edge = np.where(window < MIN_WINDOW, origin, edge)

    # A slit or a dropout nearby spoils the count, and then the count disagrees with the last
    # points.
    innermost = np.full(count, np.inf)
    sector = np.rint(turn * count).astype(int) % count
    np.minimum.at(innermost, sector[face], offset[face])
    edge[~((innermost - edge > -1.2) & (innermost - edge < 1.0) & (abs(edge) < 2.2))] = np.nan
    # Points that were not counted in full lie on the wall, unless the surface rolls off.
    fallen = (depth > SLAB_DEPTHS[1] * slab) & (offset < 3)
    lag = (offset[fallen] - edge[sector[fallen]]) * gap
    lag = lag[np.isfinite(lag)]
    blur = abs(lag.sum()) / max(len(lag), 2 * np.pi * radius / gap)
    return Edge(angles, edge * gap, float(blur), scale)


def harmonics(angles: Array) -> Array:
    """What a small shift along x, along y, and a change of radius, each do to an edge's offset."""
    return np.array([np.cos(angles), np.sin(angles), np.ones(len(angles))])


@dataclass(frozen=True)
class RimFit:
    offset: Array  # the cosine, sine and constant: the centre's shift, and the radius's
    covariance: Array  # (3, 3)
    residuals: Array  # m, per sector; NaN where it has no edge or was left out
    weights: Array


def fit_rim(edge: Edge, gap: float, accepted: Array | bool = True) -> RimFit | None:
    """The robust geometric circle through the accepted sectors' edge points."""
    used = np.isfinite(edge.outside) & accepted
    if used.sum() < max(6, 0.3 * len(used)):
        return None
    design, measured = harmonics(edge.angles[used]), edge.outside[used]
    offset, residuals, weights = robust_fit(design, measured, np.inf, 0.08 * gap, 1e-9, 8)
    inverse = np.linalg.inv((design * weights) @ design.T + 1e-9 * np.eye(3))
    variance = (weights * residuals**2).sum() / max(weights.sum() - 3, 1)
    all_residuals, all_weights = np.full(len(used), np.nan), np.zeros(len(used))
    all_residuals[used], all_weights[used] = residuals, weights
    return RimFit(offset, variance * inverse, all_residuals, all_weights)


def shifted(circle: Circle, offset: Array) -> Circle:
    center = circle.center + offset[:2] @ circle.to_local[:2, :3]
    return Circle(center, circle.normal, circle.radius + float(offset[2]))


def recenter_on_edge(region: Region) -> Region | None:
    """The same points about the circle that best fits the edge, whatever the edge's real shape.

    None if there is too little edge to fit anything to, or it is some other circle's.
    """
    fit = fit_rim(find_edge(region), region.gap)
    if fit is None or abs(fit.offset).max() > min(4 * region.gap, region.circle.radius / 2):
        return None
    return region.about(shifted(region.circle, fit.offset))
