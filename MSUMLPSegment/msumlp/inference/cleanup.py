"""Dropping stray islands, as a model's card asks."""

import numpy as np

from msumlp.imaging.grid import Box, bounding_box
from msumlp.models.card import Cleanup


def islands(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's island, counting from 1, and the size of each island at its own index."""
    from scipy import ndimage

    numbers, _ = ndimage.label(mask, np.ones((3,) * mask.ndim))
    return numbers, np.bincount(numbers[mask], minlength=1)


def clean_up(values: np.ndarray, rules: list[Cleanup]) -> None:
    box: Box | None = bounding_box(values) if rules else None
    if box is None:
        return
    part = values[box]
    for rule in rules:
        mask = np.isin(part, rule.labels) if len(rule.labels) > 1 else part == rule.labels[0]
        if inner := bounding_box(mask):
            numbers, sizes = islands(mask[inner])
            if len(sizes) > 2:
                part[inner][mask[inner] & (sizes < rule.smallest_share * sizes.max())[numbers]] = 0
