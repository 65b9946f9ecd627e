"""Varying a normalised (channels, slices, rows, columns) patch as scanners and protocols do."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from msumlp.imaging.separable import interpolate
from msumlp.models.card import InputSpec
from msumlp.training.recipe import Augmentation


def vary_intensity(patch: Tensor, chances: Augmentation, rng: np.random.Generator, spec: InputSpec) -> Tensor:
    def per_channel(low: float, high: float) -> Tensor:
        values = rng.uniform(low, high, len(patch))
        if spec.colour:  # colours move mostly together
            values = 0.7 * rng.uniform(low, high) + 0.3 * values
        return patch.new_tensor(values).view(-1, 1, 1, 1)

    axes = range(2 if spec.keep_slices else 1, 4)
    if rng.random() < chances.bias_field and not spec.channels[0].window:
        knots = patch.new_tensor(rng.normal(0, 0.2, (1, 1, 2, 3, 3)))
        field = F.interpolate(knots, patch.shape[1:], mode="trilinear", align_corners=True)[0].exp()
        patch = (patch - patch.min()) * field + patch.min()
    if rng.random() < chances.blur:
        width = rng.uniform(1.2, 2.4)  # a triangle as wide as a Gaussian of sigma 0.5 to 1
        for axis in axes:
            patch = _along(patch, axis, np.arange(patch.shape[axis]) + 1e-3, width)
    if rng.random() < chances.low_resolution:
        zoom = rng.uniform(0.5, 1)
        for axis in axes:
            length = patch.shape[axis]
            fewer = max(round(zoom * length), 1)
            patch = _along(
                _along(patch, axis, np.linspace(0, length - 1, fewer)), axis, np.linspace(0, fewer - 1, length)
            )
    if rng.random() < chances.noise:
        patch = patch + patch.new_tensor(rng.standard_normal(patch.shape, np.float32)) * rng.uniform(0, 0.25)
    if rng.random() < chances.brightness:
        patch = patch * per_channel(0.75, 1.25) + per_channel(-0.2, 0.2)
    if rng.random() < chances.contrast:
        patch = ((patch - patch.mean()) * per_channel(0.75, 1.25) + patch.mean()).clamp(patch.min(), patch.max())
    for sign, chance in ((-1, chances.inverted_gamma), (1, chances.gamma)):
        if rng.random() < chance:
            patch = sign * _gamma(sign * patch, per_channel(*np.log(chances.gamma_range)).exp())
    return patch


def _along(patch: Tensor, axis: int, positions: np.ndarray, width: float = 1) -> Tensor:
    return interpolate(patch, axis, positions, width, torch, patch.new_tensor)


def _gamma(patch: Tensor, power: Tensor) -> Tensor:
    """Keeps the patch's mean and deviation."""
    bent = ((patch - patch.min()) / (patch.max() - patch.min() + 1e-6)) ** power
    return (bent - bent.mean()) / (bent.std() + 1e-6) * patch.std() + patch.mean()
