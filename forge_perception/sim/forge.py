"""A forge's station (die and camera) and the labelled frames it gives."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, rigid, turn
from forge_perception.forging.network.architecture import Label
from forge_perception.sim.dies import Die, sink_die
from forge_perception.sim.mech_eye import FULL_FRAME, MechEye
from forge_perception.sim.meshes import Mesh, join
from forge_perception.sim.noise import smooth_noise
from forge_perception.sim.parts import FAMILIES, TRAINING_FAMILIES, Part
from forge_perception.sim.workpieces import PLACEMENTS, Workpiece, draw, place_workpiece, tongs

LENGTHS = (0.09, 0.36)  # m of a built-in part


@dataclass(frozen=True)
class Conditions:
    """Ranges that a station's camera and clutter are drawn from."""

    tilt_deg: tuple[float, float] = (0.0, 30.0)
    noise: tuple[float, float] = (0.00005, 0.0007)  # m
    glare: tuple[float, float] = (-0.1, 0.15)  # below zero is none
    flying: tuple[float, float] = (-0.3, 0.8)
    baseline: tuple[float, float] = (-0.1, 0.3)  # m
    tongs: float = 0.3  # share of frames
    fallen: float = 0.0  # further workpieces off the die in a training frame, on average
    die_margin: tuple[float, float] = (0.03, 0.24)  # m that a block is larger than it must be


CONDITIONS = {
    "mixed": Conditions(),
    "steady": Conditions(glare=(0, 0), tongs=0.0),  # a robot's cell, between its moves
    "lab": Conditions((0, 5), (0.00005, 0.0002), (0, 0), (0, 0), (0, 0), 0.0),
    "shop": Conditions((20, 35), (0.0006, 0.001), (0.1, 0.25), (0.6, 1), (0.25, 0.38), 0.7),
}


@dataclass(frozen=True)
class Frame:
    cloud: Array  # (rows, columns, 3) float32 in the camera's frame, NaN where invalid
    sensor_pose: Array  # (4, 4) of the camera in the work frame
    labels: Array  # (rows * columns,)
    workpiece: Workpiece | None
    die_pose: Array  # (4, 4) of the die in the work frame

    @property
    def points(self) -> Array:
        """(rows * columns, 3) in the work frame."""
        return apply(self.sensor_pose, self.cloud.reshape(-1, 3)).astype(np.float32)

    @property
    def state(self) -> str:
        piece = self.workpiece
        if piece is None:
            return "empty"
        out = piece.offset > 0.005 or max(piece.yaw, piece.tilt) > np.radians(3)
        return "misplaced" if out else "seated"

    def erased(self, rng: Generator) -> "Frame":
        """Without half to all of its workpiece, lost in patches or at random."""
        own = np.flatnonzero(self.labels == Label.FORGING)
        shape = self.cloud.shape[:2]
        field = smooth_noise(rng, shape, rng.choice([1, shape[1] / 12])).ravel()
        lost = own[np.argsort(field[own])][: round(len(own) * min(rng.uniform(0.5, 1.2), 1))]
        cloud, labels = self.cloud.copy(), self.labels.copy()
        cloud.reshape(-1, 3)[lost], labels[lost] = np.nan, Label.INVALID
        return replace(self, cloud=cloud, labels=labels)


@dataclass(frozen=True)
class Station:
    die: Die
    camera: MechEye  # posed in the die's frame
    die_pose: Array  # (4, 4) in the work frame, which a user sets only roughly
    tongs: float

    def with_points(self, points: int) -> "Station":
        """The same station at another resolution. A full frame has the real camera's wide view."""
        view = self.camera.distance if points >= FULL_FRAME else self.camera.view
        return replace(self, camera=replace(self.camera, points=points, view=view))

    def empty_frame(self, rng: Generator, points: int) -> Frame:
        """As a user takes it to calibrate: with no workpiece, tongs or glare."""
        camera = replace(self.camera, glare=0, points=points)
        return replace(self, camera=camera, tongs=0).frame(rng, "absent")

    def frame(
        self,
        rng: Generator,
        placement: str | None = None,
        stage: str | None = None,
        spares: tuple[Mesh, ...] = (),
        litter: tuple[Mesh, ...] = (),
    ) -> Frame:
        """`spares` are further workpieces. Only the labels tell of those."""
        die, placement = self.die, placement or draw(rng, PLACEMENTS)
        piece = None if placement == "absent" else place_workpiece(rng, die, placement, stage)
        pieces = [piece.mesh, *spares] if piece else list(spares)
        meshes = [die.mesh, *pieces, die.surroundings, *litter]
        if rng.random() < self.tongs:
            end = rng.choice([-1, 1])
            holder = piece.pose if piece else rigid(turn(z=rng.uniform(0, 6.3)), [0, 0, 0.03])
            reach = end * (die.part.box[2][0] / 2 + rng.uniform(-0.02, 0.04))
            grip = apply(holder, np.array([reach, 0, rng.uniform(0.008, 0.04)]))
            heading = np.arctan2(end * holder[1, 0], end * holder[0, 0]) + rng.normal(0, 0.3)
            meshes.append(tongs(rng, grip, heading))
        cloud, surface, face = self.camera.capture(rng, join(meshes))

        labels = np.full(len(face), Label.BACKGROUND, np.uint8)
        on_die = np.flatnonzero((face >= 0) & (face < len(die.mesh.faces)))
        labels[on_die[die.is_cavity(surface[on_die])]] = Label.CAVITY
        own = face - len(die.mesh.faces)
        labels[(own >= 0) & (own < sum(len(each.faces) for each in pieces))] = Label.FORGING
        labels[np.isnan(cloud[..., 2]).ravel()] = Label.INVALID
        return Frame(cloud, self.die_pose @ self.camera.pose, labels, piece, self.die_pose)


def random_part(
    rng: Generator,
    families: tuple[str, ...] = TRAINING_FAMILIES,
    lengths: tuple[float, float] = LENGTHS,
) -> Part:
    return FAMILIES[rng.choice(families)](rng, rng.uniform(*lengths))


def random_station(
    rng: Generator,
    part: Part,
    points: int = 10_000,
    conditions: Conditions = CONDITIONS["mixed"],
    impressions: int | None = None,
) -> Station:
    die = sink_die(rng, part, conditions.die_margin, impressions)
    tilt, azimuth, roll = np.radians(rng.uniform(*conditions.tilt_deg)), *rng.uniform(0, 6.3, 2)
    distance = rng.uniform(1.2, 3.0)
    aim = turn(tilt * np.cos(azimuth), tilt * np.sin(azimuth)) @ turn(z=roll) @ turn(x=np.pi)
    pose = rigid(aim, np.append(rng.normal(0, 0.012, 2), 0) - distance * aim[:, 2])
    view = max(min(die.size.max() * rng.uniform(1.2, 2.8), 1.1), part.box[2][0] * 1.7)
    noise, glare, flying, baseline = (
        max(0.0, rng.uniform(*span))
        for span in (conditions.noise, conditions.glare, conditions.flying, conditions.baseline)
    )
    camera = MechEye(pose, distance, view, points, noise, glare, flying, baseline)
    lean = turn(*rng.uniform(-1, 1, 2) * np.radians(1.6))
    origin = rng.uniform(-1, 1, 3) * [0.05, 0.05, 0.015]
    die_pose = rigid(lean @ turn(z=rng.uniform(0, 2 * np.pi)), origin)
    return Station(die, camera, die_pose, conditions.tongs).with_points(points)
