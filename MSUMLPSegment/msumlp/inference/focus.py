"""For anatomy that is one piece and fits in a patch: find it, centre a patch on it, and leave the rest of the scan."""

from collections.abc import Callable

import numpy as np

from msumlp.imaging.grid import Box, Grid, bounding_box
from msumlp.inference.cleanup import islands
from msumlp.inference.sliding_window import SlidingWindow

TRIES = 3
CENTRED = 0.06  # of the patch
SMALLEST_SHARE = 0.6  # of the smallest training case


def focus(
    window: SlidingWindow, array: np.ndarray, grid: Grid, smallest_ml: float, on_progress: Callable[[float], None]
) -> tuple[Box, np.ndarray] | None:
    """The box and its logits. None unless what is found is whole and convincing; the whole scan must then be tiled."""
    size = np.minimum(grid.shape[1:], window.patch[1:])
    room = grid.shape[1:] - size
    corner = room // 2
    for attempt in range(TRIES):
        box = (slice(0, grid.shape[0]), *map(slice, corner.tolist(), (corner + size).tolist()))
        logits = window.logits(array[(slice(None), *box)], on_progress)
        classes = logits.argmax(0)
        numbers, sizes = islands(classes > 0)
        if not sizes.any():
            return None
        largest = numbers == sizes.argmax()
        low, high = np.array([(part.start, part.stop) for part in (bounding_box(largest) or box)[1:]]).T
        centred = np.clip(corner + (low + high - size) // 2, 0, room)
        if (np.abs(centred - corner) <= CENTRED * size).all() or attempt == TRIES - 1:
            cut = ((low == 0) & (corner > 0)) | ((high == size) & (corner < room))
            large = sizes.max() * grid.voxel_size / 1000 >= SMALLEST_SHARE * smallest_ml
            complete = len(np.unique(classes[largest])) == len(logits) - 1
            return (box, logits) if large and complete and not cut.any() else None
        corner = centred
    return None
