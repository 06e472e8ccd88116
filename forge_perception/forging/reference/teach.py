"""Adds a stage to a die, from frames of good parts in their seat."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import cKDTree

from forge_perception.arrays import Array
from forge_perception.cloud.meshes import Mesh
from forge_perception.cloud.transforms import apply, mean_pose
from forge_perception.errors import CloudError, FrameError, SettingsError
from forge_perception.forging.preprocess.voxels import in_large_clusters, voxel_sample
from forge_perception.forging.reference.blind_spots import with_blind_spots_filled
from forge_perception.forging.reference.cad import with_mesh
from forge_perception.forging.reference.calibrate import surveyed
from forge_perception.forging.reference.die import Die, inside
from forge_perception.forging.reference.flash import parting_surface
from forge_perception.forging.reference.frames import place_of, valid_points
from forge_perception.forging.reference.old_die_file import FAR
from forge_perception.forging.reference.part_model import Sighting, build_stage
from forge_perception.forging.reference.stage import Stage, Station
from forge_perception.forging.reference.symmetry import with_symmetry
from forge_perception.forging.reference.upper_die import without_upper_die
from forge_perception.forging.result import CALIBRATE
from forge_perception.forging.settings import SEAT_LIMITS, SegmenterSettings
from forge_perception.forging.state.decision import figures, shares
from forge_perception.forging.state.evidence import die_moved, is_behind
from forge_perception.forging.state.match import Match
from forge_perception.forging.state.matching import match_seat
from forge_perception.forging.state.registration import FARTHER, Fit, outline_offsets, ray_test
from forge_perception.forging.state.residual import MIN_POINTS, SIGMAS, Residual
from forge_perception.forging.state.surface import OUTLINE_STEP
from forge_perception.machine import one_blas_thread

MAX_STATIONS, MAX_STAGES = 16, 8
NAME = re.compile(r"\w[\w-]{0,39}")  # it becomes part of file names and of TF frames


def find_part(die: Die, residual: Residual) -> tuple[Sighting, Array]:
    """The one body in a teaching frame, and the points on the upper die's walls."""
    if moved := die_moved(die, residual):
        raise CloudError(moved)
    bodies, walls = without_upper_die(residual, residual.bodies(residual.nearer))
    space, seen = die.space(residual.settings), die.empty.fill[1].ravel()
    # What stands where the empty die gave no points may have been there all along.
    bodies = [body for body in bodies if seen[residual.cells[body]].sum() >= residual.body_points]
    # The die space is not yet known to reach this station.
    bodies = [b for b in bodies if inside(residual.in_work_frame(b), space).any()] or bodies[:1]
    if not bodies:
        raise CloudError("it shows nothing that the empty die lacks: is the part in its seat?")
    # Glare, a shadow or a tall boss can cut a part in two.
    link = max(residual.settings.flash_width / 2, 3 * residual.link)
    part, *others = residual.bodies(np.sort(np.concatenate(bodies)), link)
    points, reach = residual.image.points, 2 * residual.settings.flash_width
    for body in others:
        is_scrap = (
            len(body) < len(part) / 10
            and cKDTree(points[part]).query(points[body])[0].min() < reach
        )
        if not (is_scrap or is_behind(residual, body, part, np.inf)):
            first, second = (place_of(residual.in_work_frame(each)) for each in (part, body))
            raise CloudError(
                f"it has bodies at {first} and at {second}: the die must hold one part"
            )
    return Sighting.of(residual, np.sort(np.concatenate([part, *others]))), walls


def objection(match: Match | None, typical_stretch: Array) -> str:
    """Why a teaching frame does not show the others' part in their seat. Parts may vary more here
    than later, since these frames are what says how they vary.
    """
    if not match:
        return "its part is elsewhere, or much smaller"
    residual, settings = match.residual, match.residual.settings
    if match.seen < settings.min_seen / 2 or match.misfit > 2 * settings.max_misfit:
        return "its part has another shape, or lies another way"
    if (
        shares(match.seat, {name: getattr(settings, name) for name in SEAT_LIMITS}, -SIGMAS) > 1
    ).any():
        return f"its part is out of the others' seat: {figures(match.seat)}"
    change = abs(match.fit.stretch / typical_stretch - 1) - 2 * match.stretch_sigma
    if change.max() > 1.5 * settings.size_tolerance:
        return f"its part's size differs by {change.max():.0%}"
    gap = apply(residual.to_work @ match.fit.to_camera, match.gap)
    heights = parting_surface(residual, np.concatenate([residual.in_work_frame(match.rows), gap]))[
        0
    ]
    heights, gap_heights = np.split(heights, [len(match.rows)])
    if len(gap) and np.median(gap_heights) > settings.flash_height:
        return f"its part lacks something at {place_of(gap)}"
    for body in residual.bodies(match.rows[~match.explained & (heights > settings.flash_height)]):
        return f"it has something at {place_of(residual.in_work_frame(body))} that the others lack"
    return ""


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
        thickness=float(np.percentile(matches[0].residual.excess[sightings[0].body], 95)),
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
        pose = base.box()[0]
        stage = build_stage(name, [base], [np.linalg.inv(pose)], base.residual.drift @ pose)
        agreeing, matches = (
            [base],
            [Match(stage, stage.surface, Fit(pose), base.residual, base.body)],
        )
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


def check_names(*names: str) -> None:
    for name in names:
        if not (isinstance(name, str) and NAME.fullmatch(name)):
            raise SettingsError(f"a name has 1 to 40 letters, digits, _ or -, unlike {name!r}")


@one_blas_thread
def teach_stage(
    die: Die,
    name: str,
    frames: Sequence[ArrayLike],
    stage_name: str,
    mesh: Mesh | None,
    grasp: Array | None,
    settings: SegmenterSettings,
    limits: dict[str, Any],
) -> Die:
    """`limits` become the station's own."""
    check_names(name, stage_name)
    if not die.has_camera and die.sensor_pose[2, 3] == FAR:
        raise SettingsError(f"this die file needs its sensor_pose to be taught; or {CALIBRATE}")
    stations = {station.name: station for station in die.stations}
    old = stations.get(name, Station(name, ()))
    stages, limits = {each.name: each for each in old.stages}, old.limits | limits
    if len({*stations, name}) > MAX_STATIONS or len({*stages, stage_name}) > MAX_STAGES:
        raise SettingsError(f"a die has at most {MAX_STATIONS} stations of {MAX_STAGES} stages")
    settings = replace(settings, **limits)
    sightings, walls, problems = [], [die.walls], {}
    for number, cloud in enumerate(valid_points(frames)):
        try:
            sighting, own = find_part(die, Residual.of(die.empty, cloud, settings))
        except CloudError as error:
            problems[number] = str(error)
        else:
            sightings.append(sighting)
            walls.append(own)
    if problems:
        raise FrameError(problems)
    stage, first = learn_stage(stage_name, sightings)
    if mesh is not None:
        stage = with_mesh(stage, mesh, first)
    if grasp is not None:
        stage = replace(stage, grasp=np.linalg.inv(stage.taught_pose) @ grasp)
    stations[name] = Station(name, tuple((stages | {stage_name: stage}).values()), limits)
    die = replace(die, walls=np.concatenate(walls), stations=tuple(stations.values()))
    if die.empty.blur:  # its work frame and impressions are as good as its image could make them
        return replace(die, has_camera=True)
    shown = [(each.residual, each.residual.in_work_frame(each.rows)) for each in sightings]
    centre = np.mean([s.seat[:3, 3] for each in die.stations for s in each.stages], 0)
    parts = np.any([seat.cells for seat in die.seats], 0)
    empty, top_view = surveyed(with_blind_spots_filled(die, shown), die.empty.noise, parts, centre)
    return replace(die, empty=empty, top_view=top_view)
