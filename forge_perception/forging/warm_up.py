"""Builds a die's lookup tables, and loads or compiles its loops, before the first real frame."""

from dataclasses import replace

import numpy as np

from forge_perception.cloud.transforms import apply, rigid
from forge_perception.forging.preprocess.depth_image import DepthImage
from forge_perception.forging.reference.die import Die
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.forging.state.evidence import die_moved, gather
from forge_perception.forging.state.matching import match_seat
from forge_perception.forging.state.residual import Residual
from forge_perception.forging.state.rivals import size_lead, turn_lead


def warm_up_die(die: Die, settings: SegmenterSettings) -> None:
    """On the empty die's own points, and on each part's."""
    empty = die.empty.image
    for precision in (np.float64, np.float32):
        residual = Residual.of(die.empty, empty.points.astype(precision), settings)
    die_moved(die, residual)
    gather(die, residual, np.zeros(len(residual.excess), bool))
    for seat in die.seats:
        seat.distance(empty.points[:1])
    for stage in (stage for station in die.stations for stage in station.stages):
        image = DepthImage.of(apply(stage.seat, stage.surface.points), empty.grid)
        residual = Residual(
            die.empty, settings, image, rigid(), *die.empty.band.compare(image.points, rigid())
        )
        rows = np.arange(len(image.points))
        stage.search.candidates(image.points, residual.scene)
        if match := match_seat(stage, residual, rows):
            _ = match.is_part, match.score, stage.xy_tree, die.upper_die
            _ = turn_lead(match), size_lead(replace(match, size_sigma=np.inf))
