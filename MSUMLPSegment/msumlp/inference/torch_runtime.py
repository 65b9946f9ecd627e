"""Running a network in torch. On CUDA, tiles are batched, and accumulation and resampling stay on the device."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import nn

from msumlp.errors import DeviceError
from msumlp.inference.runtime import Runtime

BATCH_VOXELS = {"cuda": 2**22, "mps": 2**20, "cpu": 2**17}


def mixed_precision(device: str, dtype: torch.dtype) -> AbstractContextManager[Any]:
    return nullcontext() if dtype == torch.float32 else torch.autocast(torch.device(device).type, dtype)


class TorchRuntime(Runtime):
    def __init__(
        self, network: nn.Module, device: str, patch: tuple[int, int, int], dtype: torch.dtype | None = None
    ) -> None:
        self.device, self._kind = device, torch.device(device).type
        self.dtype = dtype or (torch.float16 if self._kind == "cuda" else torch.float32)
        self.network = network.to(device).eval()
        self.batch = min(max(BATCH_VOXELS[self._kind] // math.prod(patch), 1), 32)
        self.xp = torch if self._kind == "cuda" else np

    def run(self, tiles: Any) -> Any:
        with torch.no_grad(), mixed_precision(self.device, self.dtype):
            logits = self.network(torch.as_tensor(tiles).to(self.device))[0].float()
        return logits if self.xp is torch else logits.cpu().numpy()

    def put(self, array: np.ndarray) -> Any:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device) if self.xp is torch else array

    def fetch(self, array: Any) -> np.ndarray:
        return array.cpu().numpy() if self.xp is torch else array

    def zeros(self, shape: tuple[int, ...]) -> Any:
        return torch.zeros(shape, device=self.device) if self.xp is torch else super().zeros(shape)

    def step_down(self, error: Exception) -> bool:
        if isinstance(error, NotImplementedError) and self._kind == "mps":
            raise DeviceError(
                "Apple's GPU lacks an operation of this network. Update torch, or use the CPU."
            ) from error
        if not (isinstance(error, RuntimeError) and "out of memory" in str(error)):
            return False
        if self.batch > 1:
            self.batch //= 2
        elif self.xp is torch:
            self.xp = np
        else:
            raise DeviceError(
                f"{self.device} has too little free memory for this model. Close programs that use it, or use the CPU."
            ) from error
        return True
