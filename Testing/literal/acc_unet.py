"""ACC-UNet with every wide concatenation built. It borrows a fast network's weights."""

import torch
import torch.nn.functional as F

act = F.leaky_relu


def excite(se, x):
    scale = torch.sigmoid(se.excite(act(se.squeeze(x.mean((2, 3))))))
    return act(se.norm(x * scale[:, :, None, None]))


def plain(unit, x):
    return act(unit.norm(unit.conv(x)))


def excited(unit, x):
    return excite(unit.excitation, plain(unit, x))


def hanc(block, x):
    wide = plain(block.depthwise, plain(block.widen, x))
    pooled = [pool(wide, 2**i) for i in range(1, block.k) for pool in (F.avg_pool2d, F.max_pool2d)]
    stacked = torch.cat([wide, *(F.interpolate(each, wide.shape[2:]) for each in pooled)], 1)
    return excited(block.project, block.norm(plain(block.aggregate, stacked) + x))


def resized(x, like):
    factor = x.shape[-1] // like.shape[-1]
    return F.avg_pool2d(x, factor) if factor else F.interpolate(x, like.shape[2:])


def mlfc(module, maps):
    compiled = []
    for level, x in zip(module.levels, maps, strict=True):
        summary = act(level.gather_norm(excited(level.gather, torch.cat([resized(m, x) for m in maps], 1))))
        merged = excited(level.merge, torch.cat([summary, x], 1))
        compiled.append(excite(level.excitation, act(level.merge_norm(merged + x))))
    return compiled


def forward(network, x):
    x, skips = x.squeeze(2), []
    for level, (first, second) in enumerate(network.encoder):
        x = hanc(second, hanc(first, F.max_pool2d(x, 2) if level else x))
        skips.append(x)
    for level, path in enumerate(network.paths):
        for unit in path.units:
            skips[level] = skips[level] + excited(unit, skips[level])
        skips[level] = path.second_norm(act(path.first_norm(skips[level])))
    skips = skips[:4]
    for module in network.mlfc:
        skips = mlfc(module, skips)
    for level in (3, 2, 1, 0):
        first, second = network.decoder[level]
        x = hanc(second, hanc(first, torch.cat([network.up[level](x), skips[level]], 1)))
    return [network.heads[0](x).unsqueeze(2)]
