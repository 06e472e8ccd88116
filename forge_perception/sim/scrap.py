"""Small punched parts with their drawings: good ones, and ones with a single fault."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import rigid
from forge_perception.sim.meshes import Mesh, band, circle, join, prism
from forge_perception.sim.sheets import Feature, Sheet, feature_mesh, flat_face, outline

SIZE_TOLERANCE, ZONE = 0.0001, 0.0008  # m of diameter either way, and of true position
BLANK = np.array([0.07, 0.05])
FORM_FAULTS = ("size", "oval", "lobed", "tab", "notch")
FLOOR_FAULTS = ("blind", "stepped", "slug")
PATTERN_FAULTS = ("moved", "extra", "missing", "mirrored", "blank", "twin")
FAULTS = (*FORM_FAULTS, *FLOOR_FAULTS, *PATTERN_FAULTS)


@dataclass(frozen=True)
class Part:
    sheet: Sheet
    drawing: Array  # (K, 3) x, y and diameter of each hole; the first is the one with the fault
    excess: float  # m by which the fault is past its limit; infinite where it has no size


def round_hole(rng: Generator, centre: complex, radius: float) -> Feature:
    return Feature("hole", centre, outline(rng, "hole", radius, 0))


def scatter_holes(rng: Generator, count: int) -> list[Feature]:
    """With room for any of them to move by a few millimetres."""
    holes: list[Feature] = []
    while len(holes) < count:
        radius = 0.0023 * (2 if holes else 4.8) ** rng.random()
        centre = complex(*rng.uniform(-1, 1, 2) * (BLANK / 2 - radius - 0.007))
        if all(abs(centre - h.centre) > radius + abs(h.outline[0]) + 0.007 for h in holes):
            holes.append(round_hole(rng, centre, radius))
        elif rng.random() < 0.01:
            holes.clear()
    return holes


def out_of_form(rng: Generator, hole: Feature, fault: str) -> tuple[Feature, float]:
    """The hole with that fault, and how far its pin or a two-point size is out of tolerance."""
    radius = float(abs(hole.outline).mean())
    angles = (np.arange(720) + 0.5) * np.pi / 360 - np.pi
    turned = (angles - rng.uniform(0, 2 * np.pi)) % (2 * np.pi) - np.pi
    change = SIZE_TOLERANCE * (1 + 0.2 * 20 ** rng.random())
    if fault == "size":
        radii = np.full(720, radius + rng.choice([-1, 1]) * change / 2)
    elif fault in ("oval", "lobed"):
        radii = radius + change / 2 * np.cos(
            (2 if fault == "oval" else rng.choice([3, 5])) * turned
        )
    else:
        change = min(0.0002 * 10 ** rng.random(), 0.6 * radius)
        local = abs(turned) * radius < min(0.0004 * 5 ** rng.random(), 0.5 * radius)
        radii = radius + local * change * (1 if fault == "notch" else -1)
    return replace(hole, outline=radii * np.exp(1j * angles)), change - SIZE_TOLERANCE


def obstruction(rng: Generator, hole: Feature, fault: str, thickness: float) -> Mesh:
    radius, depth = float(abs(hole.outline).mean()), thickness * rng.uniform(0.3, 0.8)
    if fault == "stepped":
        ledge = min(0.0003 * 5 ** rng.random(), 0.6 * radius)
        rings = hole.ring(0, -depth), hole.ring(-ledge, -depth), hole.ring(-ledge, -thickness)
        return join([band(outer, inner) for outer, inner in pairwise(rings)])
    rim = hole.ring(0, 0)[:, :2]
    if fault == "slug":
        arc, depth = int(len(rim) * rng.uniform(0.25, 0.7)), thickness * rng.uniform(0, 0.8)
        rim = np.roll(rim, rng.integers(len(rim)), 0)[:arc]
    return prism(rim, -thickness, -depth)


def punched(rng: Generator, holes: list[Feature], thickness: float, rough: bool) -> Mesh:
    walls = (feature_mesh(rng, hole, thickness, rough, False) for hole in holes)
    return join([flat_face(BLANK, holes, None), *walls])


def random_part(rng: Generator, fault: str | None, rough: bool) -> Part:
    """A `twin` is a good copy beside one with another fault; its nominals are to be partial."""
    *drawn, spare = scatter_holes(rng, 5)
    drawing = np.array([[h.centre.real, h.centre.imag, 2 * abs(h.outline).mean()] for h in drawn])
    thickness, holes, excess, more = 0.001 * 5 ** rng.random(), list(drawn), np.inf, []
    if fault == "twin":
        beside = rigid(translation=[0, (BLANK[1] + 0.002) * rng.choice([-1, 1]), 0])
        more.append(punched(rng, drawn, thickness, rough).moved(beside))
        fault = str(rng.choice(["size", "missing", "moved"]))
    if fault in FORM_FAULTS:
        holes[0], excess = out_of_form(rng, drawn[0], fault)
    elif fault in FLOOR_FAULTS:
        more.append(obstruction(rng, drawn[0], fault, thickness))
    elif fault == "moved":
        shift = ZONE / 2 * 1.1 * 10 ** rng.random()
        holes[0] = replace(drawn[0], centre=drawn[0].centre + shift * np.exp(7j * rng.random()))
        excess = 2 * shift - ZONE
    elif fault:
        flipped = [replace(hole, centre=hole.centre.conjugate()) for hole in drawn]
        holes = {"extra": [*drawn, spare], "missing": drawn[1:], "mirrored": flipped}.get(fault, [])
    mesh = join([punched(rng, holes, thickness, rough), *more])
    return Part(Sheet(mesh, [hole.ring(0, 0) for hole in holes], []), drawing, excess)


def narrow_faces(rng: Generator, width: float) -> Sheet:
    """Nine holes whose faces are that wide: in tubes, or in a perforated sheet."""
    radius, thickness = 0.0022 * 3 ** rng.random(), 0.001 * 5 ** rng.random()
    around, tubes = circle(120), rng.random() < 0.5
    half = radius + (width + 0.002 if tubes else width / 2)
    outer = around * (radius + width) if tubes else around / abs(around).max(1)[:, None] * half
    meshes, rims = [], []
    for x, y in np.mgrid[-1:2, -1:2].reshape(2, -1).T * 2 * half:
        # The outermost holes of a sheet have a whole face beyond them.
        edge = outer + (not tubes) * width / 2 * np.sign([x, y]) * (
            outer * np.sign([x, y]) > 0.999 * half
        )
        levels = (
            (edge, -thickness * tubes),
            (edge, 0),
            (around * radius, 0),
            (around * radius, -thickness),
        )
        rings = [np.column_stack([flat + np.array([x, y]), np.full(120, z)]) for flat, z in levels]
        meshes += [band(first, second) for first, second in pairwise(rings)]
        rims.append(rings[2])
    return Sheet(join(meshes), rims, [])
