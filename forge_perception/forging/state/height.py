"""Whether a workpiece lies too high for its seat: on ejectors, in a gripper, or on another one.

The camera sees no underside, so each figure is what remains after the most that its shape explains.
"""

import numpy as np

from forge_perception.arrays import Array
from forge_perception.forging.preprocess.bounding_box import ROUND
from forge_perception.forging.reference.impression import Impression
from forge_perception.forging.state.bodies import Height
from forge_perception.forging.state.morph import FLASH, HALF_WIDTH, STOCK
from forge_perception.forging.state.registration import MM, Fit

UPPER_HALF = 1.5  # the most that a forging stands over its parting plane, in depths below it
STOCK_VOLUME = 3.0  # the most that a billet holds, in volumes of its impression
CLEAR_FLASH = 6.0  # mm; one this wide shows the parting plane


def billet_height(billet: Fit, piece: Array, floor: float, volume: float) -> Height:
    """`floor` is the depth of what it would rest on, and `volume` is the impression's."""
    top, half_width = float(np.percentile(piece[:, 2], 75)) + floor, billet.shape[HALF_WIDTH] / MM
    if billet.symmetry == ROUND:
        return Height(0.0, top - STOCK_VOLUME * volume / (np.pi * half_width**2))
    return Height(top - 2 * half_width, 0.0)


def forging_height(forging: Fit, piece: Array, impression: Impression) -> Height:
    low, high = np.percentile(piece[:, 2], [3, 93])
    lift = low - forging.shape[STOCK] * forging.shape[HALF_WIDTH] / MM  # a preform's is higher
    pile = high - low - UPPER_HALF * impression.deepest
    if forging.shape[FLASH] > CLEAR_FLASH:
        return Height(lift, pile)
    return Height(0.0, max(pile, lift - UPPER_HALF * impression.wall))
