"""What every reader of a file gives."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.points import check_count
from forge_perception.errors import CloudError

MAX_COLUMNS = 16  # of a list of points without names; a wider table is a grid of heights


@dataclass(frozen=True)
class Contents:
    values: Array  # points (N, 3) or heights (H, W), in the file's unit; the caller may change them
    fields: dict[str, Array] = field(default_factory=dict)
    unit: str | None = None  # that the file states
    may_be_mirrored: bool = False
    is_grid: bool = False

    @classmethod
    def from_columns(cls, columns: dict[str, Array], unit: str | None = None) -> "Contents":
        columns = {name.lower(): values for name, values in columns.items()}
        if not set("xyz") <= set(columns):
            raise CloudError(f"has no x, y and z; its fields are {', '.join(columns)[:200]}")
        return cls(np.stack([columns.pop(axis) for axis in "xyz"], 1), columns, unit)


def join_rows(blocks: Iterable[Array], width: int, cells_per_point: int = 3) -> Array:
    """As `np.concatenate`, but in half the memory, and it stops at the limit of points."""
    joined = bytearray()
    for block in blocks:
        joined += block.astype(np.float64, copy=False).tobytes()
        check_count(len(joined) // (8 * cells_per_point))
    return np.frombuffer(joined).reshape(-1, width)
