"""The papers' optimizer recipes, and the one that trains the `fast` presets."""

import torch
from torch import nn


class Recipe:
    """`sgd` is PBNet's, `adam` is CHBS-Net's, and `muon` needs the fewest steps on a CPU."""

    def __init__(self, name: str, network: nn.Module, rate: float) -> None:
        self.name, self.rate = name, rate
        parameters = list(network.parameters())
        self.matrices: list[tuple[torch.Tensor, torch.Tensor]] = []
        self.optimizers: list[torch.optim.Optimizer]
        if name == "sgd":
            self.optimizers = [torch.optim.SGD(parameters, rate, momentum=0.9, weight_decay=0.001)]
        elif name == "adam":
            self.optimizers = [torch.optim.Adam(parameters, rate)]
        else:
            dense = {p for p in parameters if p.dim() > 1 and min(p.shape[:2]) >= 16}
            # Muon takes only matrices, so it gets flat views that share the kernels' memory.
            self.matrices = [(p, p.detach().view(len(p), -1)) for p in parameters if p in dense]
            views = [view for _, view in self.matrices]
            rest = [p for p in parameters if p not in dense]
            self.optimizers = [
                torch.optim.Muon(views, rate, weight_decay=0.02, adjust_lr_fn="match_rms_adamw"),
                torch.optim.AdamW(rest, rate, betas=(0.9, 0.99), weight_decay=0.0),
            ]

    def factor(self, progress: float) -> float:
        if self.name == "sgd":
            return float(0.1 ** int(progress * 3))
        if self.name == "adam":
            return 1.0
        return min((progress + 1e-4) / 0.015, 1.0, (1 - progress) / 0.7 + 0.005)

    def step(self, progress: float) -> None:
        for parameter, view in self.matrices:
            view.grad = None if parameter.grad is None else parameter.grad.reshape(view.shape)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = self.rate * self.factor(progress)
            optimizer.step()
