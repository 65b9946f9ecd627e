"""MS-UMLP as the paper writes it: chunks, permutes and the 4C concatenation. It borrows a fast network's weights."""

import torch
import torch.nn.functional as F


def multi_scale_mlp(mlp, x, axis):
    x, scales = x.movedim(axis, -1), []
    for i, (within, across) in enumerate(zip(mlp.within, mlp.across, strict=True)):
        chunks = F.pad(x, (0, -x.shape[-1] % 2**i)).unflatten(-1, (2**i, -1))
        scales.append(across(within(chunks).transpose(-1, -2)).squeeze(-1))
    return torch.cat(scales, -1).movedim(-1, axis)


def mixing(pair, x, axis):
    return multi_scale_mlp(pair.second, F.gelu(multi_scale_mlp(pair.first, x, axis)), axis)


def block(weights, x):
    spatial = weights.spatial
    local = F.conv3d(x, spatial.depthwise.weight, spatial.depthwise.bias, padding=1, groups=x.shape[1])
    branches = [mixing(pair, local, axis) for axis, pair in enumerate(spatial.axes, 2)]
    u = x + F.instance_norm(spatial.project(torch.cat([*branches, local], 1).movedim(1, -1)).movedim(-1, 1))
    return u + F.instance_norm(mixing(weights.channel, u, 1))


def convolve(layer, x):
    return (F.conv_transpose3d if layer.transposed else F.conv3d)(
        x, layer.weight, layer.bias, layer.stride, layer.padding
    )


def units(sequence, x):
    for unit in sequence:
        x = F.leaky_relu(F.instance_norm(convolve(unit.conv, x), weight=unit.norm.weight, bias=unit.norm.bias))
    return x


def forward(network, x):
    fine = units(network.stem, x)
    x, skips = units(network.embed, fine), []
    for level, stage in enumerate(network.encoder):
        x = units([network.down[level - 1]], x) if level else x
        for weights in stage:
            x = block(weights, x)
        skips.append(x)
    decoded = []
    for stage, skip in zip(network.decoder[::-1], skips[-2::-1], strict=True):
        x = torch.cat([convolve(stage.up, x), skip], 1)
        x = convolve(stage.merge, block(stage.block, x)) if stage.wide else block(stage.block, convolve(stage.merge, x))
        decoded.insert(0, x)
    maps = [F.leaky_relu(convolve(network.expand, x) + fine), *decoded]
    return [convolve(head, features) for head, features in zip(network.heads, maps, strict=False)]
