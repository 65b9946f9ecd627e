"""Gaussian-weighted sliding window that holds one slab of logits at a time."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from msumlp.inference.runtime import Runtime

SLICES_PER_SLAB = 16
# A class whose logit is this far below the best one, everywhere in a region, has no say there.
PLAUSIBLE_GAP = 5.0

Corner = tuple[int, ...]


def tile_starts(length: int, tile: int) -> list[int]:
    """Evenly spread starts that overlap by at least half."""
    count = math.ceil(max(length - tile, 0) / max(tile / 2, 1)) + 1
    return np.linspace(0, max(length - tile, 0), count).round().astype(int).tolist()


def covering_starts(starts: list[int], tile: int) -> list[int]:
    """The fewest of `starts` that leave no gap."""
    chosen = starts[:1]
    while chosen[-1] != starts[-1]:
        chosen.append(max(start for start in starts if start <= chosen[-1] + tile))
    return chosen


def gaussian(patch: Sequence[int]) -> np.ndarray:
    z, y, x = (np.exp(-0.5 * ((np.arange(n) - (n - 1) / 2) / (n / 8)) ** 2) for n in patch)
    return (z[:, None, None] * y[:, None] * x).astype(np.float32)


class SlidingWindow:
    """Tiles that just cover a slab come first. The overlapping rest run only where those saw something."""

    def __init__(
        self, runtime: Runtime, patch: Sequence[int], classes: int, mirror_axes: Sequence[int] = (), skip: bool = True
    ) -> None:
        self.runtime, self.patch, self.classes, self.skip = runtime, tuple(patch), classes, skip
        axes = [axis + 2 for axis in mirror_axes]
        self.mirrors = [flip for n in range(1, len(axes) + 1) for flip in itertools.combinations(axes, n)]
        self.weights = runtime.put(gaussian(patch))

    def logits(self, image: np.ndarray, on_progress: Callable[[float], None]) -> np.ndarray:
        """All at once, for a region that is known to be small."""
        return np.concatenate([self.runtime.fetch(slab).copy() for slab in self.slabs(image, on_progress)], 1)

    def slabs(self, image: np.ndarray, on_progress: Callable[[float], None]) -> Iterator[Any]:
        """Finished (classes, slices, rows, columns) logits, from the first slice to the last."""
        missing = [max(tile - length, 0) for tile, length in zip(self.patch, image.shape[1:], strict=True)]
        z, y, x = (slice(gap // 2, gap // 2 + length) for gap, length in zip(missing, image.shape[1:], strict=True))
        if any(missing):
            image = np.pad(image, [(0, 0), *((gap // 2, gap - gap // 2) for gap in missing)])
        starts = list(map(tile_starts, image.shape[1:], self.patch))
        group = SLICES_PER_SLAB if self.patch[0] == 1 and self.runtime.batch > 1 else 1
        layers = [starts[0][first : first + group] for first in range(0, len(starts[0]), group)]
        depth = self.patch[0] + len(layers[0]) - 1
        total = self.runtime.zeros((self.classes + 1, depth, *image.shape[2:]))  # the last channel sums the weights
        for number, layer in enumerate(layers):
            top = layer[0]
            slab = self.runtime.put(image[:, top : top + depth])
            for done in self._add_layer(slab, total, [start - top for start in layer], starts[1:]):
                on_progress((number + done) / len(layers))
            finished = (layers[number + 1][0] if number + 1 < len(layers) else image.shape[1]) - top
            ready = total[:, max(z.start - top, 0) : min(z.stop - top, finished), y, x]
            ready[:-1] /= ready[-1]
            yield ready[:-1]
            for row in range(depth if number + 1 < len(layers) else 0):
                total[:, row] = total[:, row + finished] if row + finished < depth else 0

    def _add_layer(self, slab: Any, total: Any, depths: list[int], starts: list[list[int]]) -> Iterator[float]:
        everything = list(itertools.product(depths, *starts))
        cover = list(itertools.product(depths, *map(covering_starts, starts, self.patch[1:])))
        for done in self._add_tiles(slab, total, cover):
            yield done / len(everything)
        rest = sorted(set(everything) - set(cover))
        if rest and self.skip:
            best = self.runtime.xp.amax(total[1:-1], 0)
            found = self.runtime.fetch(best > total[0])
            rest = [corner for corner in rest if found[self._core(corner, found.shape)].any()]
        for done in self._add_tiles(slab, total, rest):
            yield (len(cover) + done / len(rest) * (len(everything) - len(cover))) / len(everything)

    def _core(self, corner: Corner, shape: Sequence[int]) -> tuple[slice, ...]:
        """The tile less its rim, where its Gaussian weight counts for little beside a neighbour's."""
        rims = [0, *(tile // 6 for tile in self.patch[1:])]
        return tuple(
            slice(start + rim * (start > 0), start + tile - rim * (start + tile < length))
            for start, tile, rim, length in zip(corner, self.patch, rims, shape, strict=True)
        )

    def _add_tiles(self, slab: Any, total: Any, corners: Sequence[Corner]) -> Iterator[int]:
        for first in range(0, len(corners), self.runtime.batch):
            boxes = [
                (slice(None), *(slice(start, start + tile) for start, tile in zip(corner, self.patch, strict=True)))
                for corner in corners[first : first + self.runtime.batch]
            ]
            for box, logits in zip(boxes, self._predict(self.runtime.xp.stack([slab[b] for b in boxes])), strict=True):
                logits *= self.weights
                total[box][:-1] += logits
                total[box][-1] += self.weights
            yield first + len(boxes)

    def _predict(self, tiles: Any) -> Any:
        if not self.mirrors:
            return self.runtime.run(tiles)
        flip = self.runtime.xp.flip
        total = self.runtime.run(tiles) * 1
        for axes in self.mirrors:
            total += flip(self.runtime.run(self.runtime.xp.stack(list(flip(tiles, axes)))), axes)
        return total / (len(self.mirrors) + 1)
