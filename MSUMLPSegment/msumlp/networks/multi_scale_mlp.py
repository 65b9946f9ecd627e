"""The multi-scale MLP of MS-UMLP, folded to one matrix."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def scale_count(length: int) -> int:
    return 2 if length < 24 else 3 if length < 256 else 4


class MultiScaleMLP(nn.Module):
    """A linear map over one axis. Scale i reads the axis as 2**i chunks, zero-padded at the end."""

    def __init__(self, length: int) -> None:
        super().__init__()
        scales = min(scale_count(length), length)
        features = [length // scales] * scales
        features[0] += length % scales
        self.length = length
        self.within = nn.ModuleList(nn.Linear(-(-length // 2**i), f) for i, f in enumerate(features))
        self.across = nn.ModuleList(nn.Linear(2**i, 1) for i in range(scales))
        for i, across in enumerate(self.across):
            # The default draw can leave a scale's only weight near zero, which silences the scale.
            nn.init.constant_(across.get_parameter("weight"), 2 ** (-i / 2))
            nn.init.zeros_(across.get_parameter("bias"))

    def folded(self) -> tuple[Tensor, Tensor]:
        """The (length, length) matrix and the bias that equal all scales together."""
        rows, biases = [], []
        for within, across in zip(self.within, self.across, strict=True):
            assert isinstance(within, nn.Linear) and isinstance(across, nn.Linear)
            kron = across.weight[:, :, None] * within.weight[:, None, :]  # (features, chunks, chunk)
            rows.append(kron.flatten(1)[:, : self.length])
            biases.append(within.bias * across.weight.sum() + across.bias)
        return torch.cat(rows), torch.cat(biases)

    def forward(self, x: Tensor, axis: int = -1) -> Tensor:
        """Mix contiguous `x` along `axis` with one matrix product and no permute."""
        matrix, bias = self.folded()
        if axis == -1:
            return F.linear(x, matrix, bias)
        columns = x.flatten(axis + 1).flatten(0, axis - 1)  # (before, length, after)
        if torch.jit.is_tracing():
            # OpenVINO keeps a constant left operand in float32, and converts every activation to match.
            matrix = matrix + 0 * columns[0, 0, 0]
            return (matrix @ columns + bias[:, None]).view(x.shape)
        return torch.baddbmm(bias[:, None], matrix.expand(len(columns), -1, -1), columns).view(x.shape)
