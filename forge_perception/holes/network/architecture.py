"""CHBS-Net's sizes and its two presets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CHBSArchitecture:
    """The defaults are the `fast` preset. The switches are the paper's Tables 4 and 5."""

    classes: tuple[str, ...] = ("other", "boundary")
    pitch: tuple[float, ...] = (0.0001, 0.0008)  # m, the range that training covers
    points: int = 512  # drawn from each region
    local_neighbours: int = 16  # 0 leaves that neighbourhood out
    global_neighbours: int = 128
    edge_width: int = 16
    widths: tuple[int, ...] = (32, 48, 96)  # at all, a quarter and a sixteenth of the points
    lstm_width: int = 24  # in each direction
    sectors: int = 32
    lstm: bool = True


PRESETS = {
    "fast": CHBSArchitecture(),
    "paper": CHBSArchitecture(points=2048, edge_width=64, widths=(128, 256, 512), lstm_width=64),
}
