"""A die without stations, from frames of it while it is empty."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply
from forge_perception.errors import CloudError, FrameError
from forge_perception.forging.preprocess.depth_image import DepthImage, ray_grid
from forge_perception.forging.reference.blind_spots import with_blind_spots_filled
from forge_perception.forging.reference.die import Die, inside
from forge_perception.forging.reference.empty_die import EmptyDie, local_planes, with_room_above
from forge_perception.forging.reference.frames import place_of, valid_points
from forge_perception.forging.reference.top_view import HEIGHT, TopView
from forge_perception.forging.reference.upper_die import wall_points, without_upper_die
from forge_perception.forging.reference.work_frame import find_work_frame
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.forging.state.evidence import die_moved
from forge_perception.forging.state.residual import SIGMAS, Residual
from forge_perception.machine import one_blas_thread

CELL_SIZES = 0.0007, 0.0025  # m; finer shows only noise, and coarser loses a sparse frame's points
MIN_NOISE = 5e-5  # m
MAD = 1.4826  # sigmas in a median absolute deviation


def surveyed(
    image: DepthImage, noise: float, parts: Array, centre: Array | None = None
) -> tuple[EmptyDie, TopView]:
    """With the work frame that those cells of taught parts call for."""
    sensor_pose, cavity = find_work_frame(image, parts, centre)
    empty = EmptyDie(image, sensor_pose, noise)
    return empty, TopView.of(empty.points, cavity, sensor_pose[:3, 3])


def merged(images: list[DepthImage], noise: float) -> DepthImage:
    """Each ray's mean over the frames that agree with its median.

    Of an even number the farther median counts, as whatever came into one frame is nearer.
    """
    depths = np.array([image.spread(image.points[:, 2].astype("f4")) for image in images])
    counts = np.isfinite(depths).sum(0)
    median = np.take_along_axis(np.sort(depths, 0), counts[None] // 2, 0)[0]
    band = 2 * SIGMAS * noise + median * images[0].grid.cell
    sums, kept = np.zeros((*median.shape, 3)), np.zeros(median.shape)
    for image, depth in zip(images, depths, strict=True):
        own = abs(depth - median) < band
        sums[own] += image.points[image.index[own]]
        kept += own
    return DepthImage.of(sums[kept > 0] / kept[kept > 0, None], images[0].grid)


def scatter(residual: Residual) -> float:
    """One sigma of a frame's points about the planes of another."""
    planes = residual.empty.planes.reshape(-1, 3)[residual.cells]
    sizes, points = np.linalg.norm(planes, axis=1), apply(residual.drift, residual.image.points)
    misses = ((planes * points).sum(1) - 1)[sizes > 0] / sizes[sizes > 0]
    return MAD * float(np.median(abs(misses))) if len(misses) else 0.0


def disagreement(die: Die, residual: Residual) -> str:
    """How a frame differs from the die that all of them give, or nothing."""
    if moved := die_moved(die, residual):
        return f"it is unlike the others: {moved}"
    for body in without_upper_die(residual, residual.bodies(residual.nearer))[0]:
        points = residual.in_work_frame(body)
        if inside(points, die.space(residual.settings)).sum() >= residual.body_points:
            return f"it has something at {place_of(points)} that the others lack"
    return ""


def without_doubtful_impressions(die: Die, settings: SegmenterSettings) -> Die:
    """What stands out of an impression may be a workpiece, or the die itself in a holder's pocket.

    Either way the die must not be called empty until `teach` has said where its seats are.
    """
    points = die.empty.points
    for seat in die.seats:
        distance = np.where(points[:, 2] < HEIGHT, seat.distance(points), np.inf)
        rim = points[(distance > 0) & (distance < settings.min_object), 2]
        top = np.percentile(rim, 90) + settings.scale_height if len(rim) else np.inf
        standing = np.flatnonzero((distance == 0) & (points[:, 2] > top))
        if die.empty.image.area_of(standing) > settings.min_area:
            return replace(die, top_view=replace(die.top_view, impressions=[]))
    return die


@one_blas_thread
def calibrate_die(frames: Sequence[ArrayLike], **settings: Any) -> Die:
    """From (N, 3) arrays of the empty die, in metres and in the camera's frame.

    Keywords override fields of `SegmenterSettings`. A `FrameError` names a frame that disagrees.
    """
    limits, clouds = SegmenterSettings(**settings), valid_points(frames)
    grid = ray_grid(max(clouds, key=len), *CELL_SIZES)
    images = [DepthImage.of(cloud, grid) for cloud in clouds]
    # The frame most like the others is the one that they are laid on.
    samples = np.array([image.spread(image.points[:, 2])[::4, ::4] for image in images])
    unlike = [np.nansum(np.minimum(abs(samples - each), limits.max_drift * 5)) for each in samples]
    first = images[int(np.argmin(unlike))]
    roughness = local_planes(first)[1]
    if np.isnan(roughness).all():
        raise CloudError("the points are too scattered to show a surface")
    noise, no_parts = max(float(np.nanmedian(roughness)), MIN_NOISE), np.zeros(grid.shape, bool)
    sensor_pose = find_work_frame(first, no_parts, None)[0]
    grid = with_room_above(grid, first.points, sensor_pose, HEIGHT)
    first, no_parts = DepthImage.of(first.points, grid), np.zeros(grid.shape, bool)
    die = Die(*surveyed(first, noise, no_parts), np.empty((0, 3)))
    residuals = [Residual.of(die.empty, image.points, limits) for image in images]
    aligned = [DepthImage.of(apply(each.drift, each.image.points), grid) for each in residuals]
    if len(images) > 1:
        noise = max(noise, float(np.median([scatter(each) for each in residuals])))
        die = Die(*surveyed(merged(aligned, noise), noise, no_parts), die.walls)
        residuals = [Residual.of(die.empty, image.points, limits) for image in images]
    if problems := {
        k: text for k, each in enumerate(residuals) if (text := disagreement(die, each))
    }:
        raise FrameError(problems)
    if len(images) > 1:
        filled = with_blind_spots_filled(die, [(each, np.empty((0, 3))) for each in residuals])
        die = replace(die, empty=replace(die.empty, image=filled))
    walls = [wall_points(image.points, die.sensor_pose) for image in aligned]
    return without_doubtful_impressions(replace(die, walls=np.concatenate(walls)), limits)
