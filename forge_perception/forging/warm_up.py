"""Builds a die's lookup tables, and loads or compiles its loops, before the first real frame."""

import numpy as np

from forge_perception.cloud.points import as_points
from forge_perception.cloud.transforms import apply
from forge_perception.forging.reference.die import Die
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.forging.state.evidence import die_moved, gather
from forge_perception.forging.state.match import match_anywhere
from forge_perception.forging.state.residual import Residual


def warm_up_die(die: Die, settings: SegmenterSettings) -> None:
    """On frames that hold nothing but a taught part."""
    empty = die.empty.image.points
    for precision in (np.float64, np.float32):
        residual = Residual.of(die.empty, as_points(empty.astype(precision)), settings)
    die_moved(die, residual)
    gather(die, residual, np.zeros(len(residual.excess), bool))
    for seat in die.seats:
        seat.distance(empty[:1])
    for stage in (stage for station in die.stations for stage in station.stages):
        residual = Residual.of(die.empty, apply(stage.seat, stage.surface.points), settings)
        for match in match_anywhere(stage, residual, residual.nearer, residual.nearer)[:1]:
            _ = match.gap, match.score, stage.surface.lookup, stage.plan_tree, die.upper_die
