"""MS-UMLP. Inside the blocks tensors are (batch, depth, height, width, channels)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from msumlp.networks.layers import Conv3d, DepthwiseConv3d, Enlargement, InstanceNorm, channels_first, channels_last
from msumlp.networks.multi_scale_mlp import MultiScaleMLP

SUPERVISED_OUTPUTS = 3
# Decoder levels this wide have small maps, so their block can afford the whole concatenation.
WIDE_MERGE_FROM = 256


def _triple(values: Sequence[int]) -> tuple[int, int, int]:
    depth, height, width = values
    return depth, height, width


class AxisMixing(nn.Module):
    def __init__(self, length: int, axis: int) -> None:
        super().__init__()
        self.axis = axis
        self.first = MultiScaleMLP(length)
        self.second = MultiScaleMLP(length)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(F.gelu(self.first(x, self.axis)), self.axis)


class SpatialMixing(nn.Module):
    def __init__(self, channels: int, shape: Sequence[int]) -> None:
        super().__init__()
        self.depthwise = DepthwiseConv3d(channels)
        self.axes = nn.ModuleList(AxisMixing(length, axis) for axis, length in enumerate(shape, 1))
        self.project = nn.Linear(4 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        local = channels_last(self.depthwise(channels_first(x)))
        # A projection of a concatenation is a sum of projections, so 4C is never built.
        *weights, identity = self.project.weight.chunk(4, dim=1)
        mixed = F.linear(local, identity, self.project.bias)
        for mix, weight in zip(self.axes, weights, strict=True):
            mixed += F.linear(mix(local), weight)
        return mixed


class DwMSMLPBlock(nn.Module):
    def __init__(self, channels: int, shape: Sequence[int]) -> None:
        super().__init__()
        self.spatial = SpatialMixing(channels, shape)
        self.channel = AxisMixing(channels, -1)
        self.norm = InstanceNorm(channels, affine=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.norm(channels_first(self.spatial(channels_last(x))))
        return x + self.norm(channels_first(self.channel(channels_last(x))))


class ConvUnit(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: Sequence[int], stride: Sequence[int]) -> None:
        super().__init__()
        d, h, w = kernel
        self.conv = Conv3d(inputs, outputs, (d, h, w), _triple(stride), (d // 2, h // 2, w // 2), bias=False)
        self.norm = InstanceNorm(outputs, affine=True)

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(self.norm(self.conv(x).contiguous(memory_format=torch.channels_last_3d)), inplace=True)


class DecoderStage(nn.Module):
    def __init__(self, deeper: int, width: int, shape: Sequence[int], stride: Sequence[int]) -> None:
        super().__init__()
        self.wide = width >= WIDE_MERGE_FROM
        self.up = Enlargement(deeper, width, _triple(stride))
        self.merge = Conv3d(2 * width, width, 1)
        self.block = DwMSMLPBlock(2 * width if self.wide else width, shape)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        x = torch.cat([self.up(x), skip], dim=1)
        return self.merge(self.block(x)) if self.wide else self.block(self.merge(x))


class MSUMLP(nn.Module):
    """The defaults are the paper's configuration.

    Args:
        base: Width of the embedding; the first stage has twice as many channels.
        strides: The embedding's stride, then one per encoder stage.
        blocks: Blocks per encoder stage and in the bottleneck.
        kernel: The embedding's kernel; (1, 3, 3) for thick slices.
    """

    def __init__(
        self,
        channels: int,
        classes: int,
        patch: Sequence[int],
        base: int = 32,
        strides: Sequence[Sequence[int]] = ((2, 2, 2),) * 5,
        blocks: int = 2,
        max_width: int = 320,
        kernel: Sequence[int] = (3, 3, 3),
    ) -> None:
        super().__init__()
        widths = [min(base * 2 ** (level + 1), max_width) for level in range(len(strides))]
        shapes, shape = [], list(patch)
        for stride in strides:
            if any(length % step for length, step in zip(shape, stride, strict=True)):
                raise ValueError(f"the patch {list(patch)} is not divisible by the strides")
            shape = [length // step for length, step in zip(shape, stride, strict=True)]
            shapes.append(shape)
        one = (1, 1, 1)
        self.stem = nn.Sequential(ConvUnit(channels, base, kernel, one), ConvUnit(base, base, kernel, one))
        self.embed = nn.Sequential(ConvUnit(base, base, kernel, strides[0]), ConvUnit(base, widths[0], kernel, one))
        self.encoder = nn.ModuleList(
            nn.Sequential(*(DwMSMLPBlock(width, shape) for _ in range(blocks)))
            for width, shape in zip(widths, shapes, strict=True)
        )
        levels = range(len(widths) - 1)
        self.down = nn.ModuleList(ConvUnit(widths[i], widths[i + 1], (3, 3, 3), strides[i + 1]) for i in levels)
        self.decoder = nn.ModuleList(DecoderStage(widths[i + 1], widths[i], shapes[i], strides[i + 1]) for i in levels)
        self.expand = Enlargement(widths[0], base, _triple(strides[0]))
        self.heads = nn.ModuleList(Conv3d(w, classes, 1) for w in [base, *widths[:-1]][:SUPERVISED_OUTPUTS])

    def forward(self, x: Tensor) -> list[Tensor]:
        """Logits at full size, followed in training by the coarser supervised ones."""
        fine = self.stem(x)
        maps = [self.encoder[0](self.embed(fine))]
        for level, down in enumerate(self.down, 1):
            maps.append(self.encoder[level](down(maps[-1])))
        for level in reversed(range(len(self.decoder))):
            maps[level] = self.decoder[level](maps[level + 1], maps[level])
        maps.insert(0, F.leaky_relu(self.expand(maps[0]) + fine, inplace=True))
        outputs = len(self.heads) if self.training else 1
        return [self.heads[level](maps[level]) for level in range(outputs)]
