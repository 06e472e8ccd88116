"""The lower die, its holder, and the bolts and pillars on that holder."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply
from forge_perception.forging.preprocess.grid import Grid2D
from forge_perception.sim.dies import CAVITY_DEPTH
from forge_perception.sim.meshes import Mesh, box, cylinder, join, z_buffer
from forge_perception.sim.press.stations import Station


@dataclass(frozen=True)
class DieSet:
    stations: tuple[Station, ...]
    half_size: Array  # (2,) of the die
    holder_half_size: Array
    holder_top: float  # m above the face
    bolster_top: float
    grid: Grid2D
    heights: Array  # on that grid, of the die; the bolster's beside it
    cavity_top: Array  # on that grid, below which the die is cavity; -inf outside impressions
    mesh: Mesh  # the die alone
    holder: Mesh  # with its bolts, pillars and bolster

    def is_cavity(self, surface: Array) -> Array:
        return np.asarray(surface[:, 2] < self.grid.read(self.cavity_top, surface, -np.inf))

    def is_over_die(self, points: Array) -> Array:
        return self.grid.read(self.heights > self.bolster_top, points, False)

    @cached_property
    def holder_heights(self) -> tuple[Grid2D, Array]:
        grid = Grid2D.around(self.holder.vertices, 0.003, 0.01)
        cells = (self.holder.vertices - [*grid.origin, 0]) / [grid.cell, grid.cell, 1]
        return grid, z_buffer(cells[:, [1, 0, 2]], self.holder.faces, *grid.shape)[0]

    def ground_under(self, points: Array) -> Array:
        """The height of whatever is there; -inf off the bolster."""
        grid, heights = self.holder_heights
        holder, die = grid.read(heights, points, -np.inf), self.is_over_die(points)
        holder[die] = np.maximum(holder[die], self.grid.sample(self.heights, points[die, :2]))
        return holder

    def drop(self, surface: Array) -> float:
        """How far a body can be lowered until it touches. Negative if it must be lifted."""
        return float((surface[:, 2] - self.ground_under(surface)).min())


def merged_height_field(grid: Grid2D, z: Array, solid: Array) -> Mesh:
    """The cells that have a corner in `solid`. Runs of them in one plane make one strip, because
    most of a die is flat and the time to draw it goes with the number of triangles.
    """
    kept = solid[:-1, :-1] | solid[1:, :-1] | solid[:-1, 1:] | solid[1:, 1:]
    straight = abs(np.diff(z, 2)) < 1e-9
    joined = kept[:, :-1] & kept[:, 1:] & straight[:-1] & straight[1:]
    first, last = (
        np.ravel_multi_index(np.nonzero(kept & ~np.pad(joined, ((0, 0), side))), z.shape)
        for side in ((1, 0), (0, 1))
    )
    row = z.shape[1]
    faces = np.column_stack([first, first + row, last + 1, first + row, last + row + 1, last + 1])
    used, faces = np.unique(faces, return_inverse=True)
    places = grid.origin + np.column_stack(np.unravel_index(used, z.shape)) * grid.cell
    return Mesh(np.column_stack([places, z.ravel()[used]]), faces.reshape(-1, 3))


def sunk_depth(rng: Generator, station: Station, through: float) -> tuple[Array, Array]:
    """On the part's grid: the depth below the parting line, and which cells are cavity."""
    part = station.forging.part
    inside = part.lower > 0
    if station.kind == "hole":
        inside = ndimage.binary_fill_holes(inside)
        depth = inside * through
    else:
        land, width = rng.uniform([0.004, 0.01], [0.01, 0.022])
        groove = np.clip((width / 2 - abs(part.distance - land - width / 2)) / 0.004, 0, 1)
        depth = part.lower + groove * rng.choice([0, rng.uniform(0.002, 0.006)])
    return depth, ndimage.binary_dilation(inside, np.ones((3, 3)))


def sink_stations(
    rng: Generator, stations: tuple[Station, ...], places: Array, bolster_top: float
) -> tuple[Array, Array]:
    """The die's height and the cavity's top at places (X, Y, 3)."""
    heights, cavity_top = np.zeros(places.shape[:2]), np.full(places.shape[:2], -np.inf)
    nearest = abs(places[:, :1, 0] - [station.pose[0, 3] for station in stations]).argmin(1)
    parting = stations[0].forging.step.at(places @ stations[0].pose[:3, 0])
    for number, station in enumerate(stations):
        if station.kind != "flat":
            heights[nearest == number] = parting[nearest == number]
    for station in stations:
        if station.kind == "flat":
            continue
        part = station.forging.part
        grid = Grid2D(np.array([part.x[0, 0], part.y[0, 0]]), part.cell, part.lower.shape)
        cells, on = grid.locate(apply(np.linalg.inv(station.pose), places.reshape(-1, 3)))
        depth, cavity = sunk_depth(rng, station, -2 * bolster_top)
        heights.ravel()[on] -= depth[cells]
        inside = np.flatnonzero(on)[cavity[cells]]
        cavity_top.ravel()[inside] = parting.ravel()[inside] - CAVITY_DEPTH
    return np.maximum(heights, bolster_top + 0.001), cavity_top


def fittings(rng: Generator, die_half: Array, half: Array, top: float) -> list[Mesh]:
    """Bolt heads along the die, tall guide pillars behind it and short ones in front."""
    radius, height = rng.uniform([0.008, 0.006], [0.016, 0.018])
    count = min(int(rng.integers(2, 5)), 2 + int(die_half[0] / 0.1))
    across = np.linspace(-1, 1, count) * die_half[0] * rng.uniform(0.5, 0.9)
    y = (die_half[1] + half[1]) / 2 + 0.012
    meshes = [cylinder(x, side * y, radius, top, top + height) for x in across for side in (-1, 1)]
    radius = min(rng.uniform(0.25, 0.35) * (half[0] - die_half[0]), 0.045)
    x, y = half - radius - 0.008
    for side in (-1, 1):
        meshes.append(cylinder(side * x, y, radius, top, 0.6))
    if rng.random() < 0.6:
        height = rng.uniform(0.02, 0.06)
        meshes += [cylinder(side * x, -y, radius, top, top + height) for side in (-1, 1)]
    return meshes


def build_die_set(
    rng: Generator, stations: tuple[Station, ...], halves: Array, round_inserts: bool
) -> DieSet:
    """`halves` (stations, 2) is half the size of each station's share of the face."""
    part, centres = stations[0].forging.part, np.array([each.pose[0, 3] for each in stations])
    die_half = np.array([(abs(centres) + halves[:, 0]).max(), halves[:, 1].max()])
    half = die_half + rng.uniform(0.055, 0.1, 2) + 0.15 * die_half
    top = rng.choice(rng.uniform([-0.15, -0.06, -0.004, 0.004], [-0.06, -0.004, 0.004, 0.02]))
    bolster_top = min(top, -part.lower.max() - 0.04) - rng.uniform(0.06, 0.15)

    reach = np.ceil(half / part.cell).astype(int) + 2
    grid = Grid2D(-reach * part.cell, part.cell, (2 * reach[0] + 1, 2 * reach[1] + 1))
    x, y = np.meshgrid(*(np.arange(-n, n + 1) * part.cell for n in reach), indexing="ij")
    inset = np.minimum(die_half[0] - abs(x), die_half[1] - abs(y))
    if round_inserts:
        inset = (halves[:, 0] - np.hypot(x[..., None] - centres, y[..., None])).max(-1)
    heights, cavity_top = sink_stations(rng, stations, np.stack([x, y, 0 * x], -1), bolster_top)
    heights -= np.maximum(rng.choice([0, rng.uniform(0.002, 0.006)]) - inset, 0)
    heights[inset < 0] = bolster_top

    gap = rng.uniform(0.004, 0.02)  # for the wedges that hold the die
    solid = (abs(x) < half[0]) & (abs(y) < half[1]) & (inset < 0)
    holder = np.where(solid, np.where(inset < -gap, top, min(top, 0) - 0.025), bolster_top)
    bolster = 2 * half + rng.uniform(0.3, 0.6, 2)
    meshes = [
        merged_height_field(grid, holder, solid),
        box(0, 0, bolster[0], bolster[1], bolster_top - 0.2, bolster_top),
        *fittings(rng, die_half, half, top),
    ]
    mesh = merged_height_field(grid, heights, inset >= 0)
    return DieSet(
        stations, die_half, half, top, bolster_top, grid, heights, cavity_top, mesh, join(meshes)
    )
