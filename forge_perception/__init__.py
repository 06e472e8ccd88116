"""Die-forging segmentation with PBNet, and circular-hole measurement with CHBS-Net."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from forge_perception.errors import ForgeError

if TYPE_CHECKING:
    from forge_perception.cloud.files import read_cloud
    from forge_perception.forging.locator import PartLocator
    from forge_perception.forging.reference.calibrate import calibrate_die
    from forge_perception.forging.reference.die_file import read_die
    from forge_perception.forging.segmenter import Segmenter
    from forge_perception.holes.inspector import HoleInspector

__version__ = "0.3.0"
__all__ = [
    "ForgeError",
    "HoleInspector",
    "PartLocator",
    "Segmenter",
    "calibrate_die",
    "read_cloud",
    "read_die",
]

# Loaded on first use, so that importing the package does not import torch.
_HOMES = {
    "read_cloud": "cloud.files",
    "Segmenter": "forging.segmenter",
    "PartLocator": "forging.locator",
    "calibrate_die": "forging.reference.calibrate",
    "read_die": "forging.reference.die_file",
    "HoleInspector": "holes.inspector",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        module = import_module(f"{__name__}.{_HOMES[name]}")
    except AttributeError as error:  # Python would take it to mean that there is no such name
        raise ImportError(f"a library that {name} needs cannot be loaded: {error}") from error
    return getattr(module, name)
