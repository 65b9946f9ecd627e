"""Layers that torch has, rearranged so that their channels-last backward pass is fast on a CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight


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
