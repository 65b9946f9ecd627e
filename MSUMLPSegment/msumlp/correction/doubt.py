"""Where to look: the places with the most expected error."""

import numpy as np
from scipy import ndimage

from msumlp.imaging.grid import Grid
from msumlp.imaging.resample import resample_image

SPOTS = 20
CELLS = 64
WORTH_A_LOOK = 10  # percent


def doubtful_spots(percent: np.ndarray, grid: Grid) -> list[np.ndarray]:
    """RAS points, the most doubtful first. Smoothing favours doubtful areas over the thin doubt of every border."""
    cell = max(grid.extent.max() / CELLS, grid.spacing.min())
    coarse = grid.resized(np.clip((grid.extent / cell).round(), 1, grid.shape).astype(int).tolist())
    density = ndimage.gaussian_filter(resample_image(percent, grid, coarse), 2 * cell / coarse.spacing)
    reach = np.floor(6 * cell / coarse.spacing).astype(int)
    spots: list[np.ndarray] = []
    while len(spots) < SPOTS and density.max() > 0:
        peak = np.array(np.unravel_index(density.argmax(), density.shape))
        density[tuple(map(slice, np.maximum(peak - reach, 0), peak + reach + 1))] = 0
        box = grid.box_around(coarse.cropped(tuple(map(slice, peak - reach // 4, peak + reach // 4 + 1))).corners)
        if box and percent[box].max() >= WORTH_A_LOOK:
            spots.append(
                grid.cropped(box).to_world(np.array(np.unravel_index(percent[box].argmax(), percent[box].shape)))
            )
    return spots
