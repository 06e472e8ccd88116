"""The press around the die set: its frame, and the ram with the upper die."""

from dataclasses import dataclass

from numpy.random import Generator

from forge_perception.arrays import Array
from forge_perception.sim.meshes import Mesh, box, join
from forge_perception.sim.press.die_set import DieSet

HEADROOM = 0.04  # m above the tallest workpiece that the camera sees at the back of the die


@dataclass(frozen=True)
class Machine:
    frame: Mesh
    die_size: Array  # (2,) of the upper die
    die_thickness: float
    ram_size: Array
    openings: tuple[float, float]  # m, the upper die's lowest and highest place above the face
    ceiling: float  # m at which things are cut off, so that nothing gets behind the camera

    def mesh(self, opening: float) -> Mesh:
        ram = opening + self.die_thickness
        return join(
            [
                self.frame,
                box(0, 0, self.die_size[0], self.die_size[1], opening, ram),
                box(0, 0, self.ram_size[0], self.ram_size[1], ram, max(self.ceiling, ram + 0.01)),
            ]
        )


def build_machine(rng: Generator, die: DieSet, camera: Array) -> Machine:
    """Open far enough for a camera at that place (3,) to see all of the die."""
    back, top = die.half_size[1], max(station.height for station in die.stations) + HEADROOM

    def sight_line(y: float) -> float:
        return float(top + (back - y) / (back - camera[1]) * (camera[2] - top))

    thickness, ram_half = rng.uniform(0.06, 0.15), die.half_size + rng.uniform(0.04, 0.12, 2)
    lowest = max(sight_line(-back), sight_line(-ram_half[1]) - thickness)
    openings = lowest, lowest + rng.uniform(0.04, 0.15)

    ceiling, floor = 0.8 * camera[2], die.bolster_top - rng.uniform(0.5, 0.8)
    width, depth = rng.uniform(0.2, 0.4), 2 * die.holder_half_size[1] * rng.uniform(0.6, 1)
    x = die.holder_half_size[0] + 0.3 * back + rng.uniform(0.06, 0.15) + width / 2
    meshes = [box(side * x, 0.2 * depth, width, depth, floor, ceiling) for side in (-1, 1)]
    meshes.append(box(0, 0.9, 3.2, 3.4, floor - 0.01, floor))
    if rng.random() < 0.5:  # a C-frame's back
        y = die.holder_half_size[1] + rng.uniform(0.2, 0.4)
        meshes.append(box(0, y, 2 * x, 0.1, floor, ceiling))
    return Machine(join(meshes), 2 * die.half_size, thickness, 2 * ram_half, openings, ceiling)
