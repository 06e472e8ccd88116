"""TorchScript. Every call to `torch.jit` is in this module."""

import io
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from forge_perception.errors import SettingsError
from forge_perception.models.file import Network
from forge_perception.settings import PipelineSettings
from forge_perception.storage import replacing

scripted = torch.jit.export  # marks a method besides `forward` for compilation


def cuda_fault() -> str:
    """Why the GPU that torch finds cannot run a network. Only a trial tells that for sure."""
    try:
        rank = int(os.environ.get("LOCAL_RANK", 0))  # under torchrun, each has a GPU of its own
        ones = torch.ones(1, 1, 2, 2, device=f"cuda:{rank}")
        torch.conv2d(ones @ ones, ones).item()
    except (RuntimeError, AssertionError) as error:
        return f"torch {torch.__version__} cannot run on this GPU: " + str(error).split("\n")[0]
    return ""


def choose_device(settings: PipelineSettings) -> torch.device:
    if settings.threads:
        torch.set_num_threads(settings.threads)
    if settings.device == "cpu" or (settings.device == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    fault = cuda_fault() if torch.cuda.is_available() else "torch finds no CUDA device"
    if fault and settings.device == "cuda":
        raise SettingsError(f"device is cuda, but {fault}")
    if fault:
        logging.getLogger(__name__).warning("Using the CPU, because %s", fault)
    return torch.device("cpu" if fault else "cuda")


@contextmanager
def undeprecated() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=r".*torch\.jit.*deprecated")
        yield


def freeze(network: Network, device: torch.device) -> Any:
    """The network as frozen TorchScript, with its weights folded in."""
    network = network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    with undeprecated():
        # torch never frees the weights that it freezes into a scripted module, but those of a
        # loaded one go with it.
        torch.jit.save(torch.jit.script(network), saved := io.BytesIO())
        saved.seek(0)
        loaded = torch.jit.load(saved)  # type: ignore[no-untyped-call]
        return torch.jit.freeze(loaded, list(network.entry_points))


@contextmanager
def inference() -> Iterator[None]:
    """Runs frozen graphs as they are: the profiling executor would recompile at each new size."""
    with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
        yield


def export(network: Network, path: Path) -> None:
    """Writes a file that libtorch's `torch::jit::load` opens."""
    with replacing(path) as scratch, undeprecated():
        torch.jit.save(freeze(network, torch.device("cpu")), scratch)
