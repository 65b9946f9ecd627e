"""Combining segments that are each cropped to their own voxels. The panel imports this."""

from collections.abc import Callable, Sequence

import numpy as np

from msumlp.imaging.grid import Grid
from msumlp.imaging.image import LabelMap, Segment, cropped_segment, label_dtype
from msumlp.imaging.resample import resample_labels


def mask_on(segment: Segment, grid: Grid) -> np.ndarray:
    return resample_labels(segment.mask, segment.grid, grid).astype(bool, copy=False)


def combined(first: Segment, second: Segment, operation: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Segment:
    """`operation` on both masks, on the lattice of the first, with the label of the first."""
    used = [segment for segment in (first, second) if segment.mask.any()] or [first]
    indices = first.grid.to_index(np.concatenate([segment.grid.corners for segment in used])).round(2)
    grid = first.grid.cropped(
        tuple(map(slice, np.ceil(indices.min(0)).astype(int), np.ceil(indices.max(0)).astype(int)))
    )
    return cropped_segment(first.label, operation(mask_on(first, grid), mask_on(second, grid)), grid)


def without(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first & ~second


def mask_dice(first: np.ndarray, second: np.ndarray) -> float:
    """Of two masks on one grid, which are not both empty."""
    return 2 * int(np.count_nonzero(first & second)) / int(np.count_nonzero(first) + np.count_nonzero(second))


def emptied(segment: Segment) -> Segment:
    return Segment(segment.label, np.zeros((1, 1, 1), bool), segment.grid.cropped((slice(0, 1),) * 3))


def flattened(segments: Sequence[Segment], grid: Grid) -> LabelMap:
    """Where segments overlap, the smaller one wins."""
    labels = [segment.label for segment in segments]
    array = np.zeros(grid.shape, label_dtype(labels))
    for segment in sorted(segments, key=lambda segment: -np.count_nonzero(segment.mask)):
        if box := grid.box_around(segment.grid.corners):
            array[box][mask_on(segment, grid.cropped(box))] = segment.label.value
    return LabelMap(array, grid, labels)
