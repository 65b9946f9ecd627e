"""What a segmentation model thinks around a click. Only that neighbourhood is computed, and it is kept for the next."""

import numpy as np

from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image
from msumlp.inference.prepare import prepare
from msumlp.inference.segmenter import Options, Segmenter, checked_layout
from msumlp.labels import name_key

SLICES_OF_A_2D_MODEL = 5


class Evidence:
    def __init__(self, image: Image, segmenter: Segmenter, options: Options) -> None:
        self.segmenter, self.options = segmenter, options
        self.grid = checked_layout(image, segmenter.card, options).network
        self._prepared = prepare(image, segmenter.card.input, self.grid)
        self._classes = {name_key(label.name): number for number, label in enumerate(segmenter.card.labels, 1)}
        self._kept: tuple[np.ndarray, np.ndarray, Grid] | None = None

    @property
    def unit(self) -> float:
        """The finest length that the model tells apart."""
        return float(self.grid.spacing[1:].mean())

    def margin(self, name: str, point: np.ndarray) -> Image | None:
        """The segment's logit less the best other one. None if the model has no label of that name."""
        number = self._classes.get(name_key(name))
        if number is None:
            return None
        logits, grid = self._logits_around(point)
        return Image((logits[number] - np.delete(logits, number, 0).max(0))[None], grid)

    def _logits_around(self, point: np.ndarray) -> tuple[np.ndarray, Grid]:
        patch = np.array(self.segmenter.card.network.patch)
        size = np.minimum([SLICES_OF_A_2D_MODEL, *patch[1:]] if patch[0] == 1 else patch, self.grid.shape)
        corner = np.clip(self.grid.to_index(point) - (size - 1) / 2, 0, self.grid.shape - size).round().astype(int)
        if self._kept is None or (np.abs(corner - self._kept[0]) > size / 4).any():
            box = tuple(map(slice, corner.tolist(), (corner + size).tolist()))
            logits = self.segmenter.window(self.options).logits(self._prepared[(slice(None), *box)], lambda done: None)
            self._kept = corner, logits, self.grid.cropped(box)
        return self._kept[1:]
