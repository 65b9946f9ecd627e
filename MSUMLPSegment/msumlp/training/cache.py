"""Prepared cases on disk. They are memory-mapped when drawn, so a dataset may be larger than memory."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from msumlp.datasets.cases import IGNORED
from msumlp.imaging.image import Image
from msumlp.imaging.resample import resample_labels
from msumlp.inference.layout import lay_out
from msumlp.inference.prepare import prepare
from msumlp.models.card import ModelCard

LOCATIONS_PER_CLASS = 500


@dataclass(frozen=True, eq=False)
class CachedCase:
    image_file: Path
    classes_file: Path
    locations: list[np.ndarray]  # some voxels of each class that is present, as indices into the image
    darkest: float

    def open(self) -> tuple[np.ndarray, np.ndarray]:
        return np.load(self.image_file, mmap_mode="r"), np.load(self.classes_file, mmap_mode="r")


def cache_case(image: Image, classes: np.ndarray, card: ModelCard, stem: Path) -> CachedCase:
    layout = lay_out(image, card)
    # Labels stay up to twice as fine as the image, so that a turned patch gets its borders right.
    shape = np.clip(layout.upright.shape, None, 2 * np.array(layout.network.shape))
    if card.input.keep_slices:
        shape[0] = layout.network.shape[0]
    classes = resample_labels(classes, image.grid, layout.upright.resized(shape.tolist()))
    labelled = np.flatnonzero((classes != 0) & (classes != IGNORED))
    values, locations = classes.ravel()[labelled], []
    for value in np.unique(values):
        chosen = np.random.default_rng(0).choice(labelled[values == value], LOCATIONS_PER_CLASS)
        indices = np.stack(np.unravel_index(chosen, classes.shape), 1)
        locations.append(((indices + 0.5) * layout.network.shape / classes.shape - 0.5).astype(np.float32))
    voxels = prepare(image, card.input, layout.network)
    cached = CachedCase(
        stem.with_suffix(".image.npy"), stem.with_suffix(".classes.npy"), locations, float(voxels.min())
    )
    np.save(cached.image_file, voxels.astype(np.float16))
    np.save(cached.classes_file, classes[None])
    return cached
