"""Tests a match against its look-alikes: the same part in another size, or the other way round.

On a low or nearly symmetric part they too are within `shape_tolerance` almost everywhere. But the
noise is less than that, so the points can still say which of the two they lie closer to.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply
from forge_perception.forging.preprocess.voxels import subsample
from forge_perception.forging.state.match import Match
from forge_perception.forging.state.matching import fine_scale, match_stage, rows_around
from forge_perception.forging.state.registration import (
    FARTHER,
    RIGID,
    Fit,
    outline_offsets,
    ray_test,
    register,
)
from forge_perception.forging.state.residual import SIGMAS
from forge_perception.forging.state.self_overlap import ALIKE, allowance

EFFORTS = ((400, 3), (4000, 6))  # points and steps; the second only where the first leaves doubt
BEHIND = 2  # sigmas by which a symmetric part seldom trails its own reverse


@dataclass(frozen=True)
class Trial:
    """One account of a frame's points: the model, changed in some way and fitted anew."""

    misses: Array  # (N,) m
    errors: Array  # (N,) m, the model's own there
    normals: Array  # (N, 3) the model's, in the camera's frame
    on_body: Array  # (N,)
    edges: Array  # (L,) the outline's misses, in pitches; NaN where it is out of sight
    seen_past: Array  # (K,) 1 at the model's points that the camera sees past
    fine: float  # m, the robust kernel's scale

    @classmethod
    def of(cls, match: Match, change: Array, points: Array, steps: int) -> "Trial":
        own, scene = match.stage.with_foot, match.scene
        fine = fine_scale(match.residual, own)
        start, scales = Fit(match.fit.pose @ change), np.geomspace(2 * fine, fine, steps)
        fit = register(own, points, start, scales, scene, RIGID, match.stage.axis)
        nearest, along, across = own.offsets(apply(fit.to_model, points))
        beyond = np.maximum(across - own.pitch, 0) * match.stage.surface.core[nearest]
        rows = subsample(np.flatnonzero(match.stage.surface.core), len(points))
        body = own.points[rows], own.normals[rows]
        return cls(
            np.hypot(along, beyond) * np.linalg.norm(change[0, :3]),
            own.errors[nearest],
            own.normals[nearest] @ fit.pose[:3, :3].T,
            own.core[nearest] & (across < own.pitch),
            outline_offsets(own, scene, fit) / max(scene.pitch, own.pitch),
            1.0 * (ray_test(*body, match.residual.scene, fit.pose, match.tolerance) == FARTHER),
            fine,
        )


def cost(misses: Array) -> Array:
    """Geman and McClure's, from 0 to 1."""
    return np.asarray(1 - 1 / (1 + misses**2))


def gains_over_resized(own: Trial, rival: Trial) -> Array:
    gains = cost(rival.misses / own.fine) - cost(own.misses / own.fine)
    edges, seen_past = cost(rival.edges) - cost(own.edges), rival.seen_past - own.seen_past
    return np.concatenate([gains[own.on_body | rival.on_body], edges, seen_past])


def gains_over_turned(own: Trial, rival: Trial) -> Array:
    """Turned round, a part shows sides that were never taught. Counting those would favour the
    taught way, whichever way it lies.
    """
    shared = own.on_body & rival.on_body & ((own.normals * rival.normals).sum(1) > ALIKE)
    scales = allowance(own.fine, np.maximum(own.errors, rival.errors))
    return np.asarray((cost(rival.misses / scales) - cost(own.misses / scales))[shared])


def lead(match: Match, changes: list[Array], gains: Callable[[Trial, Trial], Array]) -> float:
    """The sigmas by which it fits better than the best of those changes (4, 4) to its model: a
    paired test over the points.
    """
    thin = rows_around(match.stage, match.fit.pose, match.residual, match.residual.thin)
    rows = np.append(match.rows, thin)
    for count, steps in EFFORTS:
        points = match.residual.image.points[subsample(rows, count)]
        own, *rivals = (Trial.of(match, each, points, steps) for each in [np.eye(4), *changes])
        found = [gains(own, rival) for rival in rivals]
        least = min(np.nansum(each) / np.sqrt(np.nansum(each**2) + 1e-12) for each in found)
        if least > SIGMAS:
            break
    return float(least)


def size_lead(match: Match) -> float:
    """Over the sizes that are off by twice the tolerance, so it is 0 at the tolerance itself.

    Infinite if the fit has measured its size well, or if it stands, as its height then tells.
    """
    if match.stage.stands or SIGMAS * match.size_sigma < match.size_limit.min() / 2:
        return np.inf
    step = 2 * match.size_limit.max()
    sizes = max(1 - step, 0.1), 1 + step
    return lead(match, [np.diag([size, size, size, 1]) for size in sizes], gains_over_resized)


def turn_lead(match: Match) -> float:
    """Over the same part reversed. Infinite if that looks quite unlike it, or just the same."""
    stage = match.stage
    if stage.axis is not None or (overlap := stage.reversed).share_within(match.tolerance) < 0.5:
        return np.inf
    if stage.symmetry == 1 and overlap.differs(match.tolerance / 2):
        return lead(match, [overlap.motion], gains_over_turned)
    # A smaller difference may be scale on the taught parts. But it counts against a part that
    # rides high as well, as one does that its impression does not fit.
    if match.seat.lift > match.tolerance:
        ahead = lead(match, [overlap.motion], gains_over_turned)
        return ahead if ahead < -BEHIND else np.inf
    return np.inf


def right_way_round(match: Match) -> tuple[Match, bool]:
    """That match or its reverse, and whether it is in doubt which."""
    ahead, stage, residual = turn_lead(match), match.stage, match.residual
    if ahead < -SIGMAS and stage.symmetry == 1:
        start, reach = match.fit.pose @ stage.reversed.motion, match.depth_tolerance
        turned = match_stage(stage, match.surface, start, reach, residual, residual.nearer)
        if turned and turned.is_part:
            return turned, False
    # Elsewhere it may show little of what was taught, and only its pose is at stake.
    guard = residual.settings.guard_sigmas
    return match, ahead < (guard if match.is_over_seat else -guard)
