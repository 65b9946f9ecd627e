"""A network with its optimisers and its averaged weights: everything that a step changes."""

import copy

import torch
from torch import Tensor, nn

from msumlp.errors import MsumlpError
from msumlp.inference.torch_runtime import mixed_precision
from msumlp.training.hardware import as_on_first_rank, compute_dtype, keep_freed_memory, ranks
from msumlp.training.loss import supervised_loss
from msumlp.training.optimizers import learning_rate, make_optimizers
from msumlp.training.recipe import Regimen

MAX_BAD_STEPS = 20
AVERAGE_EVERY = 4
AVERAGE_SPAN = 0.03  # of the steps so far
GRADIENT_LIMIT = 12.0


class DivergedError(MsumlpError):
    pass


class Learner:
    def __init__(self, network: nn.Module, regimen: Regimen, device: str, per_image_dice: bool) -> None:
        self.regimen, self.device, self.per_image_dice = regimen, device, per_image_dice
        self.dtype = compute_dtype(device)
        keep_freed_memory()
        if ranks() > 1 and device.startswith("cuda"):
            network = nn.SyncBatchNorm.convert_sync_batchnorm(network)
        self.network = network.to(device).train()
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.optimizers = make_optimizers(
            network, regimen, torch.bfloat16 if self.dtype == torch.bfloat16 else torch.float32
        )
        self._parallel = nn.parallel.DistributedDataParallel(network) if ranks() > 1 else network
        self._weights = list(network.parameters())
        self._statistics = [buffer for buffer in network.buffers() if buffer.is_floating_point()]
        self._averaged = [*self.average.parameters(), *(b for b in self.average.buffers() if b.is_floating_point())]
        self._loss_scale = 1024.0 if self.dtype == torch.float16 else 1.0
        self._bad_steps = 0

    def step(self, images: Tensor, target: Tensor, number: int, done: float) -> float | None:
        """Returns the loss, or None if it was not finite and the step was skipped."""
        with mixed_precision(self.device, self.dtype):
            outputs = self._parallel(images.to(self.device))
        loss = supervised_loss(outputs, target.to(self.device), self.per_image_dice)
        (loss * self._loss_scale).backward()
        gradients = [weight.grad for weight in self._weights if weight.grad is not None]
        norm = torch.stack(torch._foreach_norm(gradients)).norm().item() / self._loss_scale
        finite = as_on_first_rank(norm < float("inf") and bool(loss.isfinite()))
        if finite:
            if norm > GRADIENT_LIMIT or self._loss_scale != 1:
                torch._foreach_mul_(gradients, GRADIENT_LIMIT / max(norm, GRADIENT_LIMIT) / self._loss_scale)
            for optimizer in self.optimizers:
                optimizer.param_groups[0]["lr"] = learning_rate(self.regimen, done)
                optimizer.step()
            self._bad_steps = 0
            if number % AVERAGE_EVERY == 0 or number < 100:
                self._average(min(AVERAGE_EVERY / (AVERAGE_SPAN * number + 1), 1))
        else:
            self._recover()
        for weight in self._weights:
            weight.grad = None
        return loss.item() if finite else None

    @torch.no_grad()
    def _average(self, share: float) -> None:
        torch._foreach_lerp_(self._averaged, [*self._weights, *self._statistics], share)

    @torch.no_grad()
    def _recover(self) -> None:
        """The forward pass has already spoilt the batch norms' statistics."""
        for statistic, good in zip(self._statistics, self._averaged[len(self._weights) :], strict=True):
            statistic.copy_(good)
        self._loss_scale = max(self._loss_scale / 2, 1)
        self._bad_steps += 1
        if self._bad_steps >= MAX_BAD_STEPS:
            raise DivergedError(f"The loss was not finite {MAX_BAD_STEPS} times in a row, so training stopped early.")

    def state(self) -> dict[str, Tensor]:
        tensors = {f"network/{name}": tensor for name, tensor in self.network.state_dict().items()}
        tensors |= {f"average/{name}": tensor for name, tensor in self.average.state_dict().items()}
        for number, optimizer in enumerate(self.optimizers):
            for index, entries in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{number}/{index}/{key}": tensor for key, tensor in entries.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.network.load_state_dict(under(tensors, "network"))
        self.average.load_state_dict(under(tensors, "average"))
        for number, optimizer in enumerate(self.optimizers):
            state: dict[int, dict[str, Tensor]] = {}
            for name, tensor in under(tensors, f"optimizer{number}").items():
                index, key = name.split("/")
                weight = optimizer.param_groups[0]["params"][int(index)]
                # A fused step walks raw memory, so its state must be laid out as the weight is.
                laid_out = torch.empty_like(weight).copy_(tensor) if tensor.shape == weight.shape else tensor
                state.setdefault(int(index), {})[key] = laid_out
            optimizer.load_state_dict({**optimizer.state_dict(), "state": state})


def under(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name[len(prefix) + 1 :]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}/")}
