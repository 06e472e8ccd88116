"""What is in the die space beside workpieces: scale, glare, lost objects and tools."""

import numpy as np
from numpy.random import Generator

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import rigid, turn
from forge_perception.sim.mech_eye import MechEye
from forge_perception.sim.meshes import Mesh, box, cylinder, join
from forge_perception.sim.press.die_set import DieSet
from forge_perception.sim.press.placement import Workpiece
from forge_perception.sim.press.recipes import size_of
from forge_perception.sim.press.stations import Station
from forge_perception.sim.workpieces import tongs

OBJECT_SIZE = 0.02  # m


def places_on(rng: Generator, die: DieSet, count: int) -> Array:
    """Up to that many random points (N, 3) of the die's face and impressions."""
    places = np.pad(rng.uniform(-1, 1, (count, 2)) * die.half_size, ((0, 0), (0, 1)))
    places[:, 2] = die.ground_under(places)
    return np.asarray(places[die.is_over_die(places) & (places[:, 2] > die.bolster_top + 0.01)])


def flakes(rng: Generator, die: DieSet, most: int) -> list[Mesh]:
    """Loose scale, wherever the die is level enough to keep it."""
    meshes = []
    for place in places_on(rng, die, int(rng.integers(most + 1))):
        length, width, top = rng.uniform([0.002, 0.002, 0.0003], [0.018, 0.012, 0.0015])
        flake = box(0, 0, length, width, 0, top).moved(rigid(turn(z=rng.uniform(0, np.pi)), place))
        if abs(die.ground_under(flake.vertices) - place[2]).max() < 0.001:
            meshes.append(flake)
    return meshes


def glare_spots(rng: Generator, die: DieSet, sensor: MechEye, most: int) -> Array:
    """The pixels lost. MechEye's own patches can hide all of a small part, which is a bad frame."""
    lost = np.zeros(sensor.shape, bool)
    rows, columns = (np.arange(size) for size in sensor.shape)
    largest = min(0.06 * size_of(die.stations[0].forging.part).mean(), 0.012)
    for column, row, _ in sensor.pixels(places_on(rng, die, int(rng.integers(most + 1)))):
        down, across = rng.uniform(0.4, 1, 2) * largest * len(columns) / sensor.view
        near = abs(rows - row) < down
        lost[near] |= np.hypot((rows[near, None] - row) / down, (columns - column) / across) < 1
    return lost.ravel()


def small_object(rng: Generator, place: Array) -> Mesh:
    """A cube or a slug that stands on that point."""
    mesh = box(0, 0, OBJECT_SIZE, OBJECT_SIZE, 0, OBJECT_SIZE)
    if rng.random() < 0.5:
        mesh = cylinder(0, 0, OBJECT_SIZE / 2, 0, OBJECT_SIZE)
    return mesh.moved(rigid(turn(z=rng.uniform(0, np.pi)), place))


def gripper(rng: Generator, grip: Array, heading: float) -> Mesh:
    """Two jaws at `grip`, their housing, and the robot's forearm behind it."""
    gap, thickness, reach, rise = rng.uniform([0.012, 0.008, 0.06, 0.1], [0.04, 0.016, 0.14, 0.4])
    jaws = [box(reach / 2, y, reach, thickness, -0.01, 0.01) for y in (-gap, gap)]
    housing = box(reach + 0.04, 0, 0.08, 2 * gap + 0.04, -0.02, 0.035)
    arm = cylinder(0, 0, rng.uniform(0.02, 0.035), reach + 0.08, 0.6).moved(
        rigid(turn(y=np.pi / 2))
    )
    return join([*jaws, housing, arm]).moved(rigid(turn(z=heading) @ turn(y=-rise), grip))


def tool(rng: Generator, die: DieSet, station: Station, piece: Workpiece | None) -> Mesh:
    """Tongs or a gripper from the front, at the workpiece's edge or over the empty station."""
    heading = -np.pi / 2 + rng.uniform(-1, 1) * (1.2 if len(die.stations) == 1 else 0.3)
    if piece:
        surface, outward = piece.surface, np.array([np.cos(heading), np.sin(heading), 0])
        grip = surface[(surface @ outward).argmax()] - rng.uniform(0, 0.02) * outward
        grip[2] = max(grip[2], piece.pose[2, 3]) + 0.012
    else:
        local = np.append(rng.uniform(-0.6, 0.6, 2) * station.half_size, rng.uniform(0.025, 0.08))
        grip = station.pose[:3, :3] @ local + station.pose[:3, 3]
    return (tongs if rng.random() < 0.5 else gripper)(rng, grip, heading)
