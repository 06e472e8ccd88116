"""A die as the user has taught it: empty, and with a good part in each station."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.cloud.meshes import Mesh, read_mesh
from forge_perception.cloud.transforms import apply
from forge_perception.forging.preprocess.grid import Grid2D
from forge_perception.forging.reference.empty_die import EmptyDie
from forge_perception.forging.reference.stage import Stage, Station
from forge_perception.forging.reference.top_view import TopView
from forge_perception.forging.reference.upper_die import HANGING, Footprint
from forge_perception.forging.settings import DEFAULT_STAGE, SegmenterSettings

DISTANCE_CELL = 0.002  # m


@dataclass(frozen=True)
class Seating:
    """Where a station is; or an impression, in a die that has no stations yet."""

    name: str
    points: Array  # (K, 3) on its parts, in the work frame
    covered: list[Array]  # for each of those parts, the cells (H, W) of the empty die behind it
    area: float  # m2 of the smallest of them, across the rays

    @cached_property
    def cells(self) -> Array:
        return np.asarray(np.any(self.covered, 0))

    @cached_property
    def distance_map(self) -> tuple[Grid2D, Array]:
        """From above, the distance to the least convex shape around its parts."""
        grid = Grid2D.around(self.points, DISTANCE_CELL, 0.05)
        return grid, ndimage.distance_transform_edt(~grid.hull(self.points)) * grid.cell

    def distance(self, points: Array) -> Array:
        """Sideways, of points in the work frame; 0 over the seat."""
        grid, distances = self.distance_map
        end = grid.origin + (np.array(grid.shape) - 1) * grid.cell
        beyond = np.linalg.norm(points[:, :2] - points[:, :2].clip(grid.origin, end), axis=1)
        return np.asarray(grid.nearest(distances[..., None], points)[:, 0] + beyond)


def inside(points: Array, box: Array) -> Array:
    return np.asarray(((points >= box[0]) & (points <= box[1])).all(1))


def covered_cells(empty: EmptyDie, points: Array, pitch: float) -> Array:
    """The cells within the outline of points in the camera's frame."""
    cells = np.zeros(empty.image.grid.shape, bool)
    excess, flat = empty.band.compare(points, np.eye(4))
    cells.ravel()[flat[~np.isnan(excess)]] = True
    side = 2 * int(np.ceil(pitch / empty.cell)) + 1
    return np.asarray(ndimage.minimum_filter(ndimage.maximum_filter(cells, side), side))


@dataclass(frozen=True)
class Die:
    empty: EmptyDie
    top_view: TopView
    walls: Array  # (K, 3) on upright faces over the die, in the camera's frame
    stations: tuple[Station, ...] = ()
    has_camera: bool = True  # a file of format 1 or 2 holds only the work frame's view

    @property
    def sensor_pose(self) -> Array:
        """(4, 4) of the camera in the work frame."""
        return self.empty.sensor_pose

    def teach(
        self,
        station: str,
        frames: Sequence[ArrayLike],
        stage: str = DEFAULT_STAGE,
        mesh: str | Path | Mesh | None = None,
        grasp: Array | None = None,
        **settings: Any,
    ) -> "Die":
        """This die with a stage added or replaced, from frames of a good part in that station.

        `grasp` (4, 4) is a frame on that part, in the camera's frame. Keywords override fields of
        `SegmenterSettings`; the seat's limits among them become the station's own.
        """
        from forge_perception.forging.reference.teach import teach_stage

        given = SegmenterSettings(**settings)
        limits = {name: value for name, value in given.seat_limits.items() if name in settings}
        shape = read_mesh(Path(mesh)) if isinstance(mesh, str | Path) else mesh
        return teach_stage(self, station, frames, stage, shape, grasp, given, limits)

    def stage(self, station: str, name: str) -> Stage:
        stages = next(each.stages for each in self.stations if each.name == station)
        return next(each for each in stages if each.name == name)

    def write(self, path: str | Path) -> None:
        from forge_perception.forging.reference.die_file import write_die

        write_die(Path(path), self)

    def stage_cells(self, stage: Stage) -> Array:
        points = apply(stage.seat, stage.surface.points)
        return covered_cells(self.empty, points, stage.surface.pitch)

    @cached_property
    def seats(self) -> list[Seating]:
        empty, seats = self.empty, []
        for station in self.stations:
            points = [apply(self.sensor_pose @ s.seat, s.surface.points) for s in station.stages]
            covered = [self.stage_cells(stage) for stage in station.stages]
            area = min(each.sum() for each in covered) * empty.cell**2
            seats.append(Seating(station.name, np.concatenate(points), covered, area))
        for impression in () if seats else self.top_view.impressions:
            rows = impression.grid.read(impression.depth, empty.points, 0) > 0
            rows &= empty.points[:, 2] < impression.deepest
            cells = rows[empty.fill[0]] & empty.fill[1]
            # Its billet is not known, and may be much smaller than the impression.
            if rows.sum() > 3:
                seats.append(Seating("", empty.points[rows], [cells], impression.area / 3))
        return seats

    @cached_property
    def bounds(self) -> Array:
        """(2, 3) of the box around all seats."""
        points = np.concatenate([np.zeros((1, 3)), *(seat.points for seat in self.seats)])
        return np.array([points.min(0), points.max(0)])

    @property
    def narrowest(self) -> float:
        """m that the upper die's front is wide at least, as it covers every seat."""
        return float(np.ptp(self.bounds, axis=0)[:2].min())

    @cached_property
    def upper_die(self) -> Footprint:
        walls = apply(self.sensor_pose, self.walls)
        return Footprint.of(walls[walls[:, 2] > self.bounds[1, 2]], self.empty.pitch)

    def space(self, settings: SegmenterSettings) -> Array:
        """(2, 3) of the die space, in the work frame. It reaches down as far as the camera sees."""
        margin = settings.die_margin
        box = self.bounds + np.array([[-margin, -margin, -10], [margin, margin, settings.headroom]])
        return np.clip(box, *np.reshape(settings.workspace, (2, 3))) if settings.workspace else box

    def overhead(self, settings: SegmenterSettings) -> float:
        """The height above which nothing rests on the lower die."""
        return float(self.bounds[1, 2] + HANGING * settings.min_object)

    def lower_space(self, settings: SegmenterSettings) -> Array:
        """(2, 3) of the die space, up to `overhead`."""
        box = self.space(settings)
        box[1, 2] = min(box[1, 2], self.overhead(settings))
        return box

    def watched(self, settings: SegmenterSettings) -> Array:
        """The cells (H, W) in which the camera saw the lower die and its surroundings."""
        box = self.lower_space(settings)
        if (key := (box.tobytes(), settings.max_drift)) not in self.last_watched:
            rows, seen = self.empty.fill
            self.last_watched.clear()
            seen = seen & ~self.empty.border(settings.max_drift)
            self.last_watched[key] = inside(self.empty.points, box)[rows] & seen
        return self.last_watched[key]

    @cached_property
    def last_watched(self) -> dict[tuple[bytes, float], Array]:
        return {}
