"""Frames of spoilt scenes, in which the camera can see what is wrong."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from forge_perception.forging.network.architecture import Label
from forge_perception.sim.meshes import Mesh, z_buffer
from forge_perception.sim.noise import smooth_noise
from forge_perception.sim.press.faults import FAULTS
from forge_perception.sim.press.press import TRIES, Press
from forge_perception.sim.press.scene import EXTRA, NOTHING, Frame, Scene

BAD_KINDS = tuple(FAULTS)
AWAY_FROM_STATIONS = ("object_on_die", "fallen", "moved")


def in_sight(press: Press, frame: Frame, mesh: Mesh, owner: int, whole: bool) -> bool:
    """Whether half of the mesh was measured. Unless `whole`, of its share within the image."""
    sensor = press.camera.sensor(press.points, frame.sensor_pose)
    pixels = sensor.pixels(mesh.vertices)
    used = pixels[mesh.faces[:, 0], :2]
    if whole and np.mean(((used > 0) & (used < sensor.shape[::-1])).all(1)) < 0.8:
        return False
    alone = np.count_nonzero(z_buffer(pixels, mesh.faces, *sensor.shape)[1] >= 0)
    return bool(np.count_nonzero(frame.owners == owner) >= max(alone / 2, 1))


def without_most_of(rng: Generator, frame: Frame, owner: int) -> Frame:
    """After glare has taken 75 to 100 % of a station's workpiece, in patches."""
    own, shape = np.flatnonzero(frame.owners == owner), frame.cloud.shape[:2]
    field = smooth_noise(rng, shape, max(np.sqrt(len(own)) * rng.uniform(0.2, 1), 2)).ravel()
    lost = own[np.argsort(field[own])][: int(np.ceil(len(own) * rng.uniform(0.75, 1.1)))]
    cloud, labels, owners = frame.cloud.copy(), frame.labels.copy(), frame.owners.copy()
    cloud.reshape(-1, 3)[lost], labels[lost], owners[lost] = np.nan, Label.INVALID, NOTHING
    return replace(frame, cloud=cloud, labels=labels, owners=owners)


def bad_frame(rng: Generator, press: Press, kind: str, hours: float = 0.0) -> Frame | None:
    """Of one of BAD_KINDS, with the other stations empty or seated.

    None where this press has no such frame: its part looks the same upside down, say.
    """
    names = list(press.stations)
    good = Scene({name: press.workpiece(rng, name) for name in names if rng.random() < 0.5})
    for _ in range(TRIES):
        number = int(rng.integers(len(names)))
        name = names[number]
        scene = FAULTS[kind](rng, press, good, name)
        if scene is None:
            continue
        frame = press.capture(rng, scene, hours)
        if scene.extra and not in_sight(press, frame, scene.extra, EXTRA, kind != "tool"):
            continue
        if kind == "offcut" and not in_sight(press, frame, scene.pieces[name].mesh, number, True):
            continue
        if kind == "erased":
            frame = without_most_of(rng, frame, number)
        return replace(
            frame, fault=kind, fault_station=None if kind in AWAY_FROM_STATIONS else name
        )
    return None
