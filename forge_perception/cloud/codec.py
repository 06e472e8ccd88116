"""PointCloud2 to arrays and back, for rclpy's messages and for those of a bag alike."""

import itertools
from functools import lru_cache
from typing import Any

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.points import check_count
from forge_perception.errors import CloudError
from forge_perception.jit import njit

DATATYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}


@lru_cache(16)
def layout(
    fields: tuple[tuple[str, int, int], ...], point_step: int, big_endian: bool
) -> tuple[tuple[str, int], ...]:
    """The type and offset of x, y and z."""
    found = []
    for axis in "xyz":
        matches = [field for field in fields if field[0] == axis] or [
            f for f in fields if f[0] == axis.upper()
        ]
        if len(matches) != 1:
            names = ", ".join(field[0][:20] for field in fields[:12]) or "none"
            raise CloudError(
                f"the cloud needs one field each of x, y and z, and its fields are: {names}"
            )
        _, offset, datatype = matches[0]
        if datatype not in DATATYPES:
            raise CloudError(f"field {axis} has the unknown datatype {datatype}")
        dtype = "<>"[big_endian] + DATATYPES[datatype]
        if offset + np.dtype(dtype).itemsize > point_step:
            raise CloudError(
                f"field {axis} at offset {offset} does not fit a point_step of {point_step}"
            )
        found.append((dtype, offset))
    ordered = sorted(found, key=lambda field: field[1])
    if any(
        start + int(dtype[2]) > after for (dtype, start), (_, after) in itertools.pairwise(ordered)
    ):
        raise CloudError("the fields x, y and z overlap")
    return tuple(found)


def decode(message: Any, scale: float = 1.0) -> Array:
    """(height * width, 3) in the message's order, times `scale`. `is_dense` is not believed."""
    height, width, step = message.height, message.width, message.point_step
    check_count(height * width)
    if not height * width:
        return np.empty((0, 3), np.float32)
    fields = tuple((field.name, field.offset, field.datatype) for field in message.fields)
    axes = layout(fields, step, bool(message.is_bigendian))
    # With one row, row_step places nothing, and drivers often leave it at 0.
    row_step = message.row_step if height > 1 else width * step
    if row_step < width * step:
        raise CloudError(f"row_step is {row_step}, less than {width} points of {step} bytes")
    needed = (height - 1) * row_step + width * step
    if len(message.data) < needed:
        raise CloudError(
            f"the buffer is truncated: {len(message.data):,} bytes, "
            f"where {width} x {height} points need {needed:,}"
        )
    if (
        scale == 1
        and axes == (("<f4", 0), ("<f4", 4), ("<f4", 8))
        and (step, row_step) == (12, 12 * width)
    ):
        return np.frombuffer(message.data, "<f4", 3 * height * width).reshape(-1, 3)
    points = np.empty(
        (height, width, 3), np.float32 if all("f4" in t for t, _ in axes) else np.float64
    )
    with np.errstate(all="ignore"):  # signalling NaNs are ordinary invalid points
        for axis, (dtype, offset) in enumerate(axes):
            values = np.ndarray((height, width), dtype, message.data, offset, (row_step, step))
            np.multiply(values, scale, out=points[..., axis], dtype=points.dtype)
    return points.reshape(-1, 3)


def describe_fields(dtype: Any) -> list[tuple[str, int, int]]:
    """Name, offset and PointField datatype of each field of a structured type."""
    codes = {np.dtype(name): code for code, name in DATATYPES.items()}
    return [(name, offset, codes[own]) for name, (own, offset) in dtype.fields.items()]


@njit(cache=True, nogil=True)
def pack(points: Array, values: Array, out: Array) -> None:
    """Fills `out`, 4 N float32, with each point followed by the bits of its value as a uint32."""
    bits = out.view(np.uint32)
    for i in range(len(points)):
        out[4 * i], out[4 * i + 1], out[4 * i + 2] = points[i, 0], points[i, 1], points[i, 2]
        bits[4 * i + 3] = values[i]
