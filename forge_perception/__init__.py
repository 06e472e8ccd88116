"""Die-forging segmentation with PBNet, and circular-hole measurement with CHBS-Net."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from forge_perception.errors import ForgeError

if TYPE_CHECKING:
    from forge_perception.cloud.files import read_cloud
    from forge_perception.forging.segmenter import Segmenter
    from forge_perception.holes.inspector import HoleInspector

__version__ = "0.3.0"
__all__ = ["ForgeError", "HoleInspector", "Segmenter", "read_cloud"]

# Loaded on first use, so that importing the package does not import torch.
_HOMES = {
    "read_cloud": "cloud.files",
    "Segmenter": "forging.segmenter",
    "HoleInspector": "holes.inspector",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
