"""A small U-Net that decides, on one slice, how far a click's fix spreads."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _convolutions(inputs: int, outputs: int, count: int, stride: int = 1) -> nn.Sequential:
    layers = nn.Sequential()
    for index in range(count):
        convolution = nn.Conv2d(outputs if index else inputs, outputs, 3, 1 if index else stride, 1, bias=False)
        layers.extend([convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)])
    return layers


class ClickNet(nn.Module):
    def __init__(
        self, channels: int, classes: int, patch: Sequence[int], widths: Sequence[int] = (16, 32, 48, 64)
    ) -> None:
        super().__init__()
        deeper = list(pairwise(widths))
        self.encoder = nn.ModuleList([_convolutions(channels, widths[0], 1)])
        self.encoder.extend(_convolutions(a, b, 3 if b == widths[-1] else 2, stride=2) for a, b in deeper)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in deeper)
        self.decoder = nn.ModuleList(_convolutions(a, a, 1) for a, _ in deeper)
        self.heads = nn.ModuleList([nn.Conv2d(widths[0], classes, 1)])

    def forward(self, x: Tensor) -> list[Tensor]:
        x, skips = x.squeeze(2).contiguous(memory_format=torch.channels_last), []
        for stage in self.encoder:
            skips.append(x := stage(x))
        for level in reversed(range(len(self.decoder))):
            x = self.decoder[level](skips[level] + F.interpolate(self.narrow[level](x), scale_factor=2.0))
        return [self.heads[0](x).unsqueeze(2)]
