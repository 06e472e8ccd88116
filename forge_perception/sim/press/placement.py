"""A workpiece in its station's seat, or out of it."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, rigid, turn
from forge_perception.forging.preprocess.bounding_box import ROUND
from forge_perception.sim.meshes import Mesh
from forge_perception.sim.press.die_set import DieSet
from forge_perception.sim.press.recipes import Body
from forge_perception.sim.press.stations import Station

MAX_SHIFT, MAX_LIFT, MAX_ANGLE = 0.006, 0.008, float(np.radians(3))  # a seat's limits: m, m, rad
CLEARLY = 1.5  # times a limit, which each misplacement reaches
MISPLACEMENTS = ("shifted", "turned", "reversed", "tilted", "raised", "beside")


@dataclass(frozen=True)
class Displacement:
    """Of a workpiece's centre from its seat, along the station's axes. Metres and radians."""

    x: float = 0.0
    y: float = 0.0
    lift: float = 0.0
    roll: float = 0.0
    pitch: float = 0.0
    yaw: float = 0.0
    rests: bool = True  # if shifted or turned past a limit, it touches the die before it is lifted


@dataclass(frozen=True)
class Workpiece:
    stage: str
    body: Body
    pose: Array  # (4, 4) of the body in the press's frame
    excess: float  # how far it is from its seat, as a multiple of the limit that it is most past

    @property
    def state(self) -> str:
        return "misplaced" if self.excess > 1 else "seated"

    @property
    def mesh(self) -> Mesh:
        return self.body.mesh.moved(self.pose)

    @property
    def surface(self) -> Array:
        return apply(self.pose, self.body.surface)


def lowered(die: DieSet, body: Body, pose: Array) -> Array:
    """The pose at the height where the body touches what is under it."""
    return np.asarray(rigid(translation=[0, 0, -die.drop(apply(pose, body.surface))]) @ pose)


def billet_seat(die: DieSet, station: Station) -> Array:
    """Where a billet of the nominal length lies lowest."""
    body = station.billet.cut(station.billet.length)
    pitches = [0] if station.billet.standing else sorted(range(-10, 11), key=abs)
    poses = [lowered(die, body, station.pose @ rigid(turn(y=np.radians(p)))) for p in pitches]
    return min(poses, key=lambda pose: round(pose[2, 3], 4))


def place(
    die: DieSet, station: Station, seat: Array, stage: str, body: Body, move: Displacement
) -> Workpiece:
    rotation = turn(z=move.yaw) @ turn(move.roll, move.pitch)
    shift = station.pose[:3, :3] @ [move.x, move.y, 0]
    pose = rigid(seat[:3, :3] @ rotation, seat[:3, 3] + shift)
    excess = max(np.hypot(move.x, move.y) / MAX_SHIFT, body.symmetry.angle(rotation) / MAX_ANGLE)
    if excess > 1 and move.rests:
        pose = lowered(die, body, pose)
    elif stage == "billet" and station.billet.standing:  # a longer one has its centre higher
        pose[2, 3] += body.surface[:, 2].max() - station.billet.length / 2
    pose[2, 3] += move.lift
    return Workpiece(stage, body, pose, max(excess, abs(pose[2, 3] - seat[2, 3]) / MAX_LIFT))


def polar(rng: Generator, size: float) -> tuple[float, float]:
    heading = rng.uniform(0, 2 * np.pi)
    return size * np.cos(heading), size * np.sin(heading)


def play(rng: Generator) -> Displacement:
    """What a seat leaves free."""
    x, y = polar(rng, rng.uniform(0, 0.0015))
    return Displacement(x, y, yaw=np.radians(rng.uniform(-0.7, 0.7)))


def tilt(rng: Generator, body: Body, angle: float) -> Displacement:
    """A lying billet can only pitch: a roll leaves a round one as it was, and topples a square."""
    roll, pitch = (0, angle * rng.choice([-1, 1])) if body.symmetry.axis == 0 else polar(rng, angle)
    return Displacement(roll=roll, pitch=pitch)


def can_turn(body: Body) -> bool:
    return body.symmetry.order != ROUND or body.symmetry.axis != 2


def misplacement(rng: Generator, station: Station, body: Body, kind: str) -> Displacement:
    """One of MISPLACEMENTS. The body's symmetry may undo it."""
    seated, angle = play(rng), CLEARLY * MAX_ANGLE
    if kind == "shifted":
        return Displacement(*polar(rng, CLEARLY * MAX_SHIFT * 5 ** rng.random()), yaw=seated.yaw)
    if kind == "turned":
        yaw = rng.choice([-1, 1]) * angle * 20 ** rng.random()
        return Displacement(seated.x, seated.y, yaw=yaw)
    if kind == "reversed":
        return Displacement(seated.x, seated.y, yaw=seated.yaw + np.pi)
    if kind == "tilted":
        return tilt(rng, body, angle * 3.5 ** rng.random())
    if kind == "raised":  # on ejectors, which it hides
        lift = CLEARLY * MAX_LIFT * 3.5 ** rng.random()
        return Displacement(seated.x, seated.y, lift, yaw=seated.yaw)
    shift = max(station.half_size.min(), 0.03) * rng.uniform(1, 2.2)
    return Displacement(*polar(rng, shift), yaw=rng.normal(0, 0.5))


def stays_at(die: DieSet, station: Station, piece: Workpiece) -> bool:
    """Whether the die bears it, and it leaves no doubt about the other stations' states."""
    surface, centre = piece.surface, piece.pose[:3, 3]
    for other in die.stations:
        if other is not station:
            local = apply(np.linalg.inv(other.pose), surface)[:, :2]
            nearer = abs(centre[0] - other.pose[0, 3]) < abs(centre[0] - station.pose[0, 3])
            if nearer or (abs(local) < other.half_size + 0.005).all(1).any():
                return False
    step = abs(station.forging.step.height)
    fell_through = surface[:, 2].max() < -station.forging.part.lower.max() - step
    on_a_pillar = surface[:, 2].min() > 0.05 + step
    return bool(die.is_over_die(centre[None])[0] and not fell_through and not on_a_pillar)
