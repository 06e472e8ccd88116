"""Ordinary layers, and the stand-ins for PBNet's modules in the paper's Table 3."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def conv(
    inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1, bias: bool = True
) -> nn.Conv2d:
    # Dilation changes nothing in a 1 x 1 kernel, but without it torch's one-thread path does not
    # use oneDNN, and takes half as long again.
    dilation = 2 if size == 1 else 1
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, dilation, groups, bias)


def conv_norm(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Sequential(
        conv(inputs, outputs, size, stride, groups, False), nn.BatchNorm2d(outputs)
    )


def conv_norm_relu(inputs: int, outputs: int, size: int) -> nn.Module:
    return nn.Sequential(conv_norm(inputs, outputs, size), nn.ReLU(inplace=True))


def pooling(inputs: int, outputs: int) -> nn.Module:
    """For DDM."""
    return nn.Sequential(nn.MaxPool2d(2), conv_norm_relu(inputs, outputs, 1))


class ResBlock(nn.Module):
    """For SEM."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(conv_norm_relu(width, width, 3), conv_norm(width, width, 3))

    def forward(self, maps: Tensor) -> Tensor:
        return torch.relu(maps + self.layers(maps))


class JoinedMaps(nn.Module):
    """For MFAM."""

    def __init__(self, high: int, low: int, outputs: int) -> None:
        super().__init__()
        self.high, self.low = conv_norm_relu(high, outputs, 3), conv_norm_relu(low, outputs, 3)
        self.mix = conv(2 * outputs, outputs, 1)

    def forward(self, high: Tensor, low: Tensor) -> Tensor:
        high = functional.interpolate(self.high(high), low.shape[2:], mode="bilinear")
        mixed: Tensor = self.mix(torch.cat([high, self.low(low)], 1))
        return mixed


class JoinedFeatures(nn.Module):
    """For WFFM."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Linear(2 * width, width)

    def forward(self, point: Tensor, bev: Tensor) -> Tensor:
        mixed: Tensor = self.mix(torch.cat([point, bev], 1))
        return mixed
