"""Scenes in which a press must not be called seated or empty.

Each function spoils a good scene, at the named station where the fault has one. It gives None if
this try came to nothing.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from forge_perception.cloud.transforms import apply, rigid, turn, unit
from forge_perception.sim.parts import TRAINING_FAMILIES
from forge_perception.sim.press import clutter, placement
from forge_perception.sim.press.placement import CLEARLY, Displacement, Workpiece, lowered
from forge_perception.sim.press.press import Press
from forge_perception.sim.press.recipes import Body, Step, forging_recipe, size_of, sized_part
from forge_perception.sim.press.scene import Scene

VISIBLE = 0.004  # m by which a fifth of a flipped forging's top must differ from a seated one's


def holding(scene: Scene, name: str, piece: Workpiece) -> Scene:
    return replace(scene, pieces=scene.pieces | {name: piece})


def dropped_in(press: Press, scene: Scene, name: str, piece: Workpiece) -> Scene | None:
    """With a workpiece that the seat was not made for, let down onto the die."""
    piece = replace(piece, pose=lowered(press.die, piece.body, piece.pose), excess=np.inf)
    stays = placement.stays_at(press.die, press.stations[name], piece)
    return holding(scene, name, piece) if stays else None


def just_past(rng: Generator, press: Press, scene: Scene, name: str) -> Scene | None:
    seated, angle = press.workpiece(rng, name), CLEARLY * placement.MAX_ANGLE
    # Climbing out of the impression would pass the limit on lift too, so half of the forgings
    # keep their height, as in an impression that is worn wide.
    rests = seated.stage == "billet" or rng.random() < 0.5
    moves = [
        Displacement(*placement.polar(rng, CLEARLY * placement.MAX_SHIFT), rests=rests),
        Displacement(lift=CLEARLY * placement.MAX_LIFT),
        placement.tilt(rng, seated.body, angle),
    ]
    if placement.can_turn(seated.body):
        moves.append(Displacement(yaw=angle * rng.choice([-1, 1]), rests=rests))
    piece = press.put(name, seated.stage, seated.body, moves[rng.integers(len(moves))])
    # A short billet that stands has its centre lower, so a lift may leave it less far out.
    return holding(scene, name, piece) if piece.excess > CLEARLY - 1e-6 else None


def doubled(rng: Generator, press: Press, scene: Scene, name: str) -> Scene | None:
    below, above = press.workpiece(rng, name), press.workpiece(rng, name)
    top, bottom = below.surface[:, 2].max(), above.surface[:, 2].min()
    if below.stage == above.stage == "forging":  # thickest on thickest, whatever the step
        recipe = press.stations[name].forging
        top, bottom = (recipe.part.upper + recipe.part.lower).max() + recipe.flash_thickness, 0
    extra = above.mesh.moved(rigid(translation=[0, 0, top - bottom]))
    scene = holding(scene, name, replace(below, excess=np.inf))
    return replace(scene, extra=extra, extra_is_workpiece=True)


def upside_down(rng: Generator, press: Press, scene: Scene, name: str) -> Scene | None:
    station = press.stations[name]
    if "forging" not in station.stages:
        return None
    part, parting = station.forging.part, station.forging.step.at(station.forging.part.x)
    flipped = part.lower[:, ::-1]
    change = (flipped - part.upper - 2 * parting)[(part.lower > 0) | (flipped > 0)]
    if np.quantile(abs(change - np.median(change)), 0.8) < VISIBLE:
        return None
    piece = press.workpiece(rng, name, "forging", Displacement(roll=np.pi))
    return dropped_in(press, scene, name, piece)


def wrong_size(rng: Generator, press: Press, scene: Scene, name: str) -> Scene | None:
    piece = press.workpiece(rng, name)
    body = piece.body.scaled(rng.choice([0.9, 1.1]))
    return dropped_in(press, scene, name, replace(piece, body=body))


def over_station(rng: Generator, press: Press, name: str, stage: str, body: Body) -> Workpiece:
    play = placement.play(rng)
    pose = press.stations[name].pose @ rigid(turn(z=play.yaw), [play.x, play.y, 0])
    return Workpiece(stage, body, pose, np.inf)


def offcut(rng: Generator, press: Press, scene: Scene, name: str) -> Scene | None:
    billet = press.stations[name].billet
    body = billet.cut(max(billet.length * rng.uniform(0.2, 0.6), 0.008))
    return dropped_in(press, scene, name, over_station(rng, press, name, "billet", body))


def wrong_part(rng: Generator, press: Press, scene: Scene, name: str) -> Scene | None:
    length, width = size_of(press.stations[name].forging.part)
    family = str(rng.choice([each for each in TRAINING_FAMILIES if each != press.family]))
    part = sized_part(rng, family, length * rng.uniform(0.75, 1.1), 1.3 * width)
    body = forging_recipe(rng, part, Step()).make(rng)
    return dropped_in(press, scene, name, over_station(rng, press, name, "forging", body))


def object_on_die(rng: Generator, press: Press, scene: Scene, name: str) -> Scene | None:
    for place in clutter.places_on(rng, press.die, 10):
        mesh = clutter.small_object(rng, place)
        nearest = [np.hypot(*(p.surface - place)[:, :2].T).min() for p in scene.pieces.values()]
        level = abs(press.die.ground_under(mesh.vertices) - place[2]).max() < 0.003
        if level and min(nearest, default=1) > 0.75 * clutter.OBJECT_SIZE:
            return replace(scene, extra=mesh)
    return None


def object_on_part(rng: Generator, press: Press, scene: Scene, name: str) -> Scene | None:
    piece = press.workpiece(rng, name)
    surface = piece.surface
    place = surface[rng.integers(len(surface))].copy()
    place[2] = surface[np.hypot(*(surface - place)[:, :2].T) < clutter.OBJECT_SIZE / 2, 2].max()
    return replace(holding(scene, name, piece), extra=clutter.small_object(rng, place))


def fallen(rng: Generator, press: Press, scene: Scene, name: str) -> Scene | None:
    """Onto the holder or the bolster."""
    die, body = press.die, press.workpiece(rng, name).body
    toppled = turn(y=np.pi / 2 * (body.symmetry.ends_alike and body.symmetry.axis == 2))
    few = body.surface[:: len(body.surface) // 400 + 1]
    for _ in range(40):
        place = rng.uniform(-1, 1, 2) * (die.holder_half_size + 0.15)
        heading = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.3)
        pose = rigid(turn(z=heading) @ toppled, [*place, 0])
        surface = apply(pose, few)
        ground = die.ground_under(surface)
        borne = np.isfinite(ground.max()) and np.mean(ground > ground.max() - 0.02) > 0.6
        if borne and ground.max() < 0.04 and not die.is_over_die(surface).any():
            pose = lowered(die, body, pose)
            if pose[2, 3] < ground.max() + np.ptp(surface[:, 2]) + 0.02:  # not on a pillar
                return replace(scene, extra=body.mesh.moved(pose), extra_is_workpiece=True)
    return None


def erased(rng: Generator, press: Press, scene: Scene, name: str) -> Scene | None:
    """The workpiece that glare will take from the frame."""
    piece = press.workpiece(rng, name) if rng.random() < 0.5 else press.misplaced(rng, name)
    return holding(scene, name, piece)


def moved(rng: Generator, press: Press, scene: Scene, name: str) -> Scene | None:
    distance = 0.01 * 4 ** rng.random()
    if rng.random() < 0.5:
        return replace(scene, die_shift=np.array([*placement.polar(rng, distance), 0]))
    return replace(scene, camera_shift=distance * unit(rng.normal(size=3)))


def tool(rng: Generator, press: Press, scene: Scene, name: str) -> Scene | None:
    mesh = clutter.tool(rng, press.die, press.stations[name], scene.pieces.get(name))
    return replace(scene, extra=mesh)


FAULTS: dict[str, Callable[[Generator, Press, Scene, str], Scene | None]] = {
    each.__name__: each
    for each in (
        *(just_past, doubled, upside_down, wrong_size, offcut, wrong_part),
        *(object_on_die, object_on_part, fallen, erased, moved, tool),
    )
}
