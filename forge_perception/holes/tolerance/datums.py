"""The frame that two datum holes give, and the error that it passes on to the other holes."""

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import axes_about, rigid, unit
from forge_perception.errors import SettingsError
from forge_perception.holes.result import Hole, Nominal


def datum_rows(nominals: list[Nominal], datums: str) -> list[int]:
    names = [nominal.name for nominal in nominals]
    wanted = [name.strip() for name in datums.split(",")] if datums else []
    if wanted and (len(wanted) != 2 or len(set(wanted) & set(names)) != 2):
        raise SettingsError(f"datums must name two of the nominal holes, as `A,B`, not {datums!r}")
    return [names.index(name) for name in wanted]


def datum_frame(origin: Array, toward: Array, z: Array) -> Array:
    x = toward - origin - ((toward - origin) @ z) * z
    axes = np.column_stack([unit(x), np.cross(z, unit(x)), z]) if x.any() else axes_about(z)
    return rigid(axes, origin)


def pose_on_datums(best_fit: Array, drawn: list[Nominal], found: list[Hole]) -> Array:
    """Keeps the best fit's plane; the first datum gives the origin, the second the direction."""
    normal = drawn[0].normal
    measured = datum_frame(found[0].center, found[1].center, best_fit[:3, :3] @ normal)
    return np.asarray(
        measured @ np.linalg.inv(datum_frame(drawn[0].center, drawn[1].center, normal))
    )


def relative_sigma(hole: Hole, datums: list[Hole]) -> float:
    """A datum's own error moves every other hole, on a lever about the other datum."""
    if not datums:
        return hole.center_sigma
    first, second = datums
    if hole is first:
        return 0.0
    if hole is second:
        return float(np.hypot(first.center_sigma, second.center_sigma))
    levers = [
        np.linalg.norm(hole.center - other.center) * own.center_sigma
        for own, other in ((first, second), (second, first))
    ]
    span = np.linalg.norm(first.center - second.center)
    return float(np.hypot(hole.center_sigma, np.hypot(*levers) / span))
