"""Turning slabs of logits into labels at the scan's own resolution, as they come."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from msumlp.imaging.grid import bounding_box
from msumlp.imaging.resample import axis_positions
from msumlp.imaging.separable import interpolate
from msumlp.inference.layout import Layout
from msumlp.inference.runtime import Runtime
from msumlp.inference.sliding_window import PLAUSIBLE_GAP

CHUNK_VALUES = 2**23
CLOSENESS_PER_LOGIT = 255 / PLAUSIBLE_GAP


class Labeller:
    """Logits are interpolated before the argmax, but only for the classes and the region that are in question.

    `closeness` is 255 where the two best classes tie, and falls to 0 where they are `PLAUSIBLE_GAP` apart.
    """

    def __init__(self, layout: Layout, runtime: Runtime, with_closeness: bool) -> None:
        self.runtime, self.grid = runtime, layout.upright
        self.classes = np.zeros(layout.upright.shape, np.uint8)
        self.closeness = np.zeros(layout.upright.shape, np.uint8) if with_closeness else None
        positions = axis_positions(layout.upright, layout.network)
        self.positions = [p.clip(0, length - 1) for p, length in zip(positions, layout.network.shape, strict=True)]
        self.growth = max(self.classes.size / np.prod(layout.network.shape), 1)

    def consume(self, slabs: Iterable[Any]) -> None:
        xp, previous, read, written = self.runtime.xp, None, 0, 0
        for slab in slabs:
            values_per_slice = self.growth * slab.shape[0] * slab.shape[2] * slab.shape[3]
            step = max(int(CHUNK_VALUES / values_per_slice), 1)
            for first in range(0, slab.shape[1], step):
                new = slab[:, first : first + step]
                chunk = new if previous is None else xp.concatenate([previous, new], 1)
                read += new.shape[1]
                stop = int(np.searchsorted(self.positions[0], read - 1, side="right"))
                if stop > written:
                    self._label(chunk, read - chunk.shape[1], slice(written, stop))
                previous, written = new[:, -1:] * 1, stop

    def _label(self, logits: Any, top: int, slices: slice) -> None:
        xp = self.runtime.xp
        plausible = logits[1:] > xp.amax(logits, 0) - PLAUSIBLE_GAP
        region = bounding_box(self.runtime.fetch(plausible.any(0).any(0)), 1)
        if region is None:
            return
        present = [0, *(1 + np.flatnonzero(self.runtime.fetch(plausible.reshape(len(plausible), -1).any(1)))).tolist()]
        logits = logits[:, :, region[0], region[1]][present]
        logits = interpolate(logits, 1, self.positions[0][slices] - top, 1, xp, self.runtime.put)
        box = [slices]
        for axis, part in enumerate(region, 1):
            along = self.positions[axis]
            box.append(slice(np.searchsorted(along, part.start), np.searchsorted(along, part.stop - 1, side="right")))
            if box[axis].start >= box[axis].stop:
                return
            logits = interpolate(logits, axis + 1, along[box[axis]] - part.start, 1, xp, self.runtime.put)
        best, second, winner = logits[0], None, self.runtime.put(np.zeros(logits.shape[1:], np.uint8))
        for index, candidate in zip(present[1:], logits[1:], strict=True):
            winner = xp.maximum(winner, (candidate > best) * self.runtime.put(np.array([index], np.uint8)))
            if self.closeness is not None:
                loser = xp.minimum(best, candidate)
                second = loser if second is None else xp.maximum(second, loser)
            best = xp.maximum(best, candidate)
        self.classes[tuple(box)] = self.runtime.fetch(winner)
        if self.closeness is not None:
            self.closeness[tuple(box)] = self.runtime.fetch((255 - (best - second) * CLOSENESS_PER_LOGIT).clip(0, 255))


def doubt_table(temperature: float) -> np.ndarray:
    """The chance that a voxel is wrong, for each level of closeness."""
    chance = 1 / (1 + np.exp((255 - np.arange(256)) / CLOSENESS_PER_LOGIT / temperature))
    chance[0] = 0
    return chance
