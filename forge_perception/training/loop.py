"""One training loop for both networks: seeded, resumable, and spread over torchrun's ranks."""

import os
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, distributed, nn
from torch.utils.data import DataLoader, Dataset

from forge_perception.errors import SettingsError
from forge_perception.models.file import Network, save_model
from forge_perception.progress import progress_bar
from forge_perception.settings import cores
from forge_perception.storage import replacing
from forge_perception.training.optimizers import Recipe

CHECKPOINT_VERSION = 1
CHECKPOINT_SECONDS = 20
CHECKPOINT_STEPS = 100
FROZEN_NORM_SHARE = 0.1
MAX_WORKERS = 16


@dataclass(frozen=True)
class Lessons:
    batch: Callable[[Generator, int], list[Tensor]]  # from a step's random numbers and its number
    loss: Callable[..., Tensor]  # from the module to call and a batch's tensors


@dataclass(frozen=True)
class Run:
    steps: int
    optimizer: str
    rate: float
    seed: int
    data: dict[str, Any]  # what it learns from, for the model file and to recognise a checkpoint


def rank() -> int:
    return int(os.environ.get("RANK", 0))


def local_device(device: torch.device) -> torch.device:
    """Under torchrun, each rank of a machine takes a GPU of its own."""
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
        torch.backends.cudnn.benchmark = True
    return device


class Steps(Dataset[list[Tensor]]):
    """Each worker has a stretch of the lessons to itself, so that no two simulate one scene."""

    def __init__(self, lessons: Lessons, run: Run, workers: int) -> None:
        self.lessons, self.run, self.lanes = lessons, run, max(workers, 1)

    def __getitem__(self, step: int) -> list[Tensor]:
        rng = np.random.default_rng([self.run.seed, rank(), step])
        return self.lessons.batch(rng, step % self.lanes * self.run.steps + step // self.lanes)


def workers_beside(device: torch.device) -> int:
    """Processes that make batches. A CPU that trains has no core to spare for one."""
    share = cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(max(share - 1, 0), MAX_WORKERS) if device.type == "cuda" else 0


def checkpoint_path(out: Path) -> Path:
    return out.with_name(out.name + ".checkpoint")


def resume(path: Path, identity: str, network: Network, recipe: Recipe) -> int:
    """Loads the checkpoint that the first rank has, if any, and gives the step to go on from."""
    found = [torch.load(path, "cpu", weights_only=True) if rank() == 0 and path.exists() else None]
    if distributed.is_initialized():
        distributed.broadcast_object_list(found)
    if (saved := found[0]) is None:
        return 0
    if (saved["version"], saved["identity"]) != (CHECKPOINT_VERSION, identity):
        raise SettingsError(
            f"{path} is from a run with other settings: repeat those, or delete it to start anew"
        )
    network.load_state_dict(saved["weights"])
    for optimizer, state in zip(recipe.optimizers, saved["optimizers"], strict=True):
        optimizer.load_state_dict(state)
    return int(saved["step"])


def train(network: Network, lessons: Lessons, run: Run, out: Path, device: torch.device) -> None:
    """Trains and writes the model to `out`. The same call after a kill goes on where it stopped."""
    module: nn.Module = network.to(device).train()
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        warnings.filterwarnings("ignore", "Grad strides")  # of one-channel axes, so harmless
        module = nn.parallel.DistributedDataParallel(network)
    recipe = Recipe(run.optimizer, network, run.rate)
    checkpoint, identity = checkpoint_path(out), repr((run, network.architecture))
    first = resume(checkpoint, identity, network, recipe)
    workers = workers_beside(device)
    batches = DataLoader(
        Steps(lessons, run, workers),
        batch_size=None,
        sampler=range(first, run.steps),
        num_workers=workers,
        pin_memory=device.type == "cuda",
        multiprocessing_context="fork" if workers else None,
    )
    steps = enumerate(batches, first)  # forks now, before the progress bar has a thread
    saved_at, mean_loss = time.monotonic(), None
    with progress_bar(hidden=rank() > 0) as bar:
        task = bar.add_task("training", total=run.steps, completed=first)
        if first:
            bar.console.print(f"Resuming at step {first} of {run.steps}.")
        for step, batch in steps:
            # Statistics of a few frames are noisy; the last steps fit the ones that will be used.
            if step >= run.steps * (1 - FROZEN_NORM_SHARE):
                for layer in network.modules():
                    if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                        layer.eval()
            loss = lessons.loss(module, *(each.to(device, non_blocking=True) for each in batch))
            network.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            nn.utils.clip_grad_norm_(network.parameters(), 5.0, error_if_nonfinite=True)
            recipe.step(step / run.steps)
            mean_loss = loss.item() if mean_loss is None else 0.99 * mean_loss + 0.01 * loss.item()
            bar.update(task, advance=1, description=f"training, loss {mean_loss:.3f}")
            due = (
                step + 1
            ) % CHECKPOINT_STEPS == 0 or time.monotonic() - saved_at > CHECKPOINT_SECONDS
            if rank() == 0 and due:
                state = {
                    "version": CHECKPOINT_VERSION,
                    "identity": identity,
                    "step": step + 1,
                    "loss": mean_loss,
                    "weights": network.state_dict(),
                    "optimizers": [optimizer.state_dict() for optimizer in recipe.optimizers],
                }
                with replacing(checkpoint) as scratch:
                    torch.save(state, scratch)
                saved_at = time.monotonic()
    if rank() == 0:
        ranks = distributed.get_world_size() if distributed.is_initialized() else 1
        save_model(
            out, network, asdict(run) | {"ranks": ranks, "workers": workers, "loss": mean_loss}
        )
        checkpoint.unlink(missing_ok=True)
    if distributed.is_initialized():
        distributed.destroy_process_group()
