"""What lies inside a hole: material at the face's level, the part's support, or a floor."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree

from forge_perception.arrays import Array
from forge_perception.holes.detect.height_map import MIN_STEP, HeightMap
from forge_perception.holes.measure.circle import Circle
from forge_perception.holes.measure.form import Contour, level_tolerance
from forge_perception.holes.measure.region import FACE_DEPTH, Face
from forge_perception.holes.measure.support import Surroundings
from forge_perception.holes.result import Inside

NEIGHBOUR = 1.3  # gaps within which a point of a surface has others; a stray point has none
WALL = 1.25  # gaps from a wall within which a sensor blends it with the face and what lies below
LEAN = 0.01  # by which a wall may seem to lean in, from the error of the face's normal
MIN_POINTS = 6
MAX_POINTS = 3000  # the shallowest, which are searched for a surface


@dataclass(frozen=True)
class Opening:
    """A measured rim, as much of it as is needed to look inside."""

    heights: HeightMap
    face: Face
    circle: Circle
    contour: Contour
    edge_noise: float  # m inside the contour that a point of the edge may lie


@dataclass(frozen=True)
class Interior:
    tabs: Array  # complex places about the centre, of material at or above the face's level
    inside: Inside = Inside.VOID
    depth: float = np.nan
    share: float = 0.0
    support_plane: Array | None = None


def have_neighbours(local: Array, gap: float, count: int) -> Array:
    if len(local) < 2:
        return np.zeros(len(local), bool)
    near = cKDTree(local).query_ball_point(local, NEIGHBOUR * gap, return_length=True)
    return np.asarray(near > count)


def on_one_level(depth: Array, noise: float) -> Array:
    """The points at the middle depth, if they are most of all; stray points are not."""
    if len(depth) < MIN_POINTS:
        return np.zeros(len(depth), bool)
    level = abs(depth - np.median(depth)) < level_tolerance(noise)
    return np.asarray(level & (np.count_nonzero(level) >= max(0.6 * len(depth), MIN_POINTS)))


def on_support(
    opening: Opening, points: Array, depth: Array, clear: Array, surroundings: Surroundings
) -> tuple[Array, float, Array | None]:
    """Which points a support explains; and the depth and the plane of the highest one in sight.

    Only points that are `clear` of the wall show a support: a wall has points at every depth.
    """
    explained, level, plane = np.zeros(len(points), bool), np.inf, None
    deep = depth > FACE_DEPTH
    for support in surroundings.supports(opening.circle) if deep.any() else ():
        height, limit = (
            (points - support.center) @ support.normal,
            support.tolerance(opening.circle.center),
        )
        on = deep & (abs(height) < limit)
        if not on.any() or height[on].std() > 0.4 * limit:
            continue  # the plane only cuts through whatever is there
        explained |= on
        if (count := np.count_nonzero(on & clear)) < MIN_POINTS:
            continue
        if 2 * count > np.count_nonzero(clear):
            explained |= deep & (height < 0)  # reflections, or the table's own slots
        if (own := float(depth[on].mean())) < level:
            level, plane = own, support.plane
    return explained, level, plane


def look_inside(opening: Opening, surroundings: Surroundings) -> Interior:
    circle, contour, gap = opening.circle, opening.contour, opening.heights.cell
    widest = circle.radius + contour.outside.max() - opening.edge_noise
    index, local = opening.heights.disc(replace(circle, radius=widest))
    found = Interior(np.empty(0, complex))
    if len(index) < 2:
        return found
    points = opening.heights.points[index]
    depth = opening.face.depth_of(points)
    explained, level, plane = on_support(
        opening, points, depth, local[:, 3] < circle.radius - gap, surroundings
    )
    if plane is not None:
        found = replace(found, inside=Inside.SUPPORT, depth=level, support_plane=plane)
    rest = np.flatnonzero(~explained)
    if len(rest) > MAX_POINTS:
        rest = rest[np.argpartition(depth[rest], MAX_POINTS)[:MAX_POINTS]]
    local, depth, unexplained = local[rest, :3], depth[rest], np.count_nonzero(~explained)
    places = local[:, 0] + 1j * local[:, 1]
    reach = circle.radius + contour.at(np.angle(places)) - abs(places) - LEAN * np.maximum(depth, 0)
    within, clear, noise = reach > opening.edge_noise, reach > WALL * gap, opening.face.noise
    # Next to the wall, a sensor's spot gives points at any depth. They count only on one level.
    on_top = within & ~clear & (depth < level_tolerance(noise))
    by_wall, inner = within & ~clear & ~on_top, within & clear
    solid = np.zeros(len(rest), bool)
    solid[by_wall] = on_one_level(depth[by_wall], noise)
    high = (on_top | inner) & (depth < FACE_DEPTH)
    solid[high] = have_neighbours(local[high], gap, 1)
    low = inner & ~high
    solid[low] = have_neighbours(local[low], gap, 4)  # a single row is the bent edge of a shadow
    sparse = low & (depth < level - MIN_STEP)
    solid[sparse] |= on_one_level(depth[sparse], noise)  # a dark floor gives few points
    tabs, floor = places[solid & (depth < FACE_DEPTH)], solid & (depth >= FACE_DEPTH)
    if not floor.any():
        return replace(found, tabs=tabs)
    covered = np.unique(np.floor(local[floor, :2] / gap) @ np.array([1, 1j])).size * gap**2
    share = min(covered * unexplained / len(rest) / (np.pi * circle.radius**2), 1.0)
    return Interior(tabs, Inside.FLOOR, float(np.percentile(depth[floor], 5)), share, plane)
