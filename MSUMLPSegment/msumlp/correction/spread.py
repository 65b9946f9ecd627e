"""Spreading a fix over its slice, then from slice to slice for as long as the click network carries it on."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from msumlp.correction.window import Window

# From the window, a slice's index and that slice's inputs, to the logit that each pixel should be as the click wants.
Decide = Callable[[Window, int, np.ndarray], np.ndarray]
BORDER_GAP = 4  # voxels


def spread(window: Window, decide: Decide, given: np.ndarray | None = None) -> np.ndarray:
    """The voxels to change. `given` is a fix of the starting slice that the user has made already."""
    known = window.situation
    free = ~known.settled & ~known.held_back
    seeded = np.zeros(free.shape, bool)
    seeded[tuple(known.seeds.T)] = True
    fix = np.zeros(free.shape, bool)

    def logits_of(index: int, previous: int | None = None, previous_fix: np.ndarray | None = None) -> np.ndarray:
        return window.enlarge(decide(window, index, window.inputs(index, previous, previous_fix)))

    def joined(index: int, logits: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """Only what touches the seeds or the previous slice's fix, so distant regions are left alone."""
        wanted = ((logits > 0) & free[index]) | seeded[index]
        # A border that is a little off is a chain of slivers, so short gaps along it are crossed.
        border = ndimage.maximum_filter(known.settled[index], 3) & free[index]
        islands, count = ndimage.label(wanted | (border & ndimage.maximum_filter(wanted, BORDER_GAP + 1)))
        touched = np.bincount(islands[anchors | seeded[index]], minlength=count + 1) > 0
        return wanted & touched[islands]

    first_logits = (
        logits_of(window.start) if given is None else np.where(given | known.settled[window.start], 2.0, -2.0)
    )
    fix[window.start] = joined(window.start, first_logits, seeded[window.start]) if given is None else given
    for way, end in ((1, len(fix) - 1), (-1, 0)):
        previous, previous_logits = window.start, first_logits
        while previous != end and (fix[previous].any() or seeded[previous::way].any()):
            index = previous + way * min(window.stride, abs(end - previous))
            logits = logits_of(index, previous, fix[previous])
            for between in range(previous + way, index + way, way):
                share = (between - previous) / (index - previous)
                anchors = ndimage.binary_dilation(fix[between - way])
                fix[between] = joined(between, share * logits + (1 - share) * previous_logits, anchors)
            previous, previous_logits = index, logits
    return fix & ~known.settled
