"""Linear interpolation along one axis as banded matrix products, for numpy arrays and torch tensors alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

BAND = 64


def interpolation_matrix(positions: np.ndarray, length: int, width: float) -> tuple[np.ndarray, slice]:
    """Rows of triangle weights, and the part of the axis that they read."""
    positions = np.clip(positions, 0, length - 1)
    first = max(int(np.floor(positions.min() - width)) + 1, 0)
    stop = min(int(np.ceil(positions.max() + width)), length)
    weights = np.maximum(1 - np.abs(np.arange(first, stop) - positions[:, None]) / width, 0)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32), slice(first, stop)


def interpolate(
    array: Any,
    axis: int,
    positions: np.ndarray,
    width: float = 1.0,
    xp: Any = np,
    put: Callable[[Any], Any] = np.asarray,
) -> Any:
    """Sample float `array` at `positions` along `axis`. A `width` above 1 smooths, against aliasing."""
    before = (slice(None),) * axis
    start = round(float(positions[0]))
    if 0 <= start <= array.shape[axis] - len(positions) and np.array_equal(
        positions, start + np.arange(len(positions))
    ):
        return array[(*before, slice(start, start + len(positions)))]
    bands = []
    for first in range(0, len(positions), BAND):
        weights, read = interpolation_matrix(positions[first : first + BAND], array.shape[axis], width)
        part = array[(*before, read)]
        if axis == array.ndim - 1:
            bands.append(part @ put(weights.T))
        else:
            product = put(weights) @ part.reshape(*part.shape[: axis + 1], -1)
            bands.append(product.reshape(*part.shape[:axis], len(weights), *part.shape[axis + 1 :]))
    return bands[0] if len(bands) == 1 else xp.concatenate(bands, axis)
