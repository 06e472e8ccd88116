"""How a station's forgings and billets are made. No two that a recipe gives are quite alike."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, rigid, turn
from forge_perception.forging.preprocess.bounding_box import ROUND
from forge_perception.sim.meshes import Mesh, circle, height_field, join, prism
from forge_perception.sim.noise import smooth_noise
from forge_perception.sim.parts import FAMILIES, MARGIN, Part
from forge_perception.sim.press.symmetry import Symmetry

MAX_DEPTH = 0.06  # m of an impression
BILLET_SPREAD = 0.02  # share of its length by which a sawn billet may be off


@dataclass(frozen=True)
class Body:
    """A workpiece in its own frame: the origin at its centre, x along it and z up."""

    mesh: Mesh
    surface: Array  # (N, 3) points all over it, a few mm apart
    symmetry: Symmetry

    def scaled(self, factor: float) -> "Body":
        mesh = Mesh(self.mesh.vertices * factor, self.mesh.faces)
        return Body(mesh, self.surface * factor, self.symmetry)


def size_of(part: Part) -> Array:
    """Length along x and width along y."""
    return np.asarray((np.ptp(np.nonzero(part.lower), axis=1) + 1) * part.cell)


def centred(part: Part) -> Part:
    """On a grid that has the part's centre in its middle, and room for flash all around."""
    cells = np.array(np.nonzero(part.lower))
    middle = (cells.min(1) + cells.max(1)) // 2
    if part.symmetry != 1:
        middle = np.array([abs(part.x).argmin(), abs(part.y).argmin()])
    offsets = cells - middle[:, None]
    reach = abs(offsets).max(1) + int(np.ceil(MARGIN / part.cell))
    upper, lower = np.zeros((2, *(2 * reach + 1)))
    there, here = tuple(offsets + reach[:, None]), tuple(cells)
    upper[there], lower[there] = part.upper[here], part.lower[here]
    x, y = (np.arange(-n, n + 1) * part.cell for n in reach)
    return Part(x[:, None], y[None], upper, lower, part.symmetry)


def sized_part(rng: Generator, family: str, length: float, max_width: float) -> Part:
    """A part of that length, or a shorter one where it would be too wide."""
    part = FAMILIES[family](rng, length)
    scale = (np.array([length, max_width]) / size_of(part)).min()
    lower = part.lower * min(scale, MAX_DEPTH / part.lower.max())
    # The families include parts with a flat top, whose outline the flash would hide.
    height = max(part.upper.max() / part.lower.max(), 0.35) * lower.max()
    upper = part.upper * max(height, 0.004) / part.upper.max()
    return centred(Part(part.x * scale, part.y * scale, upper, lower, part.symmetry))


@dataclass(frozen=True)
class Step:
    """A ramp in the parting line, along the part."""

    height: float = 0.0  # m, of either sign
    start: float = 0.0  # m from the part's centre
    length: float = 1.0

    def at(self, x: Array) -> Array:
        """The parting line's height over that at the part's centre."""
        climbed = np.clip((x - self.start) / self.length, 0, 1)
        return np.asarray(self.height * (climbed - np.clip(-self.start / self.length, 0, 1)))


@dataclass(frozen=True)
class ForgingRecipe:
    part: Part
    step: Step
    flash_width: Array  # m, at each cell of the part's grid
    flash_thickness: float
    flash_slope: float  # at which it curls up

    def make(self, rng: Generator) -> Body:
        part, shape = self.part, self.part.lower.shape
        wavelength = rng.uniform(0.1, 0.3) * size_of(part).mean()
        ripple = np.tanh(smooth_noise(rng, shape, wavelength / part.cell))
        width = self.flash_width * rng.uniform(0.8, 1.2) * (1 + 0.3 * ripple)
        solid = (part.distance < width) | (part.lower > 0)
        curl = self.flash_slope * np.maximum(part.distance, 0) * (1 + 0.5 * ripple)
        scale = smooth_noise(rng, shape, 0.008 / part.cell) > rng.uniform(1, 3)
        upper = part.upper + self.flash_thickness + curl + scale * rng.uniform(0.0002, 0.0008)
        parting = self.step.at(part.x)
        sides = [parting + solid * upper, parting - part.lower]
        mesh = join([height_field(part.x, part.y, z, solid) for z in sides])
        symmetry = Symmetry(1 if self.step.height else part.symmetry)
        return Body(mesh, mesh.vertices[np.tile(solid.ravel(), 2)], symmetry)


@dataclass(frozen=True)
class BilletRecipe:
    radius: float  # m, half the distance across
    length: float
    standing: bool
    square: bool = False

    def make(self, rng: Generator) -> Body:
        return self.cut(self.length * (1 + rng.uniform(-BILLET_SPREAD, BILLET_SPREAD)))

    def cut(self, length: float) -> Body:
        outline = circle(64)
        if self.square:  # with rounded corners
            outline = outline / np.linalg.norm(outline, 8, axis=1, keepdims=True)
        outline, half = outline * self.radius, length / 2
        levels = [(1.0, z) for z in np.linspace(-half, half, int(length / 0.003) + 2)]
        levels += [(share, z) for share in np.arange(0, 1, 0.125) for z in (-half, half)]
        surface = np.concatenate([np.insert(outline * share, 2, z, 1) for share, z in levels])
        pose = rigid(turn(y=0 if self.standing else np.pi / 2))
        symmetry = Symmetry(4 if self.square else ROUND, 2 if self.standing else 0, True)
        return Body(prism(outline, -half, half).moved(pose), apply(pose, surface), symmetry)


def forging_recipe(rng: Generator, part: Part, step: Step) -> ForgingRecipe:
    size = size_of(part).mean()
    width = np.full(part.lower.shape, np.clip(size * rng.uniform(0.04, 0.1), 0.005, 0.02))
    if part.symmetry == 1:  # metal runs out more freely at some places, the same ones each time
        width *= 1 + 0.25 * np.tanh(smooth_noise(rng, width.shape, 0.4 * size / part.cell))
    thickness = np.clip(size * rng.uniform(0.01, 0.025), 0.0015, 0.006)
    return ForgingRecipe(part, step, width, thickness, rng.uniform(0, 0.1))


def billet_recipe(rng: Generator, part: Part, upset: bool) -> BilletRecipe:
    """Stock for the part and its flash. It stands to be upset, and in a compact impression."""
    volume = 1.2 * (part.upper + part.lower).sum() * part.cell**2
    length, width = size_of(part)
    if upset or length < 1.3 * width:
        slenderness = rng.uniform(1.2, 2.2) if upset else rng.uniform(0.6, 1.5)
        radius = max(float(np.cbrt(volume / (2 * np.pi * slenderness))), 0.012)
        return BilletRecipe(radius, min(2 * radius * slenderness, 0.2), True)
    length *= rng.uniform(0.7, 0.95)
    radius = max(float(np.sqrt(volume / (np.pi * length))), 0.008)
    return BilletRecipe(radius, length, False, rng.random() < 0.25)
