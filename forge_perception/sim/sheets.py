"""Sheet-metal parts with round holes and with things that look like them."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.spatial import Delaunay

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import rigid, turn
from forge_perception.sim.meshes import Mesh, band, box, join

FEATURES = {
    "hole": 0.5,
    "slot": 0.07,
    "polygon": 0.09,
    "ellipse": 0.08,
    "notch": 0.05,
    "boss": 0.05,
    "dent": 0.05,
    "dropout": 0.11,
}
COLLAR = 0.0008  # m around a cut-out in which its edge is shaped


@dataclass(frozen=True)
class Sheet:
    mesh: Mesh
    rims: list[Array]  # per round hole, points (N, 3) around it on the upper face
    dropouts: list[Array]  # outlines (N, 3) of patches that return no light


@dataclass(frozen=True)
class Feature:
    kind: str
    centre: complex
    outline: Array  # complex, about the centre, at even angles from -pi

    def covers(self, places: Array, margin: float = 0.0) -> Array:
        offsets = places - self.centre
        covered = abs(offsets) < abs(self.outline).max() + margin
        near = offsets[covered]
        edge = np.interp(
            np.angle(near), np.angle(self.outline), abs(self.outline), period=2 * np.pi
        )
        covered[covered] = abs(near) < edge + margin
        return np.asarray(covered)

    def ring(self, offset: float, z: float | Array, scale: float = 1.0) -> Array:
        ring = self.centre + self.outline * (scale + offset / abs(self.outline))
        return np.column_stack([ring.real, ring.imag, np.broadcast_to(z, ring.shape)])


def waves(rng: Generator, angles: Array, orders: range, falloff: float) -> Array:
    """A random closed curve of unit spread."""
    order = np.array(orders)[:, None]
    curve = (
        np.cos(order * angles + rng.uniform(0, 7, order.shape))
        * rng.uniform(0.3, 1, order.shape)
        / order**falloff
    ).sum(0)
    return np.asarray(curve / curve.std())


def outline(rng: Generator, kind: str, radius: float, distortion: float) -> Array:
    count = int(np.clip(1400 * np.sqrt(radius), 72, 360))
    angles = (np.arange(count) + 0.5) * 2 * np.pi / count - np.pi
    turned = angles - rng.uniform(0, np.pi)
    cos, sin = abs(np.cos(turned)), abs(np.sin(turned))
    if kind == "slot":
        half = rng.uniform(0.2, 0.75) if rng.random() < 0.7 else rng.uniform(0.14, 0.3)
        end = half * cos + np.sqrt(np.maximum((1 - half) ** 2 - (half * sin) ** 2, 0))
        shape = np.where((1 - half) * cos < half * sin, (1 - half) / (sin + 1e-9), end)
    elif kind == "polygon":
        sides = rng.choice([3, 4, 4, 4, 5, 6, 6])
        apothem = np.cos(np.pi / sides)
        shape = apothem / np.cos(turned % (2 * np.pi / sides) - np.pi / sides)
        if sides == 4 and rng.random() < 0.6:
            power = rng.uniform(3.5, 8)
            shape = (cos**power + (sin * rng.uniform(1, 1.3)) ** power) ** (-1 / power) / 1.3
    elif kind == "ellipse":
        shape = 1 / np.hypot(cos, sin / rng.uniform(0.6, 0.88))
    elif kind == "dropout":
        shape = 0.85 * np.exp(
            rng.uniform(0.04, 0.14) * waves(rng, angles, range(2, 9), rng.uniform(0, 1.5))
        )
    else:
        # The polygon's corners lie just outside the circle, so that both have one area.
        shape = np.full(count, np.sqrt(2 * np.pi / count / np.sin(2 * np.pi / count)))
        oval = min(0.03, 0.0005 / radius) * np.cos(2 * turned)
        shape += distortion * (oval + 0.00005 / radius * waves(rng, angles, range(3, 12), 0.5))
    return np.asarray(radius * shape * np.exp(1j * angles))


def scatter_features(
    rng: Generator, size: Array, count: int, distortion: float, bend: float | None, smallest: float
) -> list[Feature]:
    features: list[Feature] = []
    largest = min(0.06, 0.42 * size.min())
    for radius in np.sort(smallest * (largest / smallest) ** rng.random(count))[::-1]:
        kind = str(rng.choice(list(FEATURES), p=list(FEATURES.values())))
        shape = outline(rng, kind, radius if kind == "hole" else 1.15 * radius, distortion)
        reach = abs(shape).max() + 0.003
        for _ in range(20):
            centre = complex(*rng.uniform(-1, 1, 2) * (size / 2 - reach))
            if kind == "notch":
                centre = complex(
                    centre.real, np.sign(centre.imag) * (size[1] / 2 - radius * rng.uniform(0, 0.4))
                )
            clear = all(abs(centre - f.centre) > reach + abs(f.outline).max() for f in features)
            if (
                clear
                and reach < size.min() / 2
                and (bend is None or abs(centre.real - bend) > reach + 0.008)
            ):
                features.append(Feature(kind, centre, shape))
                break
    return features


def feature_mesh(
    rng: Generator, feature: Feature, thickness: float, rough: bool, chamfered: bool
) -> Mesh:
    """From the feature's collar inward."""
    radius = abs(feature.outline).min()
    scales = np.linspace(1, 0, 9)
    if feature.kind == "boss":
        height = rng.uniform(0.001, 0.008)
        tops = height * (np.sqrt(1 - scales**2) if rng.random() < 0.4 else np.ones(9))
        rings = [feature.ring(0, 0)] + [
            feature.ring(0, z, s) for s, z in zip(scales, tops, strict=True)
        ]
    elif feature.kind == "dent":
        bowl = 1 - scales**2 if rng.random() < 0.5 else np.cos(scales * np.pi / 2) ** 2
        depths = -bowl * min(radius * rng.uniform(0.1, 0.6), 0.008)
        rings = [feature.ring(0, z, s) for s, z in zip(scales, depths, strict=True)]
    else:
        lip = np.zeros(len(feature.outline))
        width = rng.uniform(0.3, 0.9) * COLLAR
        power = 2
        if chamfered and rng.random() < 0.5:
            width, power = rng.uniform(0.0001, min(0.00045, thickness / 2)), 1
            lip -= width
        elif rough and rng.random() < 0.4:
            lip -= rng.uniform(0.00003, min(0.0002, thickness / 4))  # rolled by the punch
        elif rough and rng.random() < 0.6:
            burr = waves(rng, np.angle(feature.outline), range(1, 9), 0.5)
            lip, width = rng.uniform(0.00003, 0.00015) * np.maximum(1 + burr, 0), width / 2
        rings = [feature.ring(width * s, lip * (1 - s) ** power) for s in (1, 0.5, 0.2, 0)]
        rings.append(feature.ring(0, -thickness))
    rings.insert(0, feature.ring(COLLAR, 0))
    return join([band(outer, inner) for outer, inner in itertools.pairwise(rings)])


def flat_face(size: Array, features: list[Feature], bend: float | None) -> Mesh:
    x, y = (np.linspace(-side / 2, side / 2, int(side / 0.005) + 2) for side in size)
    if bend is not None:
        x = np.concatenate([x, bend + np.linspace(-0.005, 0.005, 11)])
    places = (x[:, None] + 1j * y).ravel()
    border = (abs(places.real) >= size[0] / 2) | (abs(places.imag) >= size[1] / 2)
    keep = np.ones(len(places), bool)
    for feature in features:
        keep &= ~feature.covers(places, 0.0025) | (border & ~feature.covers(places, COLLAR))
    grid = np.column_stack([places.real, places.imag, 0 * places.real])[keep]
    vertices = np.concatenate([grid, *(feature.ring(COLLAR, 0) for feature in features)])
    faces = Delaunay(vertices[:, :2]).simplices
    owner = np.repeat(
        np.arange(-1, len(features)), [len(grid), *(len(f.outline) for f in features)]
    )[faces]
    middles = vertices[faces].mean(1) @ np.array([1, 1j, 0])
    spanning = np.zeros(len(faces), bool)
    for number, feature in enumerate(features):
        spanning |= (owner == number).all(1) & feature.covers(middles, COLLAR)
    return Mesh(vertices, faces[~spanning])


def bender(
    rng: Generator, length: float, form: str, bend: float | None
) -> Callable[[Array], Array]:
    """Maps the flat blank onto the formed part, without stretching its upper face."""
    along = np.linspace(-length, length, 8001)
    slope = 0 * along
    if form == "curved":
        slope = along * rng.choice([-1, 1]) / rng.uniform(max(0.35, 1.2 * length), 1.5)
    elif bend is not None:
        slope = np.radians(rng.uniform(-45, 45)) * np.clip((along - bend) / 0.01 + 0.5, 0, 1)
    tangent = np.exp(1j * slope)
    curve = np.cumsum(tangent) * (along[1] - along[0])
    curve -= curve[4000]

    def formed(points: Array) -> Array:
        x, y, z = points.T
        section = np.interp(x, along, curve) + 1j * z * np.interp(x, along, tangent)
        return np.column_stack([section.real, y, section.imag])

    return formed


def random_sheet(
    rng: Generator,
    size: tuple[float, float] = (0.45, 0.2),
    count: int = 24,
    rough: bool = True,
    distortion: float = 0.0,
    smallest: float = 0.0021,
    form: str | None = None,
) -> Sheet:
    """`rough` adds burrs and rolled edges; `distortion` (0 to 1) adds ovals and chamfers."""
    blank = np.array(size)
    form = form or str(rng.choice(["flat", "curved", "bent"], p=[0.5, 0.25, 0.25]))
    bend = rng.uniform(0.1, 0.3) * size[0] if form == "bent" else None
    thickness = 0.0007 * 12 ** (rng.random() ** 1.5)
    features = scatter_features(rng, blank, count, distortion, bend, smallest)
    solid = [feature for feature in features if feature.kind != "dropout"]
    flat = join(
        [
            flat_face(blank, solid, bend),
            *(feature_mesh(rng, f, thickness, rough, distortion > 0.5) for f in solid),
        ]
    )
    faces = flat.faces[abs(flat.vertices[flat.faces, 1].mean(1)) < size[1] / 2]
    formed = bender(rng, size[0], form, bend)
    outlines = {
        kind: [formed(f.ring(0, 0)) for f in features if f.kind == kind]
        for kind in ("hole", "dropout")
    }
    return Sheet(Mesh(formed(flat.vertices), faces), outlines["hole"], outlines["dropout"])


def support(rng: Generator, mesh: Mesh) -> Mesh:
    """A table under a part, touching it or well below, or the bars of a fixture."""
    low, high = mesh.vertices.min(0), mesh.vertices.max(0)
    middle, size = (low + high) / 2, high - low + 0.02
    top = low[2] - rng.choice([0.00001, rng.uniform(0.001, 0.01), rng.uniform(0.01, 0.05)])
    top = min(top, high[2] - 0.0007)
    if rng.random() < 0.7:
        return box(middle[0], middle[1], size[0], size[1], top - 0.01, top)
    bar = box(0, 0, rng.uniform(0.004, 0.02), size[1], top - 0.01, top)
    places = middle[0] + rng.uniform(-0.5, 0.5, 4) * size[0]
    return join([bar.moved(rigid(turn(z=rng.normal(0, 0.1)), [x, middle[1], 0])) for x in places])
