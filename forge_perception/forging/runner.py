"""A frozen PBNet's forward pass on one frame's sample."""

import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor

from forge_perception.arrays import Array
from forge_perception.forging.view import MAX_SAMPLE
from forge_perception.models.script import inference


class Runner:
    """Points (N, 3) to scores (N, classes) and BEV maps. Call it under `inference()`."""

    def __init__(self, network: Any) -> None:
        self.network = network

    def __call__(self, points: Array) -> tuple[Tensor, Tensor]:
        frame = torch.zeros(len(points), dtype=torch.long)
        scores, maps = self.network(torch.from_numpy(points), frame)
        return scores, maps


class CudaRunner(Runner):
    """Replays one recorded graph, because launching the kernels takes longer than running them.

    A graph has one size. Points are repeated to fill it, which changes no cell's maximum.
    """

    def __init__(self, network: Any, device: torch.device) -> None:
        super().__init__(network)
        self.graph, self.lock = torch.cuda.CUDAGraph(), threading.Lock()
        with inference():
            self.points = torch.zeros(MAX_SAMPLE, 3, device=device)
            self.frame = torch.zeros(MAX_SAMPLE, dtype=torch.long, device=device)
            for _ in range(2):  # cuDNN chooses its kernels, which it cannot while recorded
                self.network(self.points, self.frame)
            with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):
                self.scores, self.maps = self.network(self.points, self.frame)

    def __call__(self, points: Array) -> tuple[Tensor, Tensor]:
        with self.lock:
            self.points.copy_(torch.from_numpy(np.resize(points, (MAX_SAMPLE, 3))))
            self.graph.replay()
            return self.scores[: len(points)].clone(), self.maps.clone()


def runner_for(network: Any, device: torch.device) -> Runner:
    return CudaRunner(network, device) if device.type == "cuda" else Runner(network)
