"""The spacing, patch, network size and batch that a budget can train.

Short runs gain more from steps than from size, so the budget is first divided into enough steps, and each step then
gets the largest patch and network that it can afford.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from msumlp.models.card import Triple

WANTED_STEPS = 3000
LARGEST_PATCH = 128**3
THICK_RATIO = 2.5
MAX_COARSENING = 2.5
# (width, cost per voxel against the smallest, further options), from small to the papers' size
MS_UMLP_SIZES: list[tuple[int, float, dict[str, Any]]] = [
    (16, 1, {"blocks": 1, "max_width": 128}),
    (24, 2.2, {"blocks": 2, "max_width": 192}),
    (32, 4, {}),
]
ACC_UNET_SIZES: list[tuple[int, float, dict[str, Any]]] = [
    (16, 1.3, {"mlfc_depth": 1, "expansion": 2, "wide_expansion": 2, "stride": 2}),
    (16, 7, {"mlfc_depth": 2, "wide_expansion": 3}),
    (32, 30, {}),
]


@dataclass(frozen=True)
class Geometry:
    """Typical lengths in the dataset, along (slice, row, column)."""

    spacing: np.ndarray
    extent: np.ndarray
    anatomy: np.ndarray  # the labels' bounding box

    @property
    def thick(self) -> bool:
        return bool(self.spacing[0] > THICK_RATIO * self.spacing[1:].max())


@dataclass(frozen=True)
class Size:
    spacing: Triple | None
    patch: tuple[int, int, int]
    options: dict[str, Any]
    batch: int


def triple(values: np.ndarray) -> Triple:
    a, b, c = (float(f"{value:.4g}") for value in values)
    return a, b, c


def strides_for(patch: np.ndarray, spacing: np.ndarray, levels: int) -> list[list[int]]:
    """An axis is halved while it is long enough, and not much coarser than the finest."""
    strides: list[list[int]] = []
    while len(strides) < levels:
        long_enough = patch >= (6 if levels > 4 else 10)
        halved = long_enough & (spacing < 2 * spacing[long_enough].min(initial=np.inf))
        if not halved.any():
            break
        strides.append((1 + halved).tolist())
        patch, spacing = patch / strides[-1], spacing * strides[-1]
    return strides or [[1, 1, 1]]


def size_ms_umlp(
    geometry: Geometry, budget: float, memory: float, spacing: Triple | None, patch: tuple[int, int, int] | None
) -> Size:
    """`budget` is what the whole run can process and `memory` what one step can, in voxels of the smallest network."""
    per_step = float(np.clip(budget / WANTED_STEPS, 60_000, memory))
    wanted = np.minimum(geometry.extent, np.maximum(1.35 * geometry.anatomy, 96 * geometry.spacing.min()))
    steps = np.array(spacing) if spacing else geometry.spacing
    needed = 2 * min(math.prod(patch or wanted / steps), LARGEST_PATCH)
    base, cost, options = next((s for s in MS_UMLP_SIZES[::-1] if needed * s[1] <= per_step), MS_UMLP_SIZES[0])
    affordable = min(per_step / cost, LARGEST_PATCH)
    if spacing is None:
        coarsest = steps.min() * (MAX_COARSENING if affordable < LARGEST_PATCH else 1.5)
        while math.prod(wanted / steps) > 1.5 * affordable and steps.min() < coarsest:
            steps = np.maximum(steps, 1.04 * steps.min())
    lengths = np.array(patch, float) if patch else np.maximum(wanted / steps, 1)
    while not patch and math.prod(lengths) > 1.15 * affordable:
        lengths[np.argmax(lengths * steps * (lengths > 8))] *= 0.96
    strides = strides_for(lengths, steps, 5 if base == 32 else 4)
    multiple = np.prod(strides, axis=0)
    d, h, w = patch or (np.ceil(lengths / multiple - 0.3).clip(1) * multiple).astype(int).tolist()
    kernel = [1 if steps[0] > THICK_RATIO * steps[1:].max() else 3, 3, 3]
    batch = int(np.clip(per_step / cost / (d * h * w), 1, 8))
    return Size(triple(steps), (d, h, w), {"base": base, "strides": strides, "kernel": kernel, **options}, batch)


def size_acc_unet(
    geometry: Geometry,
    budget: float,
    memory: float,
    whole: bool,
    spacing: Triple | None,
    patch: tuple[int, int, int] | None,
) -> Size:
    """With `whole`, each picture is scaled to the patch."""
    batch, per_step = 8, float(np.clip(budget / WANTED_STEPS, 50_000, memory))
    width, cost, options = next(
        (
            size
            for size in ACC_UNET_SIZES[::-1]
            if batch * (128 if size[0] * size[1] < 30 else 192) ** 2 * size[1] <= per_step
        ),
        ACC_UNET_SIZES[0],
    )
    pixels = geometry.extent[1:] / geometry.spacing[1:]
    side = int(np.clip(32 * round(min(math.sqrt(per_step / cost / batch), pixels.max()) / 32), 64, 256))
    if spacing is None and not whole:
        # A patch should show a good part of the picture, or of the anatomy in it.
        zoom = np.clip(geometry.anatomy[1:].max() / geometry.spacing[1:].max() / (2 * side), 1, MAX_COARSENING)
        spacing = triple(geometry.spacing * [1, zoom, zoom])
    return Size(spacing, patch or (1, side, side), {"width": width, **options}, batch)
