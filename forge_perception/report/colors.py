"""One palette for pictures, pages and RViz. It stays apart for colour-blind readers too."""

import numpy as np

from forge_perception.arrays import Array

ORANGE, BLUE, GREEN, RED, AMBER, GREY = (
    "#e8820c",
    "#1f6fd0",
    "#00916a",
    "#d1332e",
    "#b88a00",
    "#8a8f98",
)
LABELS = ("#a9adb3", ORANGE, BLUE, GREEN, "#cc79a7", AMBER, "#56b4e9", RED)
VERDICTS = {
    "pass": GREEN,
    "fail": RED,
    "missing": RED,
    "undecided": AMBER,
    "not scanned": GREY,
    "measured": BLUE,
    "extra": BLUE,
}
STATES = {"seated": GREEN, "empty": BLUE, "misplaced": RED, "unknown": GREY}


def rgb(color: str) -> Array:
    """From 0 to 1."""
    return np.array(list(bytes.fromhex(color[1:]))) / 255


def label_colors() -> Array:
    """(256, 3), dark for the invalid label."""
    table = np.resize([rgb(color) for color in LABELS], (256, 3))
    table[255] = 0.25
    return table
