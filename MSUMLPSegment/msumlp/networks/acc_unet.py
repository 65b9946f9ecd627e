"""ACC-UNet, in the form that never builds a wide concatenation.

A 1x1 convolution commutes with nearest-neighbour enlargement, and a convolution of a concatenation is a sum of
convolutions. So each pooled or coarser map is convolved at its own size, and only the narrow result is enlarged.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

ENCODER_K = (3, 3, 3, 2, 1)
DECODER_K = (3, 3, 3, 2)
SKIP_LEVELS = 4


def act(x: Tensor) -> Tensor:
    return F.leaky_relu(x, inplace=True)


def sum_enlarged(pyramid: Sequence[Tensor]) -> Tensor:
    """Add maps that halve in size from first to last, at the size of the first."""
    total = pyramid[-1]
    for finer in reversed(pyramid[:-1]):
        total = finer + F.interpolate(total, scale_factor=2.0)
    return total


class SqueezeExcitation(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, max(channels // 8, 1))
        self.excite = nn.Linear(max(channels // 8, 1), channels)
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, x: Tensor) -> Tensor:
        scale = self.excite(act(self.squeeze(F.adaptive_avg_pool2d(x, 1).flatten(1)))).sigmoid()
        return act(self.norm(x * scale[:, :, None, None]))


class ConvUnit(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, groups: int = 1, excite: bool = True) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups)
        self.norm = nn.BatchNorm2d(outputs)
        self.excitation = SqueezeExcitation(outputs) if excite else nn.Identity()

    def forward(self, *parts: Tensor) -> Tensor:
        """The unit on the concatenation of `parts`, each enlarged to the size of the first."""
        if len(parts) == 1:
            convolved = self.conv(parts[0]).contiguous(memory_format=torch.channels_last)
        else:
            by_size: dict[int, Tensor] = {}
            weights = self.conv.weight.split([int(part.shape[1]) for part in parts], dim=1)
            for part, weight in zip(parts, weights, strict=True):
                size = int(part.shape[-1])
                term = F.conv2d(part, weight, None if by_size else self.conv.bias)
                by_size[size] = by_size[size] + term if size in by_size else term
            convolved = sum_enlarged(list(by_size.values()))
        return self.excitation(act(self.norm(convolved)))


class HANCBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, k: int, expansion: int) -> None:
        super().__init__()
        wide = inputs * expansion
        self.k = k
        self.widen = ConvUnit(inputs, wide, excite=False)
        self.depthwise = ConvUnit(wide, wide, 3, groups=wide, excite=False)
        self.aggregate = ConvUnit((2 * k - 1) * wide, inputs, excite=False)
        self.norm = nn.BatchNorm2d(inputs)
        self.project = ConvUnit(inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        mean = peak = self.depthwise(self.widen(x))
        parts = [mean]
        for _ in range(self.k - 1):
            mean, peak = F.avg_pool2d(mean, 2), F.max_pool2d(peak, 2)
            parts += [mean, peak]
        return self.project(self.norm(self.aggregate(*parts) + x))


class ResidualPath(nn.Module):
    def __init__(self, width: int, repeats: int) -> None:
        super().__init__()
        self.units = nn.ModuleList(ConvUnit(width, width, 3) for _ in range(repeats))
        self.first_norm = nn.BatchNorm2d(width)
        self.second_norm = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        for unit in self.units:
            x = x + unit(x)
        return self.second_norm(act(self.first_norm(x)))


class MLFCLevel(nn.Module):
    def __init__(self, width: int, total_width: int) -> None:
        super().__init__()
        self.gather = ConvUnit(total_width, width)
        self.gather_norm = nn.BatchNorm2d(width)
        self.merge = ConvUnit(2 * width, width)
        self.merge_norm = nn.BatchNorm2d(width)
        self.excitation = SqueezeExcitation(width)

    def forward(self, x: Tensor, maps: Sequence[Tensor]) -> Tensor:
        summary = act(self.gather_norm(self.gather(*maps)))
        return self.excitation(act(self.merge_norm(self.merge(summary, x) + x)))


class MLFC(nn.Module):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.levels = nn.ModuleList(MLFCLevel(width, sum(widths)) for width in widths)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        compiled: list[Tensor] = []
        finer: list[Tensor] = []
        for index, level in enumerate(self.levels):
            finer = [*(F.avg_pool2d(x, 2) for x in finer), maps[index]]
            compiled.append(level(maps[index], finer + maps[index + 1 :]))
        return compiled


class ACCUNet(nn.Module):
    """The defaults are the paper's configuration.

    Args:
        width: Channels of the top level, doubled at each of the four below.
        mlfc_depth: MLFC modules in a row.
        expansion: Expansion factor of the HANC blocks.
        wide_expansion: That of the second decoder block on the third level.
        stride: 2 or 4 runs all levels that much smaller, behind a strided convolution, and enlarges the logits.
    """

    def __init__(
        self,
        channels: int,
        classes: int,
        patch: Sequence[int],
        width: int = 32,
        mlfc_depth: int = 3,
        expansion: int = 3,
        wide_expansion: int = 34,
        stride: int = 1,
    ) -> None:
        super().__init__()
        if patch[0] != 1 or any(length % (16 * stride) for length in patch[1:]):
            raise ValueError(f"the patch {list(patch)} must be one slice with sides divisible by {16 * stride}")
        widths = [width * 2**level for level in range(SKIP_LEVELS + 1)]
        self.stride = stride
        self.stem = nn.Sequential()
        if stride > 1:
            self.stem.extend([nn.Conv2d(channels, width, 2 * stride, stride, stride // 2), nn.BatchNorm2d(width)])
            self.stem.append(nn.LeakyReLU(inplace=True))
        self.encoder = nn.ModuleList(
            nn.Sequential(HANCBlock(before, w, k, expansion), HANCBlock(w, w, k, expansion))
            for before, w, k in zip([width if stride > 1 else channels, *widths], widths, ENCODER_K, strict=False)
        )
        upper = widths[:SKIP_LEVELS]
        self.paths = nn.ModuleList(ResidualPath(w, SKIP_LEVELS - level) for level, w in enumerate(upper))
        self.mlfc = nn.Sequential(*(MLFC(upper) for _ in range(mlfc_depth)))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in upper)
        self.decoder = nn.ModuleList(
            nn.Sequential(
                HANCBlock(2 * w, w, k, expansion), HANCBlock(w, w, k, wide_expansion if level == 2 else expansion)
            )
            for level, (w, k) in enumerate(zip(upper, DECODER_K, strict=True))
        )
        self.heads = nn.ModuleList([nn.Conv2d(width, classes, 1)])

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.stem(x.squeeze(2).contiguous(memory_format=torch.channels_last))  # (batch, channels, height, width)
        skips = []
        for level, path in enumerate(self.paths):
            x = self.encoder[level](x)
            skips.append(path(x))
            x = F.max_pool2d(x, 2)
        x = self.encoder[SKIP_LEVELS](x)
        skips = self.mlfc(skips)
        for level in reversed(range(SKIP_LEVELS)):
            x = self.decoder[level](torch.cat([self.up[level](x), skips[level]], dim=1))
        logits = self.heads[0](x)
        if self.stride > 1:
            logits = F.interpolate(logits, scale_factor=float(self.stride), mode="bilinear")
        return [logits.unsqueeze(2)]
