"""Units of length, and the one rule that tells metres from millimetres.

Settings use the rule too, so NumPy is imported only where a cloud is measured.
"""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from forge_perception.errors import CloudError

if TYPE_CHECKING:
    from forge_perception.arrays import Array

LENGTH_UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "um": 1e-6, "in": 0.0254, "inch": 0.0254}
# What a part, a die's scene or a distance in a cell can measure, in each unit.
PLAUSIBLE = {"m": (0.008, 4.5), "mm": (20.0, 8000.0)}
SAMPLE = 5000  # points from which a size is measured
UNIT_LINE = re.compile(
    r"\W*(?:comment\s+)?units?\W+(?:(?P<m>m|met(?:er|re)s?)|(?P<cm>cm|centimet\w+)"
    r"|(?P<mm>mm|millimet\w+)|(?P<um>[u\u00b5]m|micro\w+)|(?P<inch>in|inch|inches))\W*",
    re.IGNORECASE,
)


def stated_unit(lines: Iterable[str]) -> str | None:
    """From a line of a file's header, such as `# unit: mm`."""
    return next((found.lastgroup for found in map(UNIT_LINE.fullmatch, lines) if found), None)


def valid_sample(points: "Array") -> "Array":
    """Some thousands of the points that are finite and not zero-filled."""
    import numpy as np

    for some in (points[:: len(points) // SAMPLE + 1], points):  # all, if the stride finds too few
        if len(valid := np.flatnonzero(np.isfinite(some).all(1) & some.any(1))) > SAMPLE / 20:
            break
    return some[valid[:: len(valid) // SAMPLE + 1]]


def size_of(points: "Array") -> float:
    """The largest extent along an axis, without stray points. 0 if no point is valid."""
    axes = valid_sample(points).T.copy()
    axes.sort()
    strays = axes.shape[1] // 100
    return float((axes[:, -1 - strays] - axes[:, strays]).max()) if axes.size else 0.0


def unit_by_scale(points: "Array") -> str:
    size = size_of(points)
    for unit, (low, high) in PLAUSIBLE.items():
        if low <= size <= high:
            return unit
    if not len(valid_sample(points)):
        raise CloudError("has no valid point" if len(points) else "is empty")
    raise CloudError(
        f"is {size:.3g} across, which does not tell its unit: give --unit m or --unit mm"
    )


def looks_like_mm(length: float) -> bool:
    """Whether a size or a distance that should be in metres is too large for that."""
    return length >= PLAUSIBLE["mm"][0]


def wrong_unit(points: "Array") -> str:
    """Why a cloud that should be in metres seems not to be. Empty if it may well be."""
    size = size_of(points)
    if looks_like_mm(size):
        return f"the cloud is {size:.0f} m across: its unit is probably mm, not m"
    if 0 < size < PLAUSIBLE["m"][0]:
        return f"the cloud is {size * 1e3:.2g} mm across: its unit is probably m, not mm"
    return ""
