"""Why a workpiece in the middle of an impression would still not forge there."""

from forge_perception.arrays import Array
from forge_perception.forging.preprocess.bounding_box import ROUND
from forge_perception.forging.state.registration import MM, Fit
from forge_perception.forging.state.silhouette import Silhouette

LONG = 2.0  # widths, from which an impression takes only a lying billet
LEAST_VOLUME = 0.25  # of the impression's, all of which a workpiece has to fill


def wrong_way_up(billet: Fit, size: Array, is_round: bool) -> str:
    """`size` is the impression's length and width."""
    if billet.symmetry == ROUND:
        return "it stands on its end in a long impression" if size[0] > LONG * size[1] else ""
    return "it lies on its side in a round impression" if is_round else ""


def too_small(seen: Silhouette, thickness: Array, volume: float) -> str:
    """`thickness` is each point's height over the empty die, and `volume` is the impression's."""
    footprint = (seen.box[2] + seen.pitch / 2).prod() / MM**2  # its box, since glare thins points
    enough = footprint * thickness.mean() > LEAST_VOLUME * volume
    return "" if enough else "it is too small to fill the impression"
