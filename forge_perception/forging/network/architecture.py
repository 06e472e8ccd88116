"""PBNet's sizes and its two presets."""

from dataclasses import dataclass
from enum import IntEnum


class Label(IntEnum):
    BACKGROUND = 0
    FORGING = 1
    CAVITY = 2
    INVALID = 255


CLASSES = ("background", "forging", "cavity")


@dataclass(frozen=True)
class PBNetArchitecture:
    """The defaults hold where a model file is silent. The switches are the paper's Table 3."""

    classes: tuple[str, ...] = CLASSES
    workspace: tuple[float, ...] = (0.8, 0.8, 0.6)  # m, centred on the work frame's origin
    grid: int = 128
    widths: tuple[int, ...] = (16, 32, 48, 96, 48, 32, 16)  # four encoder, three decoder stages
    blocks: tuple[int, ...] = (0, 1, 2, 2)  # SEMs in each encoder stage
    kernel: int = 5
    expansion: int = 2
    point_width: int = 32
    height_scales: tuple[float, ...] = (0.002, 0.008, 0.03, 0.1)  # m; empty feeds plain x y z
    height_waves: tuple[float, ...] = ()  # m, the periods of sines and cosines of height
    relief: tuple[int, ...] = ()  # cells across the windows of the Relief module
    change: bool = False  # whether it also reads how points differ from the calibrated empty die
    sem: bool = True
    ddm: bool = True
    mfam: bool = True
    wffm: bool = True


PRESETS = {
    "fast": PBNetArchitecture(
        blocks=(0, 1, 3, 3), height_waves=(0.04, 0.15), relief=(3, 9), change=True
    ),
    "paper": PBNetArchitecture(
        grid=640,
        widths=(64, 64, 128, 256, 128, 96, 64),
        blocks=(2, 2, 2, 2),
        kernel=7,
        expansion=4,
        point_width=64,
        height_scales=(),
    ),
}
