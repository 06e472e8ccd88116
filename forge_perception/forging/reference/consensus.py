"""Learns a stage from the teaching frames that agree, and says how the others do not."""

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, mean_pose
from forge_perception.errors import CloudError, FrameError
from forge_perception.forging.preprocess.voxels import in_large_clusters, voxel_sample
from forge_perception.forging.reference.flash import parting_surface
from forge_perception.forging.reference.frames import place_of
from forge_perception.forging.reference.part_model import Sighting, build_stage
from forge_perception.forging.reference.stage import Stage
from forge_perception.forging.reference.symmetry import with_symmetry
from forge_perception.forging.state.decision import figures, shares
from forge_perception.forging.state.match import Match
from forge_perception.forging.state.matching import match_seat
from forge_perception.forging.state.registration import FARTHER, Fit, outline_offsets, ray_test
from forge_perception.forging.state.residual import MIN_POINTS, SIGMAS
from forge_perception.forging.state.surface import OUTLINE_STEP


def objection(match: Match | None, typical_stretch: Array) -> str:
    """Why a teaching frame does not show the others' part in their seat. Parts may vary more here
    than later, since these frames are what says how they vary.
    """
    if not match:
        return "its part is elsewhere, or much smaller"
    residual, settings = match.residual, match.residual.settings
    if match.seen < settings.min_seen / 2 or match.misfit > 2 * settings.max_misfit:
        return "its part has another shape, or lies another way"
    if (shares(match.seat, settings.seat_limits, -SIGMAS) > 1).any():
        return f"its part is out of the others' seat: {figures(match.seat)}"
    change = abs(match.fit.stretch / typical_stretch - 1) - 2 * match.stretch_sigma
    if change.max() > 1.5 * settings.size_tolerance:
        return f"its part's size differs by {change.max():.0%}"
    gap = apply(residual.to_work @ match.fit.to_camera, match.gap)
    both = np.concatenate([residual.in_work_frame(match.rows), gap])
    heights, gap_heights = np.split(parting_surface(residual, both)[0], [len(match.rows)])
    if len(gap) and np.median(gap_heights) > settings.flash_height:
        return f"its part lacks something at {place_of(gap)}"
    for body in residual.bodies(match.rows[~match.explained & (heights > settings.flash_height)]):
        return f"it has something at {place_of(residual.in_work_frame(body))} that the others lack"
    return ""


def thickness_of(sighting: Sighting) -> float:
    """At its highest points. A ray that passes them may meet the die far below, in an opening or
    past an edge, so a part is taken to reach no farther below the die's face than it stands above.
    """
    residual, points = sighting.residual, sighting.residual.in_work_frame(sighting.body)
    top = points[:, 2] >= np.percentile(points[:, 2], 90)
    along_rays = np.median(residual.excess[sighting.body[top]])
    above = np.median(parting_surface(residual, points)[0][top])
    return float(min(along_rays, 2 * max(above, residual.tolerance)))


def merged_stage(
    name: str, sightings: list[Sighting], matches: list[Match]
) -> tuple[Stage, list[Match]]:
    """The model of those parts in their mean seat and size, and their matches with it."""
    stretch = np.mean([match.fit.stretch for match in matches], 0)
    to_models = [np.diag([*stretch, 1, 1]) @ match.fit.to_model for match in matches]
    seat = mean_pose([match.residual.drift @ match.fit.pose for match in matches])
    stage = build_stage(name, sightings, to_models, seat)
    fits = [replace(match.fit, stretch=match.fit.stretch / stretch) for match in matches]

    def matched(stage: Stage) -> list[Match]:
        pairs = zip(fits, matches, strict=True)
        return [Match(stage, stage.surface, fit, m.residual, m.rows) for fit, m in pairs]

    stage = with_variation(stage, matched(stage))
    matches = matched(stage)
    stage = replace(
        stage,
        taught_pose=mean_pose([match.fit.pose for match in matches]),
        area=float(np.mean([match.area for match in matches])),
        thickness=thickness_of(sightings[0]),
        misfit=max(match.misfit for match in matches),
    )
    if not stage.area > sightings[0].residual.settings.min_area:
        raise CloudError("the part has too few points to be taught")
    stage = with_symmetry(matched(stage)[0])
    if stage.is_bar:
        stage = with_ends(stage)
        stage = with_variation(stage, matched(stage))
    return stage, matched(stage)


def learn_stage(name: str, sightings: list[Sighting]) -> tuple[Stage, Match]:
    """With its match in the first frame.

    It starts from one frame's part, and takes in those that agree with it until no more do.
    """
    areas = np.array([each.residual.image.area_of(each.body) for each in sightings])
    fewest: dict[int, str] = {}
    for base in (sightings[k] for k in np.argsort(abs(areas - np.median(areas)))[:3]):
        pose = base.box_pose()
        stage = build_stage(name, [base], [np.linalg.inv(pose)], base.residual.drift @ pose)
        agreeing = [base]
        matches = [Match(stage, stage.surface, Fit(pose), base.residual, base.body)]
        while True:
            stage, matches = merged_stage(name, agreeing, matches)
            if len(agreeing) == len(sightings):
                return stage, matches[0]
            tried = [match_seat(stage, each.residual, each.body) for each in sightings]
            typical = np.median([m.fit.stretch for m in tried if m] or [np.ones(2)], 0)
            problems = {k: text for k, m in enumerate(tried) if (text := objection(m, typical))}
            if len(sightings) - len(problems) <= len(agreeing):
                break
            agreeing = [each for k, each in enumerate(sightings) if k not in problems]
            matches = [m for k, m in enumerate(tried) if m and k not in problems]
        fewest = min(fewest or problems, problems, key=len)
        if len(fewest) < len(sightings) / 2:
            break
    raise FrameError({k: f"it is unlike the other frames: {text}" for k, text in fewest.items()})


def with_ends(stage: Stage) -> Stage:
    """Both ends of a bar in its outline: one that faces the camera now is an edge once it turns."""
    own, outline, outward = stage.surface, [stage.surface.outline], [stage.surface.outward]
    for way in np.array([[1.0, 0, 0], [-1.0, 0, 0]]):
        along = own.points @ way
        rim = (along > np.percentile(along, 99.5) - 2 * own.pitch) & (own.normals @ way < 0.5)
        points = own.points[rim & own.core]
        outline.append(points[voxel_sample(points, OUTLINE_STEP * own.pitch)])
        outward.append(np.tile(way, (len(outline[-1]), 1)))
    return replace(
        stage, surface=replace(own, outline=np.vstack(outline), outward=np.vstack(outward))
    )


def with_variation(stage: Stage, matches: list[Match]) -> Stage:
    """What one of the parts lacks is not asked of the next, and the outline is their mean."""
    surface, lacking, offsets = stage.surface, [], []
    for match in matches:
        scene, pose = match.residual.scene, match.fit.to_camera
        lacking.append(
            ray_test(surface.points, surface.normals, scene, pose, match.depth_tolerance)
        )
        offsets.append(outline_offsets(surface, match.residual.scene_of(match.rows), match.fit))
    masked = np.ma.masked_invalid(offsets)
    steady = (masked.count(0) > len(matches) / 2) & (masked.std(0).filled(1) < surface.pitch)
    outline = surface.outline + surface.outward * masked.mean(0).filled(0)[:, None]
    core = surface.core & (np.array(lacking) != FARTHER).all(0)
    varied = surface.points[surface.core & ~core]
    reach = matches[0].residual.settings.flash_height
    varied = varied[in_large_clusters(varied, surface.pitch, MIN_POINTS)]
    optional = cKDTree(varied).query(surface.points, distance_upper_bound=reach)[0] < reach
    optional |= surface.optional
    surface = replace(
        surface,
        core=core,
        optional=optional,
        outline=outline[steady],
        outward=surface.outward[steady],
    )
    sizes = [[*match.fit.stretch, match.seat.lift] for match in matches]
    spread = np.std(sizes, 0, ddof=len(matches) > 1)
    return replace(stage, surface=surface, stretch_sigma=spread[:2], height_sigma=float(spread[2]))
