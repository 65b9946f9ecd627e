"""Cross-entropy plus Dice, with deep supervision."""

import torch
import torch.nn.functional as F
from torch import Tensor, distributed

from msumlp.datasets.cases import IGNORED


def supervised_loss(outputs: list[Tensor], target: Tensor, per_image: bool) -> Tensor:
    """Each coarser output weighs half as much: 4/7, 2/7 and 1/7 for three."""
    total = outputs[0].new_zeros((), dtype=torch.float32)
    for level, logits in enumerate(outputs):
        coarse = F.interpolate(target[:, None].float(), logits.shape[2:], mode="nearest-exact") if level else target
        total = total + 2.0**-level * _loss(logits.float().contiguous().flatten(2), coarse.flatten(1), per_image)
    return total / (2 - 2.0 ** (1 - len(outputs)))


def _loss(logits: Tensor, target: Tensor, per_image: bool) -> Tensor:
    """A patch may lack a class, so Dice is taken over the whole batch unless each sample is a whole picture."""
    wanted = (target[:, None] == torch.arange(logits.shape[1], device=logits.device)[:, None]).float()
    log_chances = logits.log_softmax(1)
    chances = log_chances[:, 1:].exp() * (target != IGNORED)[:, None]
    sums = torch.stack([(chances * wanted[:, 1:]).sum(2), chances.sum(2) + wanted[:, 1:].sum(2)])
    if not per_image:
        sums = sums.sum(1)
        if distributed.is_available() and distributed.is_initialized():
            sums = _summed_over_ranks(sums)
    return -(log_chances * wanted).sum() / target.numel() + 1 - ((2 * sums[0] + 1) / (sums[1] + 1)).mean()


def _summed_over_ranks(local: Tensor) -> Tensor:
    """Ranks average their gradients, so each one's own share is scaled up to keep the sum."""
    total = local.detach().clone()
    distributed.all_reduce(total)
    return total + distributed.get_world_size() * (local - local.detach())
