"""A press with its die set and camera, and the labelled frames that it gives."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import rigid
from forge_perception.forging.network.architecture import Label
from forge_perception.sim.meshes import join
from forge_perception.sim.parts import TRAINING_FAMILIES, Part
from forge_perception.sim.press import clutter, placement
from forge_perception.sim.press.camera import SHOP, VGA, Camera, Conditions, random_camera
from forge_perception.sim.press.die_set import DieSet, build_die_set
from forge_perception.sim.press.machine import Machine, build_machine
from forge_perception.sim.press.placement import MISPLACEMENTS, Displacement, Workpiece
from forge_perception.sim.press.recipes import Body, Step, centred, size_of, sized_part
from forge_perception.sim.press.scene import EXTRA, NOTHING, Frame, Scene, StationTruth
from forge_perception.sim.press.stations import Station, lay_out, random_kinds, random_step

LENGTHS = (0.06, 0.7)  # m of a part
TOTAL_WIDTH = 0.75  # m of the parts of all stations, at most
TRIES = 30


@dataclass(frozen=True)
class Press:
    die: DieSet
    machine: Machine
    camera: Camera
    conditions: Conditions
    family: str | None  # of the part, unless that was given
    points: int

    @cached_property
    def stations(self) -> dict[str, Station]:
        """By name, from left to right."""
        return {station.name: station for station in self.die.stations}

    @cached_property
    def seats(self) -> dict[tuple[str, str], Array]:
        """The pose (4, 4) of a workpiece that is exactly seated, by station and stage."""
        return {
            (name, stage): placement.billet_seat(self.die, each) if stage == "billet" else each.pose
            for name, each in self.stations.items()
            for stage in each.stages
        }

    def put(self, name: str, stage: str, body: Body, move: Displacement) -> Workpiece:
        seat = self.seats[name, stage]
        return placement.place(self.die, self.stations[name], seat, stage, body, move)

    def workpiece(
        self, rng: Generator, name: str, stage: str | None = None, move: Displacement | None = None
    ) -> Workpiece:
        """A new one for that station: by default of any of its stages, and seated."""
        station = self.stations[name]
        stage = stage or str(rng.choice(station.stages))
        return self.put(name, stage, station.make(rng, stage), move or placement.play(rng))

    def misplaced(
        self, rng: Generator, name: str, stage: str | None = None, kind: str | None = None
    ) -> Workpiece:
        """In one of MISPLACEMENTS, or in another where symmetry or lack of room rules that out."""
        station, seated = self.stations[name], self.workpiece(rng, name, stage)
        for each in [kind] * bool(kind) + list(rng.permutation(MISPLACEMENTS)):
            for _ in range(1 if each == "reversed" else TRIES // 3):
                move = placement.misplacement(rng, station, seated.body, str(each))
                piece = self.put(name, seated.stage, seated.body, move)
                if piece.excess >= placement.CLEARLY and placement.stays_at(
                    self.die, station, piece
                ):
                    return piece
        return self.put(name, seated.stage, seated.body, Displacement(lift=0.02))

    def random_pieces(self, rng: Generator, state: str) -> dict[str, Workpiece]:
        """Any occupancy that has that overall state."""
        if state == "empty":
            return {}
        pieces = {name: self.workpiece(rng, name) for name in self.stations if rng.random() < 0.5}
        name = str(rng.choice(list(self.stations)))
        if state == "misplaced":
            return pieces | {name: self.misplaced(rng, name)}
        return pieces or {name: self.workpiece(rng, name)}

    def frame(
        self, rng: Generator, pieces: dict[str, Workpiece] | None = None, hours: float = 0.0
    ) -> Frame:
        """With those workpieces, by station, after the camera has drifted for that long."""
        return self.capture(rng, Scene(pieces or {}), hours)

    def capture(self, rng: Generator, scene: Scene, hours: float = 0.0) -> Frame:
        die, names = self.die, list(self.stations)
        shift = rigid(translation=scene.die_shift)
        pieces = {name: replace(p, pose=shift @ p.pose) for name, p in scene.pieces.items()}
        flakes = clutter.flakes(rng, die, self.conditions.flakes)
        machine = self.machine.mesh(rng.uniform(*self.machine.openings))
        # Each mesh with its owner and label. The die's cavity is told from its face below.
        bodies = [(join([die.mesh, *flakes]).moved(shift), NOTHING, Label.CAVITY)]
        bodies += [(mesh, NOTHING, Label.BACKGROUND) for mesh in (die.holder, machine)]
        bodies += [(p.mesh, names.index(name), Label.FORGING) for name, p in pieces.items()]
        if scene.extra:
            label = Label.FORGING if scene.extra_is_workpiece else Label.BACKGROUND
            bodies.append((scene.extra, EXTRA, label))
        meshes, owners, labels = zip(*bodies, strict=True)

        pose = rigid(translation=scene.camera_shift) @ self.camera.pose_at(hours)
        sensor = self.camera.sensor(self.points, pose)
        cloud, surface, face = sensor.capture(rng, join(list(meshes)))
        lost = clutter.glare_spots(rng, die, sensor, self.conditions.glare_spots)
        lost |= np.isnan(cloud[..., 2]).ravel() | (rng.random(len(face)) < self.camera.dropouts)
        cloud.reshape(-1, 3)[lost] = np.nan

        counts = [len(mesh.faces) for mesh in meshes] + [1]  # the last is for face -1
        owner = np.repeat(np.array([*owners, NOTHING], np.int8), counts)[face]
        label_of = np.repeat(np.array([*labels, Label.BACKGROUND], np.uint8), counts)[face]
        on_die = np.flatnonzero(label_of == Label.CAVITY)
        label_of[on_die[~die.is_cavity(surface[on_die] - scene.die_shift)]] = Label.BACKGROUND
        owner[lost], label_of[lost] = NOTHING, Label.INVALID
        truths = {name: StationTruth("empty", None) for name in names}
        truths |= {name: StationTruth(piece.state, piece) for name, piece in pieces.items()}
        return Frame(cloud, pose, label_of, owner, truths)


def random_press(
    rng: Generator,
    families: tuple[str, ...] = TRAINING_FAMILIES,
    points: int = VGA,
    conditions: Conditions = SHOP,
    *,
    stations: int | tuple[str, ...] | None = None,
    part: Part | None = None,
    length: float | None = None,
    billets: bool | None = None,
    stepped: bool | None = None,
    round_inserts: bool | None = None,
) -> Press:
    """Whatever is left at None is drawn at random.

    `stations` is their number, or their kinds: "flat", "impression" or "hole". `billets` says
    whether an impression has the billet as a second stage.
    """
    stations = stations or int(rng.choice([1, 1, 1, 2, 3, 4]))
    kinds = random_kinds(rng, stations) if isinstance(stations, int) else stations
    family = None
    if part is None:
        family = str(rng.choice(families))
        length = length or float(np.exp(rng.uniform(*np.log(LENGTHS))))
        part = sized_part(rng, family, length, TOTAL_WIDTH / len(kinds))
    part = centred(part)
    long, wide = size_of(part)
    if stepped is None:
        stepped = long > 1.3 * wide and "impression" in kinds and rng.random() < 0.3
    if round_inserts is None:
        fits = long * len(kinds) < 0.6 and not stepped
        round_inserts = fits and rng.random() < (0.6 if long < 1.3 * wide else 0.15)
    step = random_step(rng, part) if stepped else Step()
    die = build_die_set(
        rng, *lay_out(rng, part, kinds, step, round_inserts, billets), round_inserts
    )
    camera = random_camera(rng, die, conditions)
    machine = build_machine(rng, die, camera.pose[:3, 3])
    return Press(die, machine, camera, conditions, family, points)
