"""A candidate's surroundings, and where in them the material ends.

Rim points lie on the material, up to a pitch outside the true edge, so a circle through them is too
large. The edge is found by counting instead: the points of a sector, divided by their density a
little further out, give the area that material covers there, and so the radius at which it ends.
That holds for any pitch, any lattice and any number of overlapping passes.
"""

from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import axes_about, unit
from forge_perception.holes.detect.height_map import HeightMap
from forge_perception.holes.measure.circle import Circle, biweight, robust_sigma

BAND = 1.5  # gaps from the edge within which a point of the face is a boundary point
FACE_DEPTH = 0.0005  # m below the face that a boundary point may lie
BURR_HEIGHT = 0.002  # m above the face up to which a point is material
DEPTH_SEEN = 0.012  # m of a hole's inside that a region holds
SLOPE = 0.25  # inward per depth, from which a surface is a slope and not a wall
SLAB = (0.00025, 0.0008)  # m, least and most of the depth that counts as face
# A sensor that looks in aslant also puts points on the wall, evenly over its depth. These weights,
# by depth in slabs, integrate to zero, so the wall's lower points cancel its upper ones.
SLAB_DEPTHS, SLAB_WEIGHTS = (0, 0.75, 1.1, 1.75, 2.0), (1, 1, -0.974, -0.974, 0)


@dataclass(frozen=True)
class Region:
    """The points around a circle that lies in the face, in cylindrical coordinates."""

    circle: Circle
    gap: float
    index: Array  # rows of the scan
    outside: Array  # m from the circle, negative inside
    angle: Array
    depth: Array  # m below the face, which may be curved
    key: Array  # repeatable random numbers in [0, 1)

    def beside(self, edge: Array | float, rows: Array | slice = slice(None)) -> Array:
        """Which points are on the face and in the band of an edge that far outside the circle."""
        clearance, depth = (self.outside[rows] - edge) / self.gap, self.depth[rows]
        on_face = (depth < FACE_DEPTH) & (depth > -BURR_HEIGHT)
        return np.asarray(on_face & (clearance > -1) & (clearance < BAND))


@dataclass(frozen=True)
class Edge:
    """The edge in each of a region's sectors."""

    angles: Array
    outside: Array  # m from the region's circle; NaN where a sector shows no clear edge
    blur: float  # m by which the surface rolls off instead of ending


def quadric(x: Array, y: Array) -> Array:
    return np.array([x * 0 + 1, x, y, x * x - y * y, x * y, x * x + y * y - 1])


def cut_region(heights: HeightMap, circle: Circle) -> Region | None:
    """Fits the face around a proposed circle, and lays the circle in it. None if it has no face."""
    gap, radius = heights.cell, circle.radius
    width = max(11 * gap, min(0.3 * radius, 0.005))
    index, local = heights.annulus(circle, width, DEPTH_SEEN)
    x, y, z, distance, key = local.T
    sag = 0.0004 + 0.06 * radius
    ring = (distance > radius + max(2.5 * gap, 0.0008)) & (abs(z) < 2 * sag + 2 * gap)
    ring = np.flatnonzero(ring & (key * ring.sum() < 1200))
    if len(ring) < 40:
        return None
    design = quadric(x[ring] / radius, y[ring] / radius)
    residuals, scale = z[ring], sag / 2
    for _ in range(6):
        weighted = design * biweight(residuals, scale)
        face = np.linalg.solve(weighted @ design.T + 1e-6 * np.eye(6), weighted @ z[ring])
        residuals = z[ring] - face @ design
        scale = max(min(robust_sigma(residuals), scale), scale / 3, 1e-5)
    depth = face @ quadric(x / radius, y / radius) - z
    axes = axes_about(circle.normal)
    normal = unit(axes @ [-face[1], -face[2], radius])
    laid = Circle(circle.center + face[0] * circle.normal, normal, radius)
    x, y = (axes_about(normal).T @ axes)[:2] @ np.array([x, y, z - face[0]])
    return Region(laid, gap, index, np.sqrt(x * x + y * y) - radius, np.arctan2(y, x), depth, key)


def smoothstep(values: Array) -> Array:
    """From 0 below 0 to 1 above 1, smoothly enough that no lattice beats against it."""
    clipped = np.clip(values, 0, 1)
    return np.asarray(clipped * clipped * (3 - 2 * clipped))


def slab_depth(region: Region) -> float:
    """As deep as the wall in sight allows, and clear of any floor."""
    gap, depth, outside = region.gap, region.depth, region.outside
    wall = depth[(abs(outside) < gap) & (depth > SLAB[0])]
    floor = depth[(outside < -1.5 * gap) & (depth > SLAB[0])]
    limit = SLAB[1]
    if len(floor) > 5:
        level = float(np.percentile(floor, 10))
        limit, wall = min(limit, level / 2.4), wall[wall < 0.8 * level]
    fallen = (abs(outside) < 2 * gap) & (depth > 0.6 * SLAB[0]) & (depth < 1.2 * limit)
    if fallen.sum() > 0.1 * 2 * np.pi * region.circle.radius / gap:
        spreads = np.cov(depth[fallen], outside[fallen])
        if spreads[0, 1] < -SLOPE * spreads[0, 0]:
            return limit  # a chamfer, or an edge that the sensor curls down, is material still
    reach = float(np.percentile(wall, 85)) / 2 if len(wall) > 5 else 0.0
    return min(max(reach, SLAB[0]), limit)


def find_edge(region: Region) -> Edge:
    """The edge within about two gaps of the region's circle."""
    gap, radius, outside = region.gap, region.circle.radius, region.outside
    count = int(np.clip(2 * np.pi * radius / (4 * gap), 16, 180))
    angles = np.arange(count) * 2 * np.pi / count - np.pi
    slab = slab_depth(region)
    beside = (outside > -3 * gap) & (outside < 8 * gap)
    near = np.flatnonzero(beside & (region.depth < 2 * slab) & (region.depth > -BURR_HEIGHT))
    offset, depth = outside[near] / gap, region.depth[near]
    place = (region.angle[near] + np.pi) * count / (2 * np.pi)
    sector = place.astype(int)
    share = place - sector

    def total(values: Array) -> Array:
        before = np.bincount(sector % count, values * (1 - share), count)
        return np.asarray(before + np.bincount((sector + 1) % count, values * share, count))

    area = np.interp(depth / slab, SLAB_DEPTHS, SLAB_WEIGHTS) / (radius + outside[near])
    step = smoothstep((offset - 1.25) / 2.5)
    inner, reference = total(area * (1 - step)), total(area * (step - smoothstep((offset - 5) / 3)))
    edge = 2.5 - 4 * inner / np.where(reference > 0, reference, np.nan)

    # A slit or a dropout nearby spoils the count, and then the count disagrees with the last
    # points.
    innermost = np.full(count, np.inf)
    face = depth < slab
    np.minimum.at(innermost, np.rint(place[face]).astype(int) % count, offset[face])
    edge[~((innermost - edge > -1.2) & (innermost - edge < 1.0) & (abs(edge) < 2.2))] = np.nan
    fallen = (depth > 0.6 * SLAB[0]) & (offset < 3)
    lag = (offset[fallen] - edge[sector[fallen] % count]) * gap
    lag = lag[np.isfinite(lag)]
    blur = abs(lag.sum()) / max(len(lag), 2 * np.pi * radius / gap)
    return Edge(angles, edge * gap, float(blur))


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
    weights = np.ones(len(measured))
    for _ in range(8):
        inverse = np.linalg.inv((design * weights) @ design.T + 1e-9 * np.eye(3))
        offset = inverse @ (design * weights) @ measured
        residuals = measured - offset @ design
        weights = biweight(residuals, max(robust_sigma(residuals), 0.08 * gap))
    variance = (weights * residuals**2).sum() / max(weights.sum() - 3, 1)
    all_residuals, all_weights = np.full(len(used), np.nan), np.zeros(len(used))
    all_residuals[used], all_weights[used] = residuals, weights
    return RimFit(offset, variance * inverse, all_residuals, all_weights)


def shifted(circle: Circle, offset: Array) -> Circle:
    center = circle.center + axes_about(circle.normal)[:, :2] @ offset[:2]
    return Circle(center, circle.normal, circle.radius + float(offset[2]))


def recenter_on_edge(region: Region) -> Region | None:
    """The same points about the circle that best fits the edge, whatever the edge's real shape.

    None if there is too little edge to fit anything to, or it is some other circle's.
    """
    fit = fit_rim(find_edge(region), region.gap)
    if fit is None or abs(fit.offset).max() > min(4 * region.gap, region.circle.radius / 2):
        return None
    distance = region.outside + region.circle.radius
    x = distance * np.cos(region.angle) - fit.offset[0]
    y = distance * np.sin(region.angle) - fit.offset[1]
    circle = shifted(region.circle, fit.offset)
    outside, angle = np.sqrt(x * x + y * y) - circle.radius, np.arctan2(y, x)
    return Region(circle, region.gap, region.index, outside, angle, region.depth, region.key)
