"""The stations of a die, side by side."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import rigid, turn
from forge_perception.sim.parts import Part
from forge_perception.sim.press.recipes import (
    BilletRecipe,
    Body,
    ForgingRecipe,
    Step,
    billet_recipe,
    forging_recipe,
    size_of,
)

STAGES = {"flat": ("billet",), "impression": ("forging", "billet"), "hole": ("forging",)}
NAMES = {"flat": "upset", "impression": "block", "hole": "trim"}


@dataclass(frozen=True)
class Station:
    name: str
    kind: str  # a key of STAGES
    stages: tuple[str, ...]
    forging: ForgingRecipe
    billet: BilletRecipe
    pose: Array  # (4, 4) in the press's frame: on the parting line, with x along the part

    @property
    def half_size(self) -> Array:
        """(2,) along its own axes, of the room that its workpieces take."""
        if self.kind == "flat":
            return np.full(2, self.billet.radius)
        flash = 1.6 * self.forging.flash_width.max()
        return np.asarray(size_of(self.forging.part) / 2 + flash)

    @property
    def height(self) -> float:
        """That its workpieces may reach above the face."""
        forging = self.forging.part.upper.max() + abs(self.forging.step.height) + 0.01
        billet = self.billet.length if self.billet.standing else 2 * self.billet.radius
        return float(max(forging, billet if "billet" in self.stages else 0))

    def make(self, rng: Generator, stage: str) -> Body:
        return self.billet.make(rng) if stage == "billet" else self.forging.make(rng)


def random_kinds(rng: Generator, count: int) -> tuple[str, ...]:
    """In the order of work: upsetting, forging, trimming."""
    if count == 1:
        return (str(rng.choice(list(STAGES), p=[0.1, 0.75, 0.15])),)
    kinds = ["impression"] * count
    if rng.random() < 0.2 * count:
        kinds[0] = "flat"
    if rng.random() < 0.2 * count and kinds[-2] == "impression":
        kinds[-1] = "hole"
    return tuple(kinds)


def names_of(kinds: tuple[str, ...]) -> list[str]:
    names = [NAMES[kind] for kind in kinds]
    if "block" in names:
        names[-1 - names[::-1].index("block")] = "finish"
    return [
        f"{name}_{names[: number + 1].count(name)}" if names.count(name) > 1 else name
        for number, name in enumerate(names)
    ]


def random_step(rng: Generator, part: Part) -> Step:
    length = size_of(part)[0]
    height = np.clip(length * rng.uniform(0.04, 0.1), 0.005, 0.04)
    ramp = height * rng.uniform(2, 4)
    return Step(height * rng.choice([-1, 1]), rng.uniform(-0.2, 0.2) * length - ramp / 2, ramp)


def lay_out(
    rng: Generator,
    part: Part,
    kinds: tuple[str, ...],
    step: Step,
    round_inserts: bool,
    billets: bool | None,
) -> tuple[tuple[Station, ...], Array]:
    """The stations from left to right, and half the size (stations, 2) of each one's die face."""
    quarters = rng.integers(4) if len(kinds) == 1 else rng.choice([1, 3])
    facing = rigid(np.rint(turn(z=quarters * np.pi / 2)))
    border = rng.uniform(0.03, 0.06) + abs(step.height)
    stations, halves = [], []
    for name, kind in zip(names_of(kinds), kinds, strict=True):
        both = rng.random() < 0.5 if billets is None else billets
        recipes = forging_recipe(rng, part, step), billet_recipe(rng, part, kind == "flat")
        station = Station(name, kind, STAGES[kind][: 1 + both], *recipes, facing)
        half = abs(facing[:2, :2]) @ station.half_size + border
        if len(kinds) > 1:  # so that a tall billet does not hide the next station
            half[0] += max(0.6 * station.height - border, 0)
        if round_inserts:
            half[:] = max(half.max(), np.hypot(*station.half_size) + 0.015)
        stations.append(station)
        halves.append(half)
    widths = 2 * np.array(halves)[:, 0] + 0.02 * round_inserts
    # On whole cells, so that the die's grid holds each impression exactly.
    places = np.rint((np.cumsum(widths) - widths / 2 - widths.sum() / 2) / part.cell) * part.cell
    placed = [
        replace(station, pose=rigid(translation=[x, 0, 0]) @ facing)
        for station, x in zip(stations, places, strict=True)
    ]
    return tuple(placed), np.array(halves)
