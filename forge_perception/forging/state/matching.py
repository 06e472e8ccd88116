"""Registers a taught stage to a frame: from its seat, or wherever a body lies."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, turn_about
from forge_perception.forging.preprocess.voxels import subsample
from forge_perception.forging.reference.stage import Stage
from forge_perception.forging.state.match import Match
from forge_perception.forging.state.registration import (
    FINE_POINTS,
    RIGID,
    Fit,
    pose_difference,
    register,
)
from forge_perception.forging.state.residual import SIGMAS, Residual
from forge_perception.forging.state.surface import Surface

COARSE_POINTS = 500
SEARCH_AREAS = 3  # times the part's own
RIVALS = 3  # rough poses that are refined in full


def rows_around(stage: Stage, pose: Array, residual: Residual, rows: Array) -> Array:
    reach = stage.extent / 2 + residual.settings.flash_width
    reach[2] += stage.extent[2]  # a raised part shows what was in the impression
    points = apply(np.linalg.inv(pose), residual.image.points[rows])
    return rows[(abs(points) < reach).all(1)]


def fine_scale(residual: Residual, surface: Surface) -> float:
    """The robust kernel's, once a fit has converged."""
    return float(np.hypot(SIGMAS * residual.empty.noise, surface.pitch / 4))


def match_stage(
    stage: Stage, surface: Surface, start: Array, reach: float, residual: Residual, rows: Array
) -> Match | None:
    """Registers it to those rows, from a pose that is within about `reach` of the right one."""
    near = rows_around(stage, start, residual, rows)
    if residual.image.area_of(near) < stage.area * residual.settings.min_seen / 2:
        return None
    scene, free = residual.scene_of(near), residual.settings.size_tolerance
    fine = fine_scale(residual, surface)

    # With thin flash too, of which `nearer` would hold only what the noise has raised.
    fitted = near
    if len(stage.flash):
        fitted = np.append(near, rows_around(stage, start, residual, residual.thin))

    def run(fit: Fit, count: int, scales: Array, stretch_sigma: Array | float) -> Fit:
        points = residual.image.points[subsample(fitted, count)]
        return register(surface, points, fit, scales, scene, stretch_sigma, stage.axis)

    scales = np.geomspace(max(reach, 2 * fine), 2 * fine, 6)
    # Rigid at first, or a part that is far off would stretch to its points and not move to them.
    rough = run(Fit(start), COARSE_POINTS, scales, RIGID)
    # Wide enough to find the far end of a part that is too long or too short.
    wide = max(scales[1], min(2 * free * stage.extent[0], residual.settings.min_object))
    fit = run(rough, COARSE_POINTS, np.geomspace(wide, 2 * fine, 5), free)
    fit = run(fit, FINE_POINTS, np.full(4, fine), free)
    # A stretch that the data do not call for would only loosen the pose.
    error = Match(stage, surface, fit, residual, near).stretch_sigma
    called_for = abs(fit.stretch - 1) > np.minimum(SIGMAS * error, free + error)
    called_for[0] |= stage.is_bar  # which is sawn to length
    usual = np.maximum(2 * stage.stretch_sigma, free / 50)

    def finish(fit: Fit, steps: int, stretch_sigma: Array) -> Match:
        fit = run(fit, FINE_POINTS, np.full(steps, fine), stretch_sigma)
        return Match(stage, surface, fit, residual, rows_around(stage, fit.pose, residual, rows))

    match = finish(fit, 3, np.where(called_for, free, usual))
    if match.has_taught_size:
        return replace(match, size_sigma=float(error.min()))
    # Seen from one side, a stretch can also stand in for a shift. But every point of a part that is
    # too small fits the taught size too, so what the camera sees past counts against each.
    return max(
        (match, finish(rough, 6, usual)),
        key=lambda each: each.score - each.seen_past * stage.area,
    )


def match_seat(stage: Stage, residual: Residual, rows: Array) -> Match | None:
    start = np.linalg.inv(residual.drift) @ stage.seat
    limit = residual.settings.seat_offset
    near = match_stage(stage, stage.surface, start, limit / 2, residual, rows)
    if near is None or (near.is_part and near.seat.offset < limit / 2):
        return near
    # A wide kernel reaches a part that is farther off, but can be drawn away from a small one.
    far = match_stage(stage, stage.surface, start, 2 * limit, residual, rows)
    return max(near, far or near, key=lambda match: (match.is_part, match.score))


def least_turned(stage: Stage, pose: Array, seat: Array) -> Array:
    """Of the poses of a body of revolution that look alike, the one most like its seat."""
    if stage.axis is None:
        return pose
    turned = Rotation.from_matrix(seat[:3, :3].T @ pose[:3, :3]).as_quat()
    angle = 2 * np.arctan2(turned[:3] @ stage.axis[:3], turned[3])
    return np.asarray(pose @ turn_about(stage.axis, -angle))


def match_anywhere(stage: Stage, residual: Residual, body: Array) -> list[Match]:
    """The best few poses of it on that body."""
    search, seat = stage.search, np.linalg.inv(residual.drift) @ stage.seat
    if residual.image.area_of(body) < stage.area * residual.settings.min_seen / 2:
        return []
    # Of a body as large as a gripper, only the end toward the seat can be searched in time.
    points = residual.image.points[body]
    nearest = np.argsort(np.linalg.norm(points - seat[:3, 3], axis=1))
    count = round(SEARCH_AREAS * np.prod(stage.extent[:2] + stage.extent[2]) / residual.pitch**2)
    rough = search.candidates(points[np.sort(nearest[:count])], residual.scene, SEARCH_AREAS)
    poses = [replace(fit, pose=least_turned(stage, fit.pose, seat)) for fit in rough]
    found = [
        match_stage(stage, search.surface, fit.pose, search.table.step, residual, body)
        for fit in search.distinct(poses, search.table.step, RIVALS)
    ]
    return [match for match in found if match]


def is_doubtful(best: Match, others: list[Match]) -> bool:
    """Whether another pose fits about as well, and no symmetry of the part makes the two one."""
    if best.stage.symmetry != 1 or best.stage.axis is not None:
        return False
    margin = best.residual.settings.min_area
    rivals = [m for m in others if m.stage is best.stage and m.score > best.score - margin]
    distance = SIGMAS * best.residual.settings.max_pose_sigma
    return any(
        pose_difference(best.surface, best.fit.pose, [m.fit.pose]) > distance for m in rivals
    )
