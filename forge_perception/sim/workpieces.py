"""A workpiece at some stage between billet and forging, put on a die in some way."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, rigid, turn
from forge_perception.forging.preprocess.bounding_box import ROUND, wrap
from forge_perception.sim.dies import Die
from forge_perception.sim.meshes import Mesh, box, cylinder, height_field, join
from forge_perception.sim.noise import smooth_noise
from forge_perception.sim.parts import Part, rounded

STAGES = {"billet": 0.25, "preform": 0.2, "finished": 0.4, "trimmed": 0.15}  # and how often
PLACEMENTS = {
    "seated": 0.3,
    "offset": 0.17,
    "rotated": 0.1,
    "reversed": 0.06,
    "tilted": 0.12,
    "beside": 0.1,
    "absent": 0.15,
}
LOWEST, ASIDE = -0.27, {"beside": 0.05, "fallen": -0.01}  # m, how low and how high each may lie
TRIES = 30  # to find a place beside the seat where a workpiece can lie


@dataclass(frozen=True)
class Workpiece:
    mesh: Mesh  # in the die's frame
    stage: str
    pose: Array  # (4, 4): the centre and long axis of the part's outline, on the parting plane
    offset: float  # m from the nearest seat, in the die's plane
    yaw: float  # rad from the nearest orientation that the part's symmetry allows
    tilt: float  # rad


def draw(rng: Generator, shares: dict[str, float]) -> str:
    return str(rng.choice(list(shares), p=list(shares.values())))


def billet(rng: Generator, part: Part) -> tuple[Array, Array, int]:
    """Half-thickness, distance to the outline and symmetry of the stock that fills the part."""
    centre, yaw, (length, width) = part.box
    local = (part.x - centre[0] + 1j * (part.y - centre[1])) * np.exp(-1j * yaw)
    volume = 2.2 * part.lower.sum() * part.cell**2
    if length < 1.3 * width:
        radius = width / 2 * rng.uniform(0.45, 0.85)
        distance = abs(local) - radius
        half = min(volume / (2 * np.pi * radius**2), 0.05)
        return half * rounded(distance, rng.uniform(0.002, 0.35 * radius + 0.002)), distance, ROUND
    length *= rng.uniform(0.7, 1.0)
    radius = np.clip(np.sqrt(volume / (np.pi * length)) * rng.uniform(0.7, 1.1), 0.008, 0.045)
    across, along = abs(local.imag) - radius, abs(local.real) - length / 2
    corner = radius if rng.random() < 0.6 else radius * rng.uniform(0.1, 0.3)
    half = np.where(across < 0, radius - corner + corner * rounded(across, corner), 0)
    return half * rounded(along, 0.002), np.maximum(across, along), 2


def shape(rng: Generator, part: Part, stage: str) -> tuple[Array, Array, float, int]:
    """Heights above and below the parting plane, how far forging has come, and the symmetry."""
    upper, lower, distance, symmetry = part.upper, part.lower, part.distance, part.symmetry
    progress = {"billet": 0.0, "preform": rng.uniform(0.55, 0.9)}.get(stage, 1.0)
    if progress < 1:
        half, stock_distance, stock_symmetry = billet(rng, part)
        if stage == "billet":
            return half, half, progress, stock_symmetry
        distance = stock_distance + progress * (distance - stock_distance)
        body = rounded(distance, 0.005)
        upper, lower = (body * (half + progress * (h - half) + 0.002) for h in (upper, lower))
        if rng.random() < 0.2:  # an underfilled one, which lies down in the impression
            body = rounded(distance + rng.uniform(0.001, 0.004), 0.004)
            upper, lower = body * upper * rng.uniform(0.1, 1), body * lower
        if np.count_nonzero(body) < 0.15 * np.count_nonzero(part.lower):
            return shape(rng, part, "trimmed")  # a ring and its billet have no shape in between
    if stage == "finished" or (stage == "preform" and rng.random() < 0.4):
        ripple = smooth_noise(rng, upper.shape, rng.uniform(0.015, 0.05) / part.cell)
        width = 0.004 * 6.5 ** rng.random() * progress * np.clip(1 + 0.2 * ripple, 0.2, 1.6)
        curl = rng.uniform(0, 0.12) * np.maximum(distance, 0) * (1 + 0.5 * np.tanh(ripple))
        upper = np.where(distance < width, upper + rng.uniform(0.0015, 0.005) + curl, 0)
    return upper, lower, progress, symmetry


def displacement(rng: Generator, die: Die, placement: str) -> tuple[Array, float, float]:
    """Shift (2,), yaw and tilt. Each misplacement is past 10 mm or 5 degrees in its own way."""
    heading = rng.uniform(0, 2 * np.pi)
    shift, yaw, tilt = rng.uniform(0, 0.0015), np.radians(rng.uniform(0, 0.7)), 0.0
    if placement == "offset":
        shift, tilt = 0.0105 * 8 ** rng.random(), np.radians(rng.uniform(0, 4))
    elif placement == "rotated":
        yaw = np.radians(5.2 * 17 ** rng.random())
    elif placement == "reversed":
        yaw += np.pi
    elif placement == "tilted":
        tilt = np.radians(5.2 * 5 ** rng.random())
    elif placement == "beside":
        shift = min(rng.uniform(0.5, 1.0) * die.size.min() + 0.02, 0.28)
        yaw = rng.uniform(0, np.pi)
    elif placement == "fallen":
        shift, yaw = rng.uniform(min(die.size.min() / 2, 0.3), 0.4), rng.uniform(0, np.pi)
    return shift * np.array([np.cos(heading), np.sin(heading)]), yaw * rng.choice([-1, 1]), tilt


def can_rest(ground: Array, highest: float) -> bool:
    """Whether a body would stay over those heights, and inside the workspace."""
    return bool(LOWEST < ground.max() < highest and np.mean(ground > ground.max() - 0.008) > 0.35)


def has_floor(die: Die) -> bool:
    """Whether a fallen workpiece could lie around the die, inside the workspace."""
    ground = die.ground_under(np.mgrid[-0.35:0.35:30j, -0.35:0.35:30j].reshape(2, -1).T)
    return bool(np.mean((ground > LOWEST) & (ground < ASIDE["fallen"])) > 0.25)


def place_workpiece(rng: Generator, die: Die, placement: str, stage: str | None) -> Workpiece:
    part, stage = die.part, stage or draw(rng, STAGES)
    upper, lower, progress, symmetry = shape(rng, part, stage)
    solid = upper + lower > 0
    scale = smooth_noise(rng, upper.shape, 0.008 / part.cell) > rng.uniform(0.5, 3)
    upper = upper + solid * scale * rng.uniform(0.0002, 0.001)
    centre, heading, size = part.box
    own = rigid(turn(z=heading), [*centre, 0])
    along = (part.x - centre[0]) * np.cos(heading) + (part.y - centre[1]) * np.sin(heading)
    bend = rng.choice([0, rng.uniform(0, 0.02)]) * along**2 / (size[0] / 2)
    body = join([height_field(part.x, part.y, bend + z, solid) for z in (upper, -lower)])

    underside = apply(np.linalg.inv(own), body.vertices[solid.size :][solid.ravel()])
    seats = [seat @ own for seat in die.seats]
    for attempt in range(TRIES + 1):
        placement = "offset" if attempt == TRIES else placement  # there is no room beside this die
        shift, yaw, tilt = displacement(rng, die, placement)
        # A lying billet can only pitch: a roll leaves a round one as it was, and topples a square.
        axis = np.pi / 2 if stage == "billet" else rng.uniform(0, np.pi)
        lean = turn(*(rng.choice([-1, 1]) * tilt * np.array([np.cos(axis), np.sin(axis)])))
        pose = seats[rng.integers(len(seats))] @ rigid(turn(z=yaw) @ lean, [*shift, 0])
        placed = apply(pose, underside)
        ground = (die.ground_under if placement in ASIDE else die.block_under)(placed)
        if placement not in ASIDE or can_rest(ground, ASIDE[placement]):
            break
    yaw = abs(wrap(yaw, symmetry))
    offset = min(float(np.linalg.norm((pose - seat)[:2, 3])) for seat in seats)
    lift = float((ground - placed[:, 2]).max())
    if offset < 0.003 and yaw < np.radians(1.5) and not tilt:
        lift *= 1 - progress  # the blows have driven it this far into the impression
    elif rng.random() < 0.2:
        lift = min(lift, max(lift * rng.random(), lift - lower.max()))  # a flatter underside
    pose[2, 3] += lift
    return Workpiece(body.moved(pose @ np.linalg.inv(own)), stage, pose, offset, yaw, tilt)


def tongs(rng: Generator, grip: Array, heading: float) -> Mesh:
    """Two arms that reach `grip` from outside and above."""
    thickness, gap, rise = rng.uniform([0.007, 0.008, 0.03], [0.018, 0.025, 0.5])
    arm = box(0.3, 0, 0.6, thickness, -thickness / 2, thickness / 2)
    if thickness > 0.015:  # the stoutest are of round bar
        arm = cylinder(0, 0, thickness / 2, 0, 0.6).moved(rigid(turn(y=np.pi / 2)))
    arms = [
        arm.moved(rigid(turn(z=side * rng.uniform(-0.08, 0.06)), [0, side * gap, 0]))
        for side in (-1, 1)
    ]
    return join(arms).moved(rigid(turn(z=heading) @ turn(y=-rise), grip))
