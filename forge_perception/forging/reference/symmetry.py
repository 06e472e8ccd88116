"""The turns that leave a taught part as it looks, found by registering it to itself."""

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, rigid, turn, turn_about, unit
from forge_perception.forging.preprocess.bounding_box import ROUND
from forge_perception.forging.preprocess.depth_image import rays_of
from forge_perception.forging.preprocess.voxels import euclidean_clusters, subsample
from forge_perception.forging.reference.stage import Stage
from forge_perception.forging.state.match import Match
from forge_perception.forging.state.registration import Fit, register
from forge_perception.forging.state.residual import SIGMAS
from forge_perception.forging.state.self_overlap import SelfOverlap

MAX_ORDER = 12
UNEVEN = 0.05  # share of a part's length by which its flash may differ from side to side
TRIAL_TURNS = np.array([0.3, -0.25, -0.45])  # rad


def likeliest_axis(match: Match) -> Array:
    """The twist (6,) of the turn that the part's surface and outline resist least."""
    own = match.surface
    points = np.concatenate([own.points, own.outline])
    normals = np.concatenate([own.normals, own.outward])
    rows = np.column_stack([np.cross(points, normals), normals])
    weights = np.concatenate([own.weights, np.ones(len(own.outline))])
    for _ in range(4):
        information = (rows.T * weights) @ rows
        shift = -np.linalg.solve(information[3:, 3:] + 1e-6 * np.eye(3), information[3:, :3])
        direction = np.linalg.eigh(information[:3, :3] + information[:3, 3:] @ shift)[1][:, 0]
        twist = np.append(direction, shift @ direction)
        misses = abs(rows @ twist)
        weights = weights / (1 + (misses / (4 * np.median(misses) + 1e-9)) ** 2)
    return np.append(direction, twist[3:] - direction * (twist[3:] @ direction))


def self_fit(match: Match, motion: Array, axis: Array) -> tuple[float, Array]:
    """The share of the part that misses itself after about that motion, and the exact motion."""
    stage, surface, residual = match.stage, match.surface, match.residual
    rows = subsample(np.flatnonzero(surface.core), 3000)
    points = surface.points[rows]
    seen = apply(stage.seat, points)
    scales = np.geomspace(max(surface.radius / 8, match.tolerance), match.tolerance, 8)
    start = Fit(stage.seat @ np.linalg.inv(motion))
    motion = (
        register(surface, seen[:: len(seen) // 700 + 1].copy(), start, scales, fixed=axis).to_model
        @ stage.seat
    )
    turned = apply(motion, points)
    nearest, along, across = surface.offsets(turned)
    eye = unit(np.linalg.inv(stage.seat)[:3, 3])
    facing = surface.normals[rows] @ motion[:3, :3].T @ eye > 0.5
    close = facing & (across < surface.pitch)
    outside = ~(stage.hull.compare(turned, stage.seat)[0] <= residual.tolerance)
    beside = cKDTree(surface.points[surface.core, :2]).query(turned[:, :2])[0] > 3 * surface.pitch
    outside |= beside & close & ~surface.core[nearest]  # a low part's body, turned onto its flash
    each = stage.area / len(points)
    least = max(residual.settings.min_area / each, 4)
    if close.mean() < 0.2 or euclidean_clusters(turned[outside], 2 * np.sqrt(each), least):
        return 1.0, motion
    errors = np.hypot(surface.errors[nearest], surface.errors[rows])
    off = abs(along) > np.hypot(match.tolerance / 2, SIGMAS * errors)
    return float(off[close].mean()), motion


def has_mark(match: Match, motion: Array) -> bool:
    """Whether one patch tells the two ways round apart, however small a share of the part it is."""
    overlap = SelfOverlap.of(match.surface, match.stage.seat, motion)
    return overlap.differs(match.tolerance, match.residual.settings.min_area / 2)


def strays(stage: Stage, centre: Array, order: int) -> float:
    """The largest share of it, flash too, that one of those turns lays far beside what was seen.

    A round boss says nothing of low arms that were taken for flash, but their outline does.
    """
    if not len(stage.flash):
        return 0.0
    points = stage.surface.points
    reach = max(UNEVEN * stage.extent[:2].max(), 3 * stage.surface.pitch) / stage.seat[2, 3]
    seen = cKDTree(rays_of(apply(stage.seat, points)))
    arms = points[subsample(np.arange(len(points)), 1000)] - centre
    turned = (arms @ turn(z=2 * np.pi * k / order).T + centre for k in range(1, order))
    return max(np.mean(seen.query(rays_of(apply(stage.seat, p)))[0] > reach) for p in turned)


def with_symmetry(match: Match) -> Stage:
    """Its stage with `symmetry`, `axis`, and a grasp frame on the axis that the turns are about."""
    stage, axis = match.stage, likeliest_axis(match)
    limit, is_upright = match.residual.settings.max_misfit, abs(axis[2]) > 0.9
    # A flat part rolls little in a small turn, and one with flash cannot be round that way at all.
    turns = TRIAL_TURNS * (1 if is_upright else 1.5)
    misfits = [self_fit(match, turn_about(axis, angle), axis)[0] for angle in turns]
    if np.mean(misfits) < limit and (is_upright or not len(stage.flash)):
        if not is_upright:
            stage = replace(stage, axis=axis)
        else:
            on_axis = np.cross(axis[:3], axis[3:])
            centre = on_axis - axis[:3] * on_axis[2] / axis[2]
            if strays(stage, centre, MAX_ORDER) < limit:
                return replace(stage, axis=axis, symmetry=ROUND, grasp=rigid(translation=centre))
    upright = np.array([0, 0, 1.0, 0, 0, 0])
    for order in range(MAX_ORDER, 1, -1):
        misfit, motion = self_fit(match, rigid(turn(z=2 * np.pi / order)), upright)
        if misfit < limit and (stage.axis is not None or not has_mark(match, motion)):
            centre = np.append(np.linalg.solve(np.eye(2) - motion[:2, :2], motion[:2, 3]), 0)
            if strays(stage, centre, order) < limit:
                return replace(stage, symmetry=order, grasp=rigid(translation=centre))
    return stage
