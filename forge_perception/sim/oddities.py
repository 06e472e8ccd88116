"""Workpieces beyond the usual stages and placements: stock of any proportions, and mishaps."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, rigid, turn
from forge_perception.sim.dies import Die
from forge_perception.sim.meshes import Mesh, band, circle, join, prism
from forge_perception.sim.workpieces import Workpiece, place_workpiece

MAX_HEIGHT = 0.25  # m of a standing billet; the workspace ends at 0.3
SECTIONS = (32, 32, 32, 4, 4, 8)  # corners: round, square and octagonal


def seated(rng: Generator, die: Die, stage: str | None = None) -> Workpiece:
    return place_workpiece(rng, die, "seated", stage)


def corners(mesh: Mesh) -> Array:
    return np.asarray(mesh.vertices[np.unique(mesh.faces)])


def raised_by(mesh: Mesh, height: float) -> Mesh:
    return mesh.moved(rigid(translation=[0, 0, height]))


def at_rest(mesh: Mesh, die: Die, underside: Array) -> Mesh:
    return raised_by(mesh, (die.block_under(underside) - underside[:, 2]).max())


def stock(rng: Generator, die: Die, share: float, upright: bool) -> Mesh:
    """Sawn or upset bar in the middle of a seat, with that share of the part's volume."""
    centre, yaw, (length, width) = die.part.box
    volume = share * 2.2 * die.part.lower.sum() * die.part.cell**2
    slenderness = rng.uniform(1.4 - 0.8 * upright, 2.6) * max(length / width / 2, 1)
    sides = rng.choice(SECTIONS)
    outline = circle(2 * sides)[1::2]  # with a flat side down
    section = sides / 2 * np.sin(2 * np.pi / sides)
    radius = np.cbrt(volume / (2 * section * slenderness * outline[:, 0].max()))
    half = min(volume / (2 * section * radius**2), MAX_HEIGHT / 2 if upright else length / 2)
    mesh, ring = prism(radius * outline, -half, half), np.pad(radius * outline, ((0, 0), (0, 1)))
    if upright and rng.random() < 0.25:  # the first blows have barrelled it
        belly = ring * rng.uniform(1, 1.2)
        mesh = join([mesh] + [band(belly, end) for end in np.split(mesh.vertices, 2)])
    pose = die.seats[rng.integers(len(die.seats))] @ rigid(
        turn(z=yaw) @ turn(y=0 if upright else np.pi / 2), [*centre, 0]
    )
    solid = [k * ring + [0, 0, z] for k in (0.3, 0.7, 1) for z in np.linspace(-half, half, 20)]
    return at_rest(mesh.moved(pose), die, apply(pose, np.concatenate(solid)))


def standing(rng: Generator, die: Die) -> Mesh:
    """Right in a round impression, and upended in a long one."""
    return stock(rng, die, rng.uniform(0.7, 1.2), True)


def lying(rng: Generator, die: Die) -> Mesh:
    """Right in a long impression, and toppled in a round one."""
    return stock(rng, die, rng.uniform(0.7, 1.2), False)


def offcut(rng: Generator, die: Die) -> Mesh:
    return stock(rng, die, rng.uniform(0.03, 0.15), rng.random() < 0.5)


def raised(rng: Generator, die: Die) -> Mesh:
    """By 15 to 150 mm, on ejectors or in a gripper."""
    return raised_by(seated(rng, die).mesh, 0.015 * 10 ** rng.random())


def doubled(rng: Generator, die: Die) -> Mesh:
    """A billet on top of a seated workpiece."""
    first, second = seated(rng, die), seated(rng, die, "billet")
    billet = second.mesh.moved(first.pose @ np.linalg.inv(second.pose))
    gap = corners(billet)[:, 2].min() - corners(first.mesh)[:, 2].max()
    return join([first.mesh, raised_by(billet, -gap)])


def scaled(rng: Generator, die: Die) -> Mesh:
    """The part in another size, which its impression does not take."""
    piece = seated(rng, die, "trimmed")
    size = np.diag([*[rng.choice([0.7, 1.3])] * 3, 1])
    mesh = piece.mesh.moved(piece.pose @ size @ np.linalg.inv(piece.pose))
    return at_rest(mesh, die, corners(mesh))


ODDITIES: dict[str, Callable[[Generator, Die], Mesh]] = {
    each.__name__: each for each in (standing, lying, offcut, raised, doubled, scaled)
}


def any_oddity(rng: Generator, die: Die) -> Mesh:
    """For training: also shifted, turned and leaning, and stock of other sizes."""
    kinds = [*ODDITIES.values(), standing, raised]
    if rng.random() < 0.3:
        mesh = stock(rng, die, 0.3 * 12 ** rng.random(), rng.random() < 0.65)
    else:
        mesh = kinds[rng.integers(len(kinds))](rng, die)
    if rng.random() < 0.55:
        return mesh
    lean = turn(*rng.normal(0, 0.12, 2) * (rng.random() < 0.4))
    shift = rng.uniform(-0.4, 0.4, 2) * die.size * rng.random()
    mesh = mesh.moved(rigid(turn(z=rng.normal(0, 1)) @ lean, [*shift, 0]))
    return raised_by(mesh, max(-corners(mesh)[:, 2].min(), 0))
