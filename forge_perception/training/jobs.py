"""From settings to a trained model, for either network."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.random import Generator

from forge_perception.cloud.meshes import read_mesh
from forge_perception.errors import SettingsError
from forge_perception.forging.network import architecture as pbnet_sizes
from forge_perception.forging.network.architecture import CLASSES
from forge_perception.forging.network.pbnet import PBNet
from forge_perception.holes.network import architecture as chbs_sizes
from forge_perception.holes.network.chbs_net import CHBSNet
from forge_perception.models.file import Network, load_model
from forge_perception.models.script import choose_device
from forge_perception.sim.forge import CONDITIONS
from forge_perception.sim.mesh_rims import sheet_from_mesh
from forge_perception.sim.parts import Part, part_from_mesh
from forge_perception.sim.scans import Scan
from forge_perception.sim.sheets import Sheet
from forge_perception.training import forging_data, hole_data
from forge_perception.training.datasets import LabelledFrames, files_of, read_scan
from forge_perception.training.forging_data import Example
from forge_perception.training.loop import Run, local_device, train
from forge_perception.training.settings import (
    SWITCHES,
    DataSettings,
    ForgingSource,
    HoleSource,
    SourceSettings,
    TrainSettings,
)

Kind = TypeVar("Kind", bound=Network)
RECIPES = {  # optimizer, learning rate, batch
    ("forging", "fast"): ("muon", 0.006, 4),
    ("forging", "paper"): ("sgd", 0.02, 4),
    ("holes", "fast"): ("muon", 0.004, 16),
    ("holes", "paper"): ("adam", 0.001, 8),
}
STEPS, FINE_TUNING_STEPS, FINE_TUNING_RATE = 14_000, 1500, 0.3
SIMULATED_SHARE = 0.25  # beside the user's frames, so that the model does not forget other dies


def part_of(source: SourceSettings) -> Part | None:
    return (
        part_from_mesh(read_mesh(Path(source.mesh), source.unit, source.length))
        if source.mesh
        else None
    )


def sheet_of(source: SourceSettings) -> Sheet | None:
    return (
        sheet_from_mesh(read_mesh(Path(source.mesh), source.unit, source.length))
        if source.mesh
        else None
    )


def begin(
    job: str,
    kind: type[Kind],
    presets: dict[str, Any],
    settings: TrainSettings,
    source: SourceSettings,
    data: DataSettings,
    **sizes: Any,
) -> tuple[Kind, Run]:
    """The network to train, with the weights that it starts from, and the run's plan."""
    if settings.without and settings.without not in SWITCHES[job]:
        raise SettingsError(f"without must be one of {', '.join(SWITCHES[job])} for {job}")
    own = (source.mesh or data.data) and settings.preset == "fast" and not settings.without
    base = (
        load_model(kind, settings.model)
        if not settings.from_scratch and (settings.model or own)
        else None
    )
    architecture = base.network.architecture if base else presets[settings.preset]
    torch.manual_seed(source.seed)
    network = kind(replace(architecture, **SWITCHES[job].get(settings.without, {}), **sizes))
    if base:
        fresh = network.state_dict()
        fitting = {
            name: w
            for name, w in base.network.state_dict().items()
            if name in fresh and fresh[name].shape == w.shape
        }
        network.load_state_dict(fitting, strict=False)
    optimizer, rate, batch = RECIPES[job, settings.preset]
    origin = {
        key: Path(value).name if key in ("mesh", "data", "params") else value
        for key, value in (asdict(source) | asdict(data)).items()
        if value and key not in ("points", "effects", "pitch", "families")
    }
    origin |= {"fallen": settings.fallen} if settings.fallen else {}
    origin |= {"batch": settings.batch or batch, "started_from": base.sha256 if base else "scratch"}
    steps = settings.steps or (FINE_TUNING_STEPS if base else STEPS)
    return network, Run(
        steps,
        optimizer,
        settings.rate or rate * (FINE_TUNING_RATE if base else 1),
        source.seed,
        origin,
    )


def train_forging(
    settings: TrainSettings, source: ForgingSource, data: DataSettings, out: Path
) -> None:
    device = local_device(choose_device(settings))
    names = (
        load_model(PBNet, settings.model).network.architecture.classes
        if settings.model
        else CLASSES
    )
    frames = LabelledFrames(data, source.unit, names) if data.data else None
    if min(settings.workspace, default=1) < 0.1 or max(settings.workspace, default=1) > 3.5:
        raise SettingsError("workspace must be three sizes from 0.1 to 3.5 m")
    sizes: dict[str, Any] = {"classes": frames.classes.names if frames else CLASSES}
    sizes |= {"workspace": settings.workspace} if settings.workspace else {}
    if frames and sizes["classes"] != CLASSES and not frames.die:
        sizes["change"] = False  # no example would teach it what a die file means for these classes
    network, run = begin("forging", PBNet, pbnet_sizes.PRESETS, settings, source, data, **sizes)
    batch = run.data["batch"]
    simulated = forging_data.simulated(
        source.seed,
        batch,
        replace(CONDITIONS[source.conditions], fallen=settings.fallen),
        network.architecture,
        part_of(source),
    )
    own = (
        forging_data.labelled(frames, np.array(network.architecture.workspace)) if frames else None
    )
    share = SIMULATED_SHARE * (sizes["classes"] == CLASSES)

    def mixed(rng: Generator, step: int) -> Example:
        if not own:
            return simulated(rng, step)
        return simulated(rng, int(step * share)) if rng.random() < share else own(rng, step)

    train(network, forging_data.lessons(mixed, network.architecture, batch), run, out, device)


def train_holes(settings: TrainSettings, source: HoleSource, data: DataSettings, out: Path) -> None:
    device = local_device(choose_device(settings))
    pitch = chbs_sizes.CHBSArchitecture.pitch
    network, run = begin("holes", CHBSNet, chbs_sizes.PRESETS, settings, source, data, pitch=pitch)
    paths = files_of(Path(data.data)) if data.data else []
    own = hole_data.simulated(source.seed, sheet_of(source))
    general = hole_data.simulated(source.seed)

    def scans(number: int) -> Scan:
        # One part has few look-alikes, so most scans stay general.
        if number % 4:
            return general(number)
        return read_scan(paths[number // 4 % len(paths)], source.unit) if paths else own(number)

    lessons = hole_data.lessons(scans, network.architecture, run.data["batch"])
    train(network, lessons, run, out, device)
