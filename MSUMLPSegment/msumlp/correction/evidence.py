"""What a segmentation model thinks around a click. Only that neighbourhood is computed, and it is kept for the next."""

import numpy as np

from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image
from msumlp.inference.prepare import prepare
from msumlp.inference.segmenter import Options, Segmenter
from msumlp.labels import name_key

SLICES_OF_A_2D_MODEL = 5


class Evidence:
    def __init__(self, image: Image, segmenter: Segmenter, options: Options) -> None:
        self.segmenter, self.options = segmenter, options
        regions = segmenter.regions(image, options)
        self._grids = [region.layout.network for region in regions]
        self._prepared = [prepare(image, segmenter.card.input, grid) for grid in self._grids]
        self._places = {
            name_key(label.name): (index, number)
            for index, region in enumerate(regions)
            for number, label in enumerate(region.labels, 1)
        }
        self._kept: dict[int, tuple[np.ndarray, np.ndarray, Grid]] = {}

    @property
    def unit(self) -> float:
        """The finest length that the model tells apart."""
        return float(self._grids[0].spacing[1:].mean())

    def margin(self, name: str, point: np.ndarray) -> Image | None:
        """The segment's logit less the best other one. None if the model has no label of that name."""
        if name_key(name) not in self._places:
            return None
        region, number = self._places[name_key(name)]
        logits, grid = self._logits_around(region, point)
        return Image((logits[number] - np.delete(logits, number, 0).max(0))[None], grid)

    def _logits_around(self, region: int, point: np.ndarray) -> tuple[np.ndarray, Grid]:
        patch, grid = np.array(self.segmenter.card.network.patch), self._grids[region]
        size = np.minimum([SLICES_OF_A_2D_MODEL, *patch[1:]] if patch[0] == 1 else patch, grid.shape)
        corner = np.clip(grid.to_index(point) - (size - 1) / 2, 0, grid.shape - size).round().astype(int)
        if region not in self._kept or (np.abs(corner - self._kept[region][0]) > size / 4).any():
            box = tuple(map(slice, corner.tolist(), (corner + size).tolist()))
            part = self._prepared[region][(slice(None), *box)]
            self._kept[region] = (
                corner,
                self.segmenter.window(self.options).logits(part, lambda _: None),
                grid.cropped(box),
            )
        return self._kept[region][1:]
