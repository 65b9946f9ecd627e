"""From an image to labels on that image's own grid."""

from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from pathlib import Path

import numpy as np

from msumlp.devices import resolve_device
from msumlp.errors import NeedsRoiError
from msumlp.files import PathLike
from msumlp.imaging.grid import Grid, bounding_box, transform
from msumlp.imaging.image import Image, LabelMap, label_dtype
from msumlp.imaging.resample import resample_labels
from msumlp.inference.cleanup import clean_up
from msumlp.inference.focus import focus
from msumlp.inference.labelling import Labeller, doubt_table
from msumlp.inference.layout import Layout, lay_out
from msumlp.inference.prepare import check_channels, prepare
from msumlp.inference.runtime import Runtime, open_runtime
from msumlp.inference.sites import place
from msumlp.inference.sliding_window import SlidingWindow
from msumlp.inference.suitability import check_suitability, outgrows_crops
from msumlp.labels import Label
from msumlp.models.card import ModelCard
from msumlp.models.store import MODEL_FILES, Model, load_model
from msumlp.progress import Progress, part_of, silent


@dataclass(frozen=True)
class Options:
    roi: Grid | None = None
    mirror: bool = False  # average over the mirrorings that the model was trained with
    force: bool = False
    doubt: bool = False
    shortcuts: bool = True  # False runs every tile, as a check on the shortcuts


@dataclass(frozen=True)
class Region:
    layout: Layout
    labels: list[Label]  # for the network's classes, in their order


@dataclass(frozen=True, eq=False)
class Prediction:
    label_map: LabelMap
    closeness: np.ndarray | None
    temperature: float

    @property
    def doubt(self) -> np.ndarray:
        """Each voxel's chance of being wrong, in percent."""
        assert self.closeness is not None
        return (100 * doubt_table(self.temperature)).round().astype(np.uint8)[self.closeness]

    @property
    def doubt_score(self) -> float:
        """The expected number of wrong voxels, against that number plus the segments' size. Nothing found gives 1."""
        assert self.closeness is not None
        wrong = float(doubt_table(self.temperature)[self.closeness[self.closeness > 0]].sum())
        found = np.count_nonzero(self.label_map.array)
        return wrong / (wrong + found) if found else 1.0


def checked_layout(image: Image, card: ModelCard, options: Options) -> Layout:
    check_channels(image, card.input)
    layout = lay_out(image, card, options.roi)
    if not options.force:
        check_suitability(image, layout.upright, card, options.roi is not None)
    return layout


def labels_for(image: Image, card: ModelCard, options: Options) -> list[Label]:
    """The labels that a result for this scan has."""
    return card.site_labels if _needs_sites(lay_out(image, card, options.roi), card, options) else card.labels


def _needs_sites(layout: Layout, card: ModelCard, options: Options) -> bool:
    return bool(card.sites) and not options.roi and outgrows_crops(layout.upright, card)


@dataclass(frozen=True)
class Segmenter:
    card: ModelCard
    runtime: Runtime

    def segment(self, image: Image, options: Options = Options(), progress: Progress = silent) -> Prediction:
        progress("Preparing the scan", 0)
        regions = self.regions(image, options)
        parts = [
            self._segment(image, region, options, part_of(progress, number, len(regions), None))
            for number, region in enumerate(regions)
        ]
        values = reduce(np.maximum, (values for values, _ in parts))
        closeness = reduce(np.maximum, (c for _, c in parts if c is not None)) if options.doubt else None
        labels = [label for region in regions for label in region.labels]
        return Prediction(LabelMap(values, image.grid, labels), closeness, self.card.doubt_temperature)

    def regions(self, image: Image, options: Options) -> list[Region]:
        """The scan or its ROI; for a scan that outgrows the model's crops, the model's sites."""
        card, layout = self.card, checked_layout(image, self.card, options)

        def classify(grid: Grid) -> np.ndarray:
            return self._segment(image, Region(Layout(grid, grid), card.labels), Options(), silent, grid)[0]

        if _needs_sites(layout, card, options):
            try:
                return [Region(place(image, card, site, classify), site.labels) for site in card.sites]
            except NeedsRoiError:
                if not options.force:
                    raise
        return [Region(layout, card.labels)]

    def _segment(
        self, image: Image, region: Region, options: Options, progress: Progress, onto: Grid | None = None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The labels' values and their closeness, on the image's grid unless another is given."""
        layout, onto = region.layout, onto or image.grid
        labeller = self._label(prepare(image, self.card.input, layout.network), layout, options, progress)
        progress("Cleaning up", 0.97)
        classes, closeness = labeller.classes, labeller.closeness
        if options.roi:
            _clear_outside(classes, labeller.grid, options.roi)
        numbers = {label.value: number for number, label in enumerate(self.card.labels, 1)}
        clean_up(classes, [replace(rule, labels=[numbers[v] for v in rule.labels]) for rule in self.card.cleanup])
        table = np.array([0, *(label.value for label in region.labels)], label_dtype(region.labels))
        values = table[classes] if (table != np.arange(len(table))).any() else classes
        return (
            resample_labels(values, labeller.grid, onto, smooth=True),
            None if closeness is None else resample_labels(closeness, labeller.grid, onto),
        )

    def window(self, options: Options) -> SlidingWindow:
        card, mirror_axes = self.card, self.card.mirror_axes if options.mirror else self.card.always_mirrored
        return SlidingWindow(self.runtime, card.network.patch, len(card.labels) + 1, mirror_axes, options.shortcuts)

    def _label(self, array: np.ndarray, layout: Layout, options: Options, progress: Progress) -> Labeller:
        def report(done: float) -> None:
            progress("Segmenting", 0.96 * done)

        compact_ml = self.card.expects.compact_ml if options.shortcuts else None
        while True:
            try:
                window = self.window(options)
                found = focus(window, array, layout.network, compact_ml, report) if compact_ml else None
                labeller = Labeller(layout.cropped(found[0]) if found else layout, self.runtime, options.doubt)
                labeller.consume([self.runtime.put(found[1])] if found else window.slabs(array, report))
                return labeller
            except RuntimeError as error:
                if not self.runtime.step_down(error):
                    raise


def _clear_outside(values: np.ndarray, grid: Grid, roi: Grid) -> None:
    """A rotated ROI fills only part of its bounding box."""
    box = bounding_box(values)
    if box is None:
        return
    to_roi = grid.cropped(box).index_map(roi)
    for k, plane in enumerate(values[box]):
        j, i = np.nonzero(plane)
        outside = np.abs(transform(to_roi, np.stack([np.full_like(j, k), j, i], 1))).max(1, initial=0) > 0.5001
        plane[j[outside], i[outside]] = 0


def open_segmenter(model: PathLike | Model, device: str = "auto") -> Segmenter:
    """The last models stay warm, for as long as their files do not change."""
    model = load_model(model)
    stamps = tuple((status.st_mtime_ns, status.st_size) for status in ((model.folder / n).stat() for n in MODEL_FILES))
    return Segmenter(model.card, _warm_runtime(model.folder, resolve_device(device), stamps))


@lru_cache(maxsize=3)
def _warm_runtime(folder: Path, device: str, stamps: object) -> Runtime:
    return open_runtime(load_model(folder), device)
