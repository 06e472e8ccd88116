"""Forged shapes, as heights above and below the parting plane: procedural or from a mesh."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import rigid
from forge_perception.errors import CloudError
from forge_perception.forging.preprocess.bounding_box import ROUND, oriented_box
from forge_perception.sim.meshes import Mesh, z_buffer
from forge_perception.sim.noise import smooth_noise

MARGIN = 0.045  # m of grid around a part, for its flash and gutter
MIN_DEPTH = 0.002  # m; a die sinker leaves no part of an impression shallower
PART_LENGTHS = (0.03, 0.6)  # m


def part_grid(length: float, width: float) -> tuple[Array, Array]:
    """Coordinates (X, 1) and (1, Y) of a square-celled grid around the origin."""
    cell = float(np.clip(length / 120, 0.0012, 0.003))
    x, y = (np.ceil((size / 2 + MARGIN) / cell) for size in (length, width))
    return np.arange(-x, x + 1)[:, None] * cell, np.arange(-y, y + 1)[None] * cell


def rounded(distance: Array, edge: float) -> Array:
    """0 outside an outline, rising on a quarter circle to 1 at `edge` inside it."""
    return np.asarray(np.sqrt(1 - np.clip(1 + distance / edge, 0, 1) ** 2))


@dataclass(frozen=True)
class Part:
    x: Array  # (X, 1), m
    y: Array  # (1, Y)
    upper: Array  # (X, Y), height above the parting plane
    lower: Array  # depth below it, which is the impression's
    symmetry: int = 1  # turns about z that leave it unchanged, or ROUND

    @property
    def cell(self) -> float:
        return float(self.x[1, 0] - self.x[0, 0])

    @cached_property
    def distance(self) -> Array:
        """To the outline, negative inside."""
        inside = self.lower > 0
        cells = ndimage.distance_transform_edt(~inside) - ndimage.distance_transform_edt(inside)
        return np.asarray(ndimage.gaussian_filter(cells, 0.8) * self.cell)

    @cached_property
    def box(self) -> tuple[Array, float, Array]:
        """The outline's centre, yaw and size."""
        rows, columns = np.nonzero(self.lower)
        return oriented_box(np.column_stack([self.x[rows, 0], self.y[0, columns]]), self.symmetry)


class Sketch:
    """Draws a part from strokes. Arguments are fractions of the part's length."""

    def __init__(self, rng: Generator, length: float, aspect: float) -> None:
        self.rng, self.length = rng, length
        self.x, self.y = part_grid(length, length * aspect)
        self.height = np.zeros((self.x.size, self.y.size))
        self.thickness = np.clip(length * rng.uniform(0.03, 0.16), 0.005, 0.05)
        self.edge = rng.uniform(0.15, 1.0)

    def distance(self, start: complex, end: complex, radius: float, end_radius: float) -> Array:
        offset = (self.x + 1j * self.y) / self.length - start
        span = end - start
        along = np.clip((offset * np.conj(span)).real / (abs(span) ** 2 + 1e-12), 0, 1)
        return np.asarray(abs(offset - along * span) - radius - along * (end_radius - radius))

    def add(self, distance: Array, size: float, height: float) -> None:
        edge = min(size, self.edge * self.thickness / self.length)
        self.height = np.maximum(self.height, height * rounded(distance, edge))

    def bar(self, start: complex, end: complex, radius: float, taper: float = 1.0) -> None:
        distance = self.distance(start, end, radius, radius * taper)
        self.add(distance, radius, self.rng.uniform(0.4, 0.8))
        if radius > 0.05 and self.rng.random() < 0.5:
            self.recess(distance + radius * 0.45)

    def boss(self, centre: complex, radius: float, height: float = 1.0, eye: float = 0.6) -> None:
        distance = self.distance(centre, centre, radius, radius)
        self.add(distance, radius, height)
        if self.rng.random() < eye:
            self.recess(distance + radius * self.rng.uniform(0.3, 0.55))

    def block(self, centre: complex, length: float, width: float, height: float) -> None:
        corner = self.rng.uniform(0.05, 0.9) * min(length, width) / 2
        dx = abs(self.x / self.length - centre.real) - length / 2 + corner
        dy = abs(self.y / self.length - centre.imag) - width / 2 + corner
        outside = np.hypot(np.maximum(dx, 0), np.maximum(dy, 0))
        self.add(outside + np.minimum(np.maximum(dx, dy), 0) - corner, width / 2, height)

    def recess(self, distance: Array) -> None:
        web = np.minimum(self.height, self.rng.uniform(0.15, 0.6))
        self.height += np.clip(-distance / 0.025, 0, 1) * (web - self.height)

    def finish(self, symmetry: int) -> Part:
        lower = np.where(self.height > 0, np.maximum(self.height * self.thickness, MIN_DEPTH), 0)
        ratio = self.rng.choice([1.0, self.rng.uniform(0.5, 1.4), self.rng.uniform(0.05, 0.5)])
        return Part(self.x, self.y, lower * ratio, lower, symmetry)


def rod(rng: Generator, length: float) -> Part:
    sketch = Sketch(rng, length, 0.5)
    big, small = rng.uniform(0.13, 0.21), rng.uniform(0.06, 0.095)
    sketch.bar(big - 0.5, 0.5 - small, rng.uniform(0.05, 0.085), rng.uniform(0.6, 0.9))
    if rng.random() < 0.5:
        sketch.block(complex(big - 0.5), big, min(0.5, 2.6 * big), 0.8)
    sketch.boss(big - 0.5, big)
    sketch.boss(0.5 - small, small)
    return sketch.finish(1)


def crank(rng: Generator, length: float) -> Part:
    sketch = Sketch(rng, length, 0.5)
    journal, throw = rng.uniform(0.04, 0.07), rng.uniform(0.06, 0.12)
    sketch.bar(journal - 0.5, 0.5 - journal, journal)
    throws = int(rng.integers(1, 4))
    step = 0.6 / throws
    for number in range(throws):
        pin = complex(-0.38 + step * (number + 0.5), throw * (-1) ** number)
        sketch.bar(pin - step / 4, pin + step / 4, journal)
        for side in (-1, 1):
            web = complex(pin.real + side * step * 0.3, pin.imag * 0.3)
            sketch.block(web, min(0.09, step / 4), 2 * throw + 0.16, 1.0)
    return sketch.finish(1)


def disc(rng: Generator, length: float) -> Part:
    sketch = Sketch(rng, min(length, 0.26), 1.0)
    sketch.boss(0, 0.5, rng.uniform(0.4, 1))
    if rng.random() < 0.7:
        sketch.boss(0, rng.uniform(0.12, 0.3))
    return sketch.finish(ROUND)


def flange(rng: Generator, length: float) -> Part:
    sketch = Sketch(rng, min(length, 0.26), 1.0)
    lugs, radius = int(rng.integers(2, 7)), rng.uniform(0.06, 0.11)
    for lug in np.exp(2j * np.pi * np.arange(lugs) / lugs) * (0.5 - radius):
        sketch.add(sketch.distance(0, lug, radius * 1.5, radius), radius, 0.55)
    sketch.boss(0, rng.uniform(0.16, 0.3))
    return sketch.finish(lugs)


def shaft(rng: Generator, length: float) -> Part:
    sketch = Sketch(rng, length, 0.45)
    sketch.edge = 3.0
    sketch.block(0, 1.0, rng.uniform(0.09, 0.16), 0.6)
    sketch.block(complex(rng.uniform(-0.38, -0.22)), 0.2, rng.uniform(0.26, 0.42), 1.0)
    sketch.block(complex(rng.uniform(-0.1, 0.2)), rng.uniform(0.05, 0.4), 0.19, 0.8)
    return sketch.finish(1)


def block(rng: Generator, length: float) -> Part:
    aspect = rng.uniform(0.2, 0.75)
    sketch = Sketch(rng, min(length, 0.28), aspect)
    sketch.edge = rng.choice([0.02, sketch.edge, 4.0])
    if rng.random() < 0.6:
        sketch.block(0, 1.0, aspect, 1.0)
    else:
        ellipse = np.hypot(sketch.x, sketch.y / aspect) / sketch.length - 0.5
        sketch.add(ellipse * aspect, aspect / 2, 1.0)
    return sketch.finish(2)


def free_form(rng: Generator, length: float) -> Part:
    aspect = rng.uniform(0.3, 0.75)
    sketch = Sketch(rng, length, aspect + 0.15)
    count = int(rng.integers(3, 6))
    knots = np.linspace(-0.38, 0.38, count) + 1j * rng.uniform(-1, 1, count) * (aspect / 2 - 0.1)
    for start, end in itertools.pairwise(knots):
        sketch.bar(start, end, rng.uniform(0.04, 0.12), rng.uniform(0.6, 1.2))
        if rng.random() < 0.3:
            tip = complex(start.real * 0.8, rng.choice([-1, 1]) * (aspect / 2 - 0.04))
            sketch.bar(start, tip, rng.uniform(0.035, 0.07))
    sketch.boss(knots[0], rng.uniform(0.11, 0.16))
    sketch.boss(rng.choice(knots[1:-1]), rng.uniform(0.05, 0.13), rng.uniform(0.5, 1))
    return sketch.finish(1)


def blob(rng: Generator, length: float) -> Part:
    """An outline that nobody drew: a patch, or the winding edge of one, in a random field."""
    aspect = rng.uniform(0.3, 0.85)
    sketch = Sketch(rng, length, aspect)
    cell, shape = (sketch.x[1, 0] - sketch.x[0, 0]) / length, sketch.height.shape
    reach = np.hypot(sketch.x, sketch.y / aspect) / length
    inside = np.zeros(shape, bool)
    while np.count_nonzero(inside.any(1)) * cell < 0.7:
        field = smooth_noise(rng, shape, rng.uniform(0.15, 0.4) / cell)
        if rng.random() < 0.6:
            inside = ndimage.distance_transform_edt(abs(field) > 0.06) * cell < rng.uniform(
                0.02, 0.07
            )
        else:
            inside = field > rng.uniform(-0.4, 0.3)
        inside = ndimage.gaussian_filter(1.0 * (inside & (reach < 0.5)), 0.02 / cell) > 0.5
        patches = ndimage.label(inside)[0]
        inside &= patches == np.bincount(patches[inside], minlength=1).argmax()
    distance = -ndimage.gaussian_filter(ndimage.distance_transform_edt(inside), 0.7) * cell
    sketch.add(np.where(inside, distance, 1), -distance.min(), 1.0)
    sketch.height *= 0.7 + 0.3 * np.tanh(smooth_noise(rng, shape, 0.2 / cell) * rng.uniform(0, 4))
    if rng.random() < 0.3:
        sketch.recess(distance + rng.uniform(0.02, 0.05))
    return sketch.finish(1)


def ring(rng: Generator, length: float) -> Part:
    """Or a chain's link. The die face shows through its middle."""
    aspect = rng.choice([1.0, rng.uniform(0.4, 0.75)])
    sketch = Sketch(rng, min(length, 0.28), aspect)
    radius, end = aspect * rng.uniform(0.06, 0.16), (1 - aspect) / 2
    middle = aspect / 2 - radius
    sketch.add(abs(sketch.distance(-end, end, middle, middle)) - radius, radius, 0.8)
    return sketch.finish(ROUND if aspect == 1 else 2)


def fork(rng: Generator, length: float) -> Part:
    sketch = Sketch(rng, length, 0.7)
    spread, tine, crotch = (
        rng.uniform(0.13, 0.24),
        rng.uniform(0.04, 0.07),
        rng.uniform(-0.15, 0.05),
    )
    sketch.bar(-0.42, crotch, rng.uniform(0.055, 0.08))
    for side in (-1j * spread, 1j * spread):
        sketch.bar(crotch, crotch + 0.15 + side, tine)
        sketch.bar(crotch + 0.15 + side, 0.41 + side, tine)
        sketch.boss(0.41 + side, tine * rng.uniform(1, 1.3))
    return sketch.finish(1)


def lever(rng: Generator, length: float) -> Part:
    sketch = Sketch(rng, length, 0.65)
    drop = rng.uniform(0.03, 0.16)
    pivot = complex(rng.uniform(-0.22, -0.1), -drop)
    for tip in (complex(-0.41, drop), complex(0.41, drop * rng.uniform(-0.5, 1))):
        sketch.bar(pivot, tip, rng.uniform(0.06, 0.09), rng.uniform(0.55, 0.8))
        sketch.boss(tip, rng.uniform(0.06, 0.09), rng.uniform(0.6, 1))
    sketch.boss(pivot, rng.uniform(0.1, 0.15))
    return sketch.finish(1)


FAMILIES: dict[str, Callable[[Generator, float], Part]] = {
    family.__name__: family
    for family in (rod, crank, disc, flange, shaft, block, free_form, blob, ring, fork, lever)
}
TEST_FAMILIES = ("fork", "lever")  # never used to train or tune the shipped weights
TRAINING_FAMILIES = tuple(name for name in FAMILIES if name not in TEST_FAMILIES)


def part_from_mesh(mesh: Mesh) -> Part:
    """Lay the mesh on its flattest side and part it at the level of its widest section."""
    corners = mesh.vertices[mesh.faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas = np.linalg.norm(normals, axis=1)
    principal = np.linalg.eigh(np.cov(corners.mean(1).T, aweights=areas))[1]
    # CAD is mostly drawn square to its parting plane, so its own axes are preferred.
    own_box, principal_box = (np.ptp(mesh.vertices @ a, axis=0) for a in (np.eye(3), principal))
    axes = np.eye(3) if own_box.prod() < 1.2 * principal_box.prod() else principal
    axes = axes[:, np.argsort(-np.ptp(mesh.vertices @ axes, axis=0))]
    axes[:, 1] *= np.linalg.det(axes)
    vertices = mesh.moved(rigid(axes.T)).vertices
    vertices -= (vertices.min(0) + vertices.max(0)) / 2
    length, width, _ = np.ptp(vertices, axis=0)
    if not PART_LENGTHS[0] <= length <= PART_LENGTHS[1]:
        low, high = (limit * 1e3 for limit in PART_LENGTHS)
        raise CloudError(
            f"the mesh is {length * 1e3:.4g} mm long, and parts of {low:g} to {high:g} mm are "
            "simulated: check --unit, or give --length"
        )
    x, y = part_grid(length, width)
    cell = x[1, 0] - x[0, 0]
    pixels = (vertices[:, [1, 0, 2]] - [y[0, 0], x[0, 0], 0]) / [cell, cell, 1]
    top = z_buffer(pixels, mesh.faces, x.size, y.size)[0]
    bottom = -z_buffer(pixels * [1, 1, -1], mesh.faces, x.size, y.size)[0]
    inside = np.isfinite(top)
    levels = np.linspace(bottom.min(), top.max(), 41)[1:-1]
    sections = np.array([np.count_nonzero((bottom <= z) & (top >= z)) for z in levels])
    parting = np.median(levels[sections >= 0.98 * sections.max()])
    upper = np.where(inside, np.maximum(top - parting, 0), 0)
    return Part(x, y, upper, np.where(inside, np.maximum(parting - bottom, MIN_DEPTH), 0))
