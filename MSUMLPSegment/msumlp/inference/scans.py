"""Segmenting all frames of a scan that comes from files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msumlp.errors import MsumlpError
from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Scan, Segment
from msumlp.imaging.masks import read_segments
from msumlp.imaging.read import read_scan, stack_channels, with_pixel_size
from msumlp.inference.prepare import frames_for
from msumlp.inference.segmenter import Options, Prediction, Segmenter, checked_layout, labels_for
from msumlp.labels import Label, default_label, name_key
from msumlp.measurement.segments import Measurement, measure
from msumlp.models.card import InputSpec, ModelCard
from msumlp.progress import Progress, part_of, silent


@dataclass(frozen=True)
class Reading:
    series: int | None = None
    pixel_mm: float | None = None


def read_input(paths: Sequence[Path], spec: InputSpec | None, reading: Reading = Reading()) -> Scan:
    return joined([read_scan(path, reading.series) for path in paths], spec, reading.pixel_mm)


def joined(scans: Sequence[Scan], spec: InputSpec | None, pixel_mm: float | None = None) -> Scan:
    """One scan with the model's channels, from one scan per channel or one that has them all."""
    if pixel_mm is not None:
        scans = [with_pixel_size(scan, pixel_mm) for scan in scans]
    if len({len(scan.frames) for scan in scans}) > 1:
        raise MsumlpError("The channels have different numbers of frames.")
    frames = [stack_channels(images) for images in zip(*(scan.frames for scan in scans), strict=True)]
    scan = replace(scans[0], frames=frames, files=[path for scan in scans for path in scan.files])
    return replace(scan, frames=frames_for(scan, spec)) if spec else scan


def options_on(scan: Scan, options: Options) -> Options:
    return replace(options, roi=options.roi and scan.from_slicer(options.roi))


def read_result(
    path: Path, scan: Scan, card: ModelCard | None, options: Options, stored: Sequence[Label] = ()
) -> list[Segment]:
    """A scan's segmentation, named by the `stored` labels or else the model's."""

    def read(labels: Sequence[Label]) -> list[Segment]:
        return [replace(s, grid=scan.from_slicer(s.grid)) for s in read_segments(path, scan.slicer_grid, list(labels))]

    if stored or not card:
        return read(stored)
    expected = labels_for(scan.frames[0], card, options_on(scan, options))
    # It may have been made with an ROI and be opened without one, or the reverse.
    present = {name_key(segment.label.name) for segment in read([])} if card.sites else set()
    for labels in (expected, card.labels, card.site_labels):
        if any(present & {name_key(x.name), default_label(x.value, 0).name} for x in labels):
            return read(labels)
    return read(expected)


def check_scan(scan: Scan, card: ModelCard, options: Options, name: object) -> None:
    """Refuse an unsuitable scan, by name, before a model is loaded for it."""
    try:
        checked_layout(scan.frames[0], card, options_on(scan, options))
    except MsumlpError as error:
        raise type(error)(f"{name}: {error}") from error


def segment_scan(segmenter: Segmenter, scan: Scan, options: Options, progress: Progress = silent) -> list[Prediction]:
    count, options = len(scan.frames), options_on(scan, options)
    return [
        segmenter.segment(
            frame, options, part_of(progress, n, count, f"Frame {n + 1} of {count}" if count > 1 else None)
        )
        for n, frame in enumerate(scan.frames)
    ]


def measure_scan(scan: Scan, predictions: Sequence[Prediction], roi: Grid | None) -> list[list[Measurement]]:
    roi = roi and scan.from_slicer(roi)
    return [
        [measure(segment, frame, roi) for segment in prediction.label_map.each_segment()]
        for frame, prediction in zip(scan.frames, predictions, strict=True)
    ]
