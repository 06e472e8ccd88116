"""A lower die sunk for a part, and what stands around it. The die face is z = 0."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import rigid, turn
from forge_perception.forging.preprocess.grid import Grid2D
from forge_perception.sim.meshes import Mesh, box, cylinder, height_field, join, z_buffer
from forge_perception.sim.noise import smooth_noise
from forge_perception.sim.parts import Part

CAVITY_DEPTH = 0.001  # m below the face at which an impression's surface counts as cavity
GROUND = Grid2D(np.array([-0.6, -0.6]), 0.004, (301, 301))


@dataclass(frozen=True)
class Die:
    part: Part
    seats: list[Array]  # (4, 4), the part's frame for each impression
    size: Array  # (2,) of the block
    heights: Array  # on the part's cell size, centred on the origin; the bolster's at the border
    impressions: Array  # the cells of `heights` that belong to one
    mesh: Mesh
    surroundings: Mesh

    def cells(self, points: Array) -> tuple[Array, Array]:
        shape = np.array(self.heights.shape)
        index = np.rint(points[:, :2] / self.part.cell + (shape - 1) / 2)
        rows, columns = np.clip(index, 0, shape - 1).astype(int).T
        return rows, columns

    def is_cavity(self, surface: Array) -> Array:
        return np.asarray(self.impressions[self.cells(surface)] & (surface[:, 2] < -CAVITY_DEPTH))

    def block_under(self, points: Array) -> Array:
        """Its height, or the bolster's beside it."""
        return np.asarray(self.heights[self.cells(points)])

    @cached_property
    def fittings(self) -> Array:
        """The heights of the surroundings on the GROUND grid."""
        places = (self.surroundings.vertices - [*GROUND.origin, 0]) / [GROUND.cell, GROUND.cell, 1]
        return z_buffer(places[:, [1, 0, 2]], self.surroundings.faces, *GROUND.shape)[0]

    def ground_under(self, points: Array) -> Array:
        """The height of the block or of whatever stands around it; -inf over nothing."""
        block = self.block_under(points)
        block[block == self.heights[0, 0]] = -np.inf
        return np.asarray(np.maximum(block, GROUND.read(self.fittings, points, -np.inf)))


def sink_die(
    rng: Generator, part: Part, margin: tuple[float, float], impressions: int | None
) -> Die:
    cell = part.cell
    inside = part.lower > 0
    half = np.array([abs(part.x[inside.any(1)]).max(), abs(part.y[:, inside.any(0)]).max()])
    gutter = rng.random() < 0.35
    land, gutter_width = rng.uniform(0.006, 0.014), rng.uniform(0.012, 0.026)
    border = (land + gutter_width if gutter else 0.006) + rng.uniform(0.008, 0.025)
    spacing = 2 * (half[1] + border)
    count = impressions or min(rng.choice([1, 1, 1, 1, 2, 2, 3]), max(1, int(0.5 / spacing)))
    size = np.array([2 * (half[0] + border), count * spacing])
    size = np.maximum(size, np.minimum(size + rng.uniform(*margin, 2), 0.36 + margin[1]))
    round_block = rng.random() < 0.15 and np.hypot(*size) < 0.55
    if round_block:
        size[:] = np.hypot(*size) * 0.95
    reach = np.ceil(size / 2 / cell).astype(int) + 2
    x, y = (np.arange(-n, n + 1) * cell for n in reach)
    x, y = x[:, None], y[None]

    sunk = part.lower
    if gutter:
        groove = gutter_width / 2 - abs(part.distance - land - gutter_width / 2)
        sunk = sunk + rng.uniform(0.002, 0.007) * np.clip(groove / 0.004, 0, 1)
    heights = np.zeros((x.size, y.size))
    cavity = np.zeros(heights.shape, bool)
    seats = []
    for number in range(count):
        shift = round((number - (count - 1) / 2) * spacing / cell)
        first = reach - np.array(sunk.shape) // 2 + [0, shift]
        low, high = np.maximum(first, 0), np.minimum(first + sunk.shape, heights.shape)
        there = np.s_[low[0] : high[0], low[1] : high[1]]
        here = np.s_[low[0] - first[0] : high[0] - first[0], low[1] - first[1] : high[1] - first[1]]
        heights[there] = np.minimum(heights[there], -sunk[here])
        cavity[there] |= ndimage.binary_dilation(inside, np.ones((3, 3)))[here]
        seats.append(rigid(translation=[0, shift * cell, 0]))
    heights += smooth_noise(rng, heights.shape, 0.05 / cell) * rng.uniform(0, 0.00015)

    inset = np.minimum(size[0] / 2 - abs(x), size[1] / 2 - abs(y))
    if round_block:
        inset = size[0] / 2 - np.hypot(x, y)
    heights -= np.maximum(rng.choice([0, rng.uniform(0.002, 0.008)]) - inset, 0)
    corners = (size / 2 - 0.022) * (0.68 if round_block else 1) * np.array([[1, 1], [-1, -1]])
    corners = np.concatenate([corners, corners * [1, -1]])[: rng.choice([0, 0, 2, 4])]
    pin_radius, pin_height = rng.uniform(0.006, 0.014), rng.uniform(0.01, 0.06)
    fittings = []
    if rng.random() < 0.3:
        for pin in corners:
            heights[(np.hypot(x - pin[0], y - pin[1]) < pin_radius) & ~cavity] = -pin_height / 2
    else:
        fittings = [cylinder(pin[0], pin[1], pin_radius, 0, pin_height) for pin in corners]
    bolster = -max(rng.uniform(0.035, 0.22), part.lower.max() + 0.01)
    heights[inset < 0] = bolster
    mesh = height_field(x, y, heights, inset >= 0)
    around = join(fittings + surround(rng, size, bolster))
    return Die(part, seats, size, heights, cavity, mesh, around)


def surround(rng: Generator, size: Array, bolster: float) -> list[Mesh]:
    """Bolster, floor, clamps, hammer columns and clutter."""
    table = size + rng.choice([0.0, 0.1, 0.3, 0.9]) * rng.uniform(0.5, 1.5, 2)
    floor = bolster - rng.choice([0.01, 0.1, 0.8]) * rng.uniform(0.3, 1.5)
    meshes = [box(0, 0, table[0] * 0.999, table[1] * 0.999, floor, bolster)]
    if rng.random() < 0.9:
        meshes.append(box(0, 0, 1.8, 1.8, floor - 0.01, floor))
    sides = sides_of(size)
    for side, edge, span in sides:
        if rng.random() < 0.25:
            length, width, top = rng.uniform([0.04, 0.02, -0.03], [0.12, 0.06, 0.04])
            middle = edge + length / 2 - rng.uniform(0, 0.018)
            for place in rng.uniform(-0.4, 0.4, rng.integers(1, 3)) * span:
                meshes.append(box(middle, place, length, width, bolster, top).moved(side))
                meshes.append(cylinder(middle, place, 0.009, top, top + 0.012).moved(side))
    if rng.random() < 0.4:
        gap, width, top = rng.uniform([0.06, 0.08, 0.1], [0.25, 0.3, 0.5])
        for side, edge, _ in sides[rng.integers(2) :: 2]:
            meshes.append(box(edge + gap + 0.06, 0, 0.12, width, floor, top).moved(side))
    return meshes + [clutter(rng, size, floor, bolster) for _ in range(rng.integers(0, 4))]


def with_pillars(rng: Generator, die: Die) -> Die:
    """Guide pillars off the block's corners, which are as tall and round as a standing billet."""
    radius, gap, top = rng.uniform([0.012, 0.0, 0.04], [0.04, 0.08, 0.35])
    places = (die.size / 2 + gap) * np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]])
    pillars = [
        cylinder(x, y, radius, die.heights[0, 0], top) for x, y in places[: rng.choice([2, 4])]
    ]
    return replace(die, surroundings=join([die.surroundings, *pillars]))


def sides_of(size: Array) -> list[tuple[Array, float, float]]:
    """Of a block: each side's frame, its distance from the middle, and its length."""
    return [(rigid(turn(z=np.pi / 2 * k)), size[k % 2] / 2, size[1 - k % 2]) for k in range(4)]


def clutter(rng: Generator, size: Array, floor: float, bolster: float) -> Mesh:
    side, edge, span = sides_of(size)[rng.integers(4)]
    gap, length, width, height = rng.uniform([0.02, 0.01, 0.01, 0.003], [0.2, 0.1, 0.4, 0.08])
    place = edge + gap + length / 2, rng.uniform(-0.5, 0.5) * span
    return box(*place, length, width, floor, bolster + height).moved(side)
