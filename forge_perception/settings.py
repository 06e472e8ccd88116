"""Settings are frozen dataclasses. ROS parameters, CLI options and the reference come from them."""

import math
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from forge_perception.cloud.units import looks_like_mm
from forge_perception.errors import SettingsError

UNITS = {"m": 1.0, "mm": 0.001}


def setting(
    default: Any,
    description: str,
    *,
    choices: tuple[str, ...] = (),
    limits: tuple[float, float] = (-math.inf, math.inf),
    size: int = 0,
    live: bool = False,
) -> Any:
    """`size` is the length of a list of numbers. A `live` one can change on a running node."""
    metadata = {"description": description, "choices": choices, "limits": limits, "size": size}
    return field(default=default, metadata=metadata | {"live": live})


def cores() -> int:
    """That this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def number(value: Any) -> bool:
    return hasattr(value, "__float__") and not isinstance(value, bool) and math.isfinite(value)


def checked(name: str, value: Any, default: Any, rules: Any) -> Any:
    """The value in its default's type."""
    low, high = rules["limits"]
    if isinstance(default, bool):
        valid, wanted = isinstance(value, bool), "true or false"
    elif isinstance(default, str):
        value = "" if value is None else str(value) if isinstance(value, Path | int) else value
        valid = isinstance(value, str) and value in (rules["choices"] or [value])
        wanted = " or ".join(rules["choices"]) or "text"
    elif isinstance(default, tuple):
        is_list = hasattr(value, "__iter__") and not isinstance(value, str)
        value = tuple(value) if is_list else (value,)
        valid = len(value) in (0, rules["size"]) and all(map(number, value))
        wanted = f"{rules['size']} numbers"
        value = tuple(map(float, value)) if valid else value
    else:
        valid = number(value) and low <= value <= high and type(default)(value) == value
        wanted = f"a {'whole ' * isinstance(default, int)}number from {low:g} to {high:g}"
    if not valid:
        raise SettingsError(f"{name} must be {wanted}, not {value!r}")
    return type(default)(value)


def check_pose(name: str, pose: tuple[float, ...]) -> None:
    if pose and abs(math.hypot(*pose[3:]) - 1) > 0.01:
        raise SettingsError(f"{name} must end in a unit quaternion qx qy qz qw, not {pose[3:]}")
    if pose and looks_like_mm(math.hypot(*pose[:3])):
        raise SettingsError(f"{name} is in metres, and {pose[:3]} looks like millimetres")


@dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        for each in fields(self):
            value = checked(each.name, getattr(self, each.name), each.default, each.metadata)
            object.__setattr__(self, each.name, value)


@dataclass(frozen=True)
class PipelineSettings(Settings):
    model: str = setting("", "model file; empty is the shipped one")
    device: str = setting(
        "auto", "auto takes CUDA where torch can run on it", choices=("auto", "cpu", "cuda")
    )
    threads: int = setting(
        0,
        "compute threads; 0 is half the cores in a node, and torch's own choice elsewhere",
        limits=(0, 256),
    )


@dataclass(frozen=True)
class StreamSettings(Settings):
    """For clouds that come as messages, live or from a bag."""

    unit: str = setting("m", "of incoming clouds", choices=tuple(UNITS))
    work_frame: str = setting(
        "",
        "frame to work in; empty is a cloud's own, and for profiles `base` or the pose topic's",
    )
