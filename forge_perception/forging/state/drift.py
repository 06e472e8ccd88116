"""Whether a die is still where the camera saw it at calibration."""

import numpy as np

from forge_perception.arrays import Array
from forge_perception.forging.preprocess.die_plane import Face
from forge_perception.forging.preprocess.grid import clusters, pitch_of
from forge_perception.forging.reference.die import NEW_HEIGHT, Die

MAX_HEIGHT, MAX_LEAN = 0.004, np.radians(0.8)  # of the face
FACE_BAND = 0.0012  # m
EDGE_SHARE = 0.007  # of the face's area, that may lie outside its calibrated edge
WHOLE_SHARE = 0.8
GUTTER = 0.008  # m; a shallower hollow could be one
PIN_HOLE = 1e-3  # m2; a smaller one may not show in the calibrated heights


def is_long(points: Array, length: float) -> bool:
    return bool(np.hypot(*np.ptp(points[clusters(points, 0.03)[0], :2], axis=0)) > length)


def drift(die: Die, face: Face, points: Array) -> str:
    """How it has moved, or nothing. The points are evenly spread, and in the face's frame."""
    height, lean = abs(face.pose[2, 3]), np.arccos(face.pose[2, 2])
    if height > MAX_HEIGHT or lean > MAX_LEAN:
        moved = f"{height * 1e3:.1f} mm and {np.degrees(lean):.1f} degrees"
        return f"the die face is {moved} from where it was calibrated"
    level = points[abs(points[:, 2]) < FACE_BAND]
    gaps = die.grid.read(die.to_block, level, np.inf)
    beyond = level[(gaps > 0) & (gaps < 0.03)]
    rise, unseen = die.compared(beyond)[:, 4:6].T
    # Where calibration saw the face only in patches, its edge may lie in what it missed.
    whole = die.sight[die.block].mean() > WHOLE_SHARE
    beyond, pitch = beyond[(rise > NEW_HEIGHT) | (whole & (unseen > 0.006))], pitch_of(level)
    # A strip along a side, and not a corner that glare had taken.
    if len(beyond) > EDGE_SHARE * len(level) and is_long(beyond, np.sqrt(len(level)) * pitch / 3):
        return "the die's edges have moved from where they were calibrated"
    # Whatever is put on a die can only raise it.
    sunk = points[(points[:, 2] < -GUTTER) & die.grid.read(die.flat, points, False)]
    deepest = max(each.deepest for each in die.impressions)
    if len(sunk) > 5:
        hollow = sunk[clusters(sunk, 3 * pitch)[0]]
        # The block's own side shows in the slot beside a clamp, and goes deeper.
        if len(hollow) * pitch**2 > PIN_HOLE and hollow[:, 2].min() > -deepest - NEW_HEIGHT:
            return "the die has a hollow where it was flat at calibration"
    return ""
