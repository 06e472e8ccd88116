"""What comes into view after calibration and is no workpiece. Only training frames have it."""

import numpy as np
from numpy.random import Generator

from forge_perception.cloud.transforms import rigid, turn
from forge_perception.sim.dies import Die, clutter
from forge_perception.sim.meshes import Mesh, box, cylinder, join


def tool(rng: Generator, die: Die) -> Mesh:
    """A lance, a bar or a gripper that reaches over the die from outside."""
    width = 0.006 * 6 ** rng.random()
    arm = box(0.35, 0, 0.7, width, 0, width * rng.uniform(0.4, 1))
    if rng.random() < 0.5:
        arm = cylinder(0, 0, width / 2, 0, 0.7).moved(rigid(turn(y=np.pi / 2)))
    gap = rng.choice([0, width / 2 + rng.uniform(0.003, 0.03)])
    arms = [arm.moved(rigid(translation=[0, side, 0])) for side in sorted({-gap, gap})]
    if gap and rng.random() < 0.4:
        arms.append(box(rng.uniform(0.4, 0.5), 0, 0.6, 2 * gap + 2 * width, -0.005, 0.04))
    tip = np.append(rng.uniform(-0.5, 0.5, 2) * die.size, 0.02 * 8 ** rng.random())
    return join(arms).moved(rigid(turn(z=rng.uniform(0, 6.3)) @ turn(y=-rng.uniform(0, 0.7)), tip))


def flakes(rng: Generator, die: Die) -> Mesh:
    """Loose scale on the die's face."""
    places = rng.uniform(-0.5, 0.5, (40, 2)) * die.size
    places = places[abs(die.block_under(places)) < 0.0005][: rng.integers(1, 20)]
    sizes = rng.uniform([0.002, 0.002, 0.0003], [0.02, 0.012, 0.002], (len(places), 3))
    meshes = [
        box(0, 0, length, width, 0, top).moved(rigid(turn(z=rng.uniform(0, 3.2)), [*place, 0]))
        for place, (length, width, top) in zip(places, sizes, strict=True)
    ]
    return join(meshes) if meshes else tool(rng, die)


def put_down(rng: Generator, die: Die) -> Mesh:
    return clutter(rng, die.size, die.heights[0, 0] - 0.1, die.heights[0, 0])


def litter(rng: Generator, die: Die) -> tuple[Mesh, ...]:
    kinds = {tool: 0.15, flakes: 0.12, put_down: 0.08}
    return tuple(kind(rng, die) for kind, share in kinds.items() if rng.random() < share)
