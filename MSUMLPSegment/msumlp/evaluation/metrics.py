"""Overlap and surface distances of two masks. The definitions are MONAI's."""

from dataclasses import dataclass

import numpy as np

from msumlp.imaging.grid import Grid, bounding_box
from msumlp.imaging.segment_algebra import mask_dice

SURFACE_TOLERANCE = 2.0  # mm, or pixels in a picture


@dataclass(frozen=True)
class Metrics:
    """None where a figure has no meaning, as for a label that neither mask has."""

    dice: float | None = None
    hd95: float | None = None
    surface_dice: float | None = None
    volume_error: float | None = None  # signed, in percent of the reference
    found_voxels: int = 0
    wanted_voxels: int = 0


def compare_masks(found: np.ndarray, wanted: np.ndarray, grid: Grid, dice_only: bool = False) -> Metrics:
    box = bounding_box(found | wanted)
    if box is None:
        return Metrics()
    found, wanted = found[box], wanted[box]
    size, wanted_size = int(np.count_nonzero(found)), int(np.count_nonzero(wanted))
    dice = mask_dice(found, wanted)
    volume_error = 100 * (size - wanted_size) / wanted_size if wanted_size else None
    if dice_only or not (size and wanted_size):
        return Metrics(dice, None, None if dice_only else 0.0, volume_error, size, wanted_size)
    from scipy.spatial import KDTree

    grid = grid if grid.calibrated else Grid.of_picture(grid.shape)
    first, second = (grid.to_world(np.argwhere(surface(mask, grid))) for mask in (found, wanted))
    there, back = KDTree(second).query(first)[0], KDTree(first).query(second)[0]
    hd95 = float(max(np.percentile(there, 95), np.percentile(back, 95)))
    surface_dice = float(np.mean(np.concatenate([there, back]) <= SURFACE_TOLERANCE + 1e-6))
    return Metrics(dice, hd95, surface_dice, volume_error, size, wanted_size)


def surface(mask: np.ndarray, grid: Grid) -> np.ndarray:
    """Voxels with a face neighbour outside the mask. A single slice has no top or bottom."""
    interior = mask.copy()
    for axis in (axis for axis in range(3) if grid.shape[axis] > 1):
        inner, whole = np.moveaxis(interior, axis, 0), np.moveaxis(mask, axis, 0)
        inner[1:] &= whole[:-1]
        inner[:-1] &= whole[1:]
        inner[[0, -1]] = False
    return mask & ~interior
