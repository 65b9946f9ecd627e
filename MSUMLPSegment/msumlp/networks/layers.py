"""Layers that torch has, rearranged so that their channels-last backward pass is fast on a CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight

ONEDNN_THRESHOLD = 20480  # of `use_mkldnn` in torch's Convolution.cpp


def channels_first(x: Tensor) -> Tensor:
    return x.permute(0, 4, 1, 2, 3)


def channels_last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 4, 1).contiguous()


def _misses_onednn(x: Tensor) -> bool:
    """torch gives one small float32 sample to its own 3D kernels, which are slow and drop the channels-last layout."""
    eager_float = x.device.type == "cpu" and x.dtype != torch.bfloat16 and not torch.jit.is_tracing()
    return eager_float and len(x) == 1 and x.shape[:4].numel() <= ONEDNN_THRESHOLD


class InstanceNorm(nn.Module):
    def __init__(self, channels: int, affine: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels)) if affine else None
        self.bias = nn.Parameter(torch.zeros(channels)) if affine else None

    def forward(self, x: Tensor) -> Tensor:
        if torch.jit.is_tracing():  # OpenVINO's compiler crashes on the group norm below
            return F.instance_norm(x, weight=self.weight, bias=self.bias)
        if not self.training:
            return F.group_norm(x, int(x.shape[1]), self.weight, self.bias)
        # The batch norm of one sample is its instance norm, with a backward pass some twenty times faster.
        samples = [x] if len(x) == 1 else x.split(1)
        normed = [F.batch_norm(sample, None, None, self.weight, self.bias, True) for sample in samples]
        return normed[0] if len(normed) == 1 else torch.cat(normed)


class Conv3d(nn.Conv3d):
    """Where torch would be slow, the slices are the batch of a 2D convolution, with their neighbours as channels."""

    def forward(self, input: Tensor) -> Tensor:
        if not _misses_onednn(input):
            return super().forward(input)
        if self.weight.shape[2:].numel() == 1:
            return channels_first(F.linear(channels_last(input), self.weight.flatten(1), self.bias))
        slices, depth, step = channels_last(input).squeeze(0), self.kernel_size[0], self.stride[0]
        if depth > 1 or step > 1:
            padded = F.pad(slices, (0, 0, 0, 0, 0, 0, depth // 2, depth // 2))
            slices = torch.cat([padded[first : first + len(slices) : step] for first in range(depth)], dim=-1)
        weight = self.weight.transpose(1, 2).flatten(1, 2).contiguous(memory_format=torch.channels_last)
        output = F.conv2d(slices.permute(0, 3, 1, 2), weight, self.bias, self.stride[1:], self.padding[1:])
        return channels_first(output.permute(0, 2, 3, 1).contiguous()[None])


class Enlargement(nn.ConvTranspose3d):
    """A transposed convolution whose kernel is its stride, and so a matrix product for each voxel."""

    def __init__(self, inputs: int, outputs: int, stride: tuple[int, int, int]) -> None:
        super().__init__(inputs, outputs, stride, stride)

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not _misses_onednn(input):
            return super().forward(input)
        assert self.bias is not None
        matrix = channels_last(self.weight).flatten(1).T
        cells = F.linear(channels_last(input), matrix, self.bias.repeat(len(matrix) // len(self.bias)))
        cells = cells.unflatten(-1, (*self.stride, -1)).permute(0, 1, 4, 2, 5, 3, 6, 7)
        return channels_first(cells.flatten(5, 6).flatten(3, 4).flatten(1, 2))


class DepthwiseConv3d(nn.Conv3d):
    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 3, padding=1, groups=channels)

    def forward(self, input: Tensor) -> Tensor:
        if self.training and input.device.type == "cpu":
            assert self.bias is not None
            return _Depthwise.apply(input, self.weight.to(input.dtype), self.bias.to(input.dtype))
        return super().forward(input)


class _Depthwise(torch.autograd.Function):
    """oneDNN has no fast gradient for a 3D depthwise convolution, but has one for each 2D plane of its kernel."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return F.conv3d(x, weight, bias, padding=1, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        gradient = gradients[0].contiguous(memory_format=torch.channels_last_3d)
        channels, depth = x.shape[1:3]
        weight_gradient = torch.zeros_like(weight, dtype=torch.promote_types(weight.dtype, torch.float32))
        for slices, slice_gradients in zip(x.transpose(1, 2), gradient.transpose(1, 2), strict=True):
            for plane, shift in enumerate((-1, 0, 1)):
                first, last = max(shift, 0), depth + min(shift, 0)
                if last > first:
                    weight_gradient[:, :, plane] += conv2d_weight(
                        slices[first:last],
                        (channels, 1, 3, 3),
                        slice_gradients[first - shift : last - shift],
                        padding=1,
                        groups=channels,
                    )
        input_gradient = F.conv3d(gradient, weight.flip(2, 3, 4), padding=1, groups=channels)
        return input_gradient, weight_gradient.to(weight.dtype), gradient.sum((0, 2, 3, 4))
