"""Tongs and other tools that reach over a calibrated die, and what they hide of it."""

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.forging.network.architecture import Label
from forge_perception.forging.preprocess.bounding_box import oriented_box
from forge_perception.forging.preprocess.grid import Grid2D, clusters
from forge_perception.forging.reference.die import SIGHT_CELL, Die

CLEARANCE = 0.025  # m over the face; what is lower could lie on it
FLASH = 0.08  # m that a workpiece may be longer than its impression
SLENDER = 0.5  # a body whose width is less than this share of its height does not stand there
MAX_WIDTH = 0.12  # m; anything wider may be a tool with a workpiece in it
LINK = 0.05  # m, to bridge glare on a tool
BASELINES = np.linspace(-0.4, 0.4, 41)  # m from the camera to its projector, along its x axis


def is_tool(die: Die, body: Array, pitch: float) -> bool:
    """It comes from beyond the die, and is too long or too slender to lie there as a workpiece."""
    length, width = oriented_box(body[:, :2])[2]
    if width > MAX_WIDTH or np.count_nonzero(die.is_beyond_face(body)) < 3:
        return False
    longest = max(each.box[2][0] for each in die.impressions) + FLASH
    grid = Grid2D.around(body, pitch, 3 * pitch)  # closed, as glare can thin a workpiece's points
    area = ndimage.binary_closing(grid.cover(body), np.ones((4, 4))).sum() * pitch**2
    return bool(length > longest or area < SLENDER * length * np.median(body[:, 2]))


def held_over(die: Die, points: Array, labels: Array, new: Array, pitch: float) -> Array:
    """Which of the `new` points belong to a tool in which the network sees no workpiece."""
    rows, held = np.flatnonzero(new & (points[:, 2] > CLEARANCE)), np.zeros(len(points), bool)
    for group in clusters(points[rows], LINK):
        bare = np.count_nonzero(labels[rows[group]] != Label.BACKGROUND) <= 1
        held[rows[group]] = bare and is_tool(die, points[rows[group]], pitch)
    return held


def shaded(places: Array, tool: Array, source: Array, pitch: float) -> Array:
    """Which places (K, 3) have the tool between them and a point above."""

    def cast(points: Array) -> Array:
        return np.asarray((points - source)[:, :2] * source[2] / (source[2] - points[:, 2:]))

    shadow = cast(tool)
    grid = Grid2D.around(shadow, 0.7 * pitch, 2 * pitch)
    return grid.read(ndimage.maximum_filter(grid.cover(shadow), 3), cast(places), False)


def hidden_by(tool: Array, die: Die, lost: Array, camera: Array | None, pitch: float) -> Array:
    """The die's cells that the tool hides from the camera or from its projector.

    The projector is taken to be wherever its shadow falls on `lost` cells and on few others.
    """
    hidden = np.zeros_like(lost)
    if not len(tool) or camera is None:
        return hidden
    places = np.column_stack([die.grid.cell_centers(die.sight), die.heights[die.sight]])
    found = shaded(places, tool, camera[:3, 3], pitch)
    some = np.flatnonzero(~found)[:: round(2 * pitch / SIGHT_CELL) * 2 + 1]
    trial, votes = places[some], np.where(lost[die.sight][some], 1, -0.5)
    sources = camera[:3, 3] + np.outer(BASELINES, camera[:3, 0])
    scores = [votes @ shaded(trial, tool, source, pitch) for source in sources]
    if max(scores) > 0:
        found |= shaded(places, tool, sources[np.argmax(scores)], pitch)
    hidden[die.sight] = found
    return hidden
