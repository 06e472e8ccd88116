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
from forge_perception.cloud.transforms import is_rigid
from forge_perception.errors import CloudError, FrameError, SettingsError
from forge_perception.forging.reference.blind_spots import with_blind_spots_filled
from forge_perception.forging.reference.cad import with_mesh
from forge_perception.forging.reference.calibrate import surveyed
from forge_perception.forging.reference.consensus import learn_stage
from forge_perception.forging.reference.die import Die, inside
from forge_perception.forging.reference.frames import place_of, valid_points
from forge_perception.forging.reference.old_die_file import FAR
from forge_perception.forging.reference.part_model import Sighting
from forge_perception.forging.reference.stage import Station
from forge_perception.forging.reference.upper_die import without_upper_die
from forge_perception.forging.result import CALIBRATE
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.forging.state.evidence import die_moved, is_behind
from forge_perception.forging.state.residual import Residual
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
    if grasp is not None and not is_rigid(grasp := np.asarray(grasp, float)):
        raise SettingsError("grasp must be a 4 x 4 matrix of a rotation and a translation")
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
