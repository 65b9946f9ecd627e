"""What runs a network, and where the arrays around it live."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

import numpy as np

from msumlp.models.store import Model


class Runtime:
    """Arrays are numpy's here. A subclass may hold them on its device: `xp` then is torch, used as numpy would be."""

    device = "cpu"
    batch = 1
    xp: Any = np

    def run(self, tiles: Any) -> Any:
        """Logits for (tiles, channels, *patch)."""
        raise NotImplementedError

    def put(self, array: np.ndarray) -> Any:
        return array

    def fetch(self, array: Any) -> np.ndarray:
        return array

    def zeros(self, shape: tuple[int, ...]) -> Any:
        return np.zeros(shape, np.float32)

    def step_down(self, error: Exception) -> bool:
        """Whether another try, with less memory, is worth it after `error`."""
        return False


def open_runtime(model: Model, device: str) -> Runtime:
    if device == "cpu" and find_spec("openvino"):
        from msumlp.inference.openvino_runtime import OpenVinoRuntime

        return OpenVinoRuntime(model)
    from msumlp.inference.torch_runtime import TorchRuntime
    from msumlp.models.weights import load_network

    return TorchRuntime(load_network(model.card, model.folder), device, model.card.network.patch)
