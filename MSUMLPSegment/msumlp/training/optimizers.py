"""Optimisers and learning-rate schedules."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from msumlp.training.recipe import Regimen

WARM_UP = 0.03
MUON_MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Muon(torch.optim.Optimizer):
    """Momentum whose matrices are orthogonalised before each step.

    torch's own Muon needs release 2.9 and takes no convolutions. This one also handles equal shapes in one product.
    """

    def __init__(self, weights: list[nn.Parameter], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for weight in group["params"]:
            by_shape[weight.shape].append(weight)
        for weights in by_shape.values():
            gradients = torch.stack([weight.grad.flatten(1) for weight in weights])
            momentum = self.state[weights[0]].setdefault("momentum", torch.zeros_like(gradients))
            momentum.lerp_(gradients, 1 - MUON_MOMENTUM)
            updates = _orthogonalised(gradients.lerp_(momentum, MUON_MOMENTUM), self.dtype)
            size = 0.2 * math.sqrt(max(updates.shape[1:]))  # gives steps the size of AdamW's
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.reshape(weight.shape), alpha=-group["lr"] * size)


def _orthogonalised(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT, dtype).mT
    a, b, c = NEWTON_SCHULZ
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype).contiguous()
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def make_optimizers(network: nn.Module, regimen: Regimen, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    weights, rate, decay = list(network.parameters()), regimen.learning_rate, regimen.weight_decay
    if regimen.optimizer == "sgd":
        return [torch.optim.SGD(weights, rate, momentum=0.99, nesterov=True, weight_decay=decay, foreach=True)]
    # Fused steps came to the CPU and to MPS with torch 2.4.
    speed: dict[str, Any] = {"fused": True} if torch.__version__ >= "2.4" else {"foreach": True}
    if regimen.optimizer != "muon":
        kind = torch.optim.Adam if regimen.optimizer == "adam" else torch.optim.AdamW
        return [kind(weights, rate, weight_decay=decay, **speed)]
    heads = set(network.get_submodule("heads").parameters())
    matrices = [w for w in weights if w.ndim > 1 and min(w.shape[:2]) >= 16 and w not in heads]
    rest = set(weights) - set(matrices)
    adamw = torch.optim.AdamW([w for w in weights if w in rest], rate, (0.9, 0.99), weight_decay=0, **speed)
    return [adamw, Muon(matrices, rate, decay, dtype)] if matrices else [adamw]


def learning_rate(regimen: Regimen, done: float) -> float:
    """The rate once the share `done` of the run is over. The papers' schedules have no warm-up."""
    if regimen.decay == "poly":
        return regimen.learning_rate * (1 - done) ** 0.9
    if regimen.decay == "cosine":
        return regimen.learning_rate * (1 + math.cos(math.pi * done)) / 2
    return regimen.learning_rate * min((done + 1e-3) / WARM_UP, 1, (1 - done) / 0.8)
