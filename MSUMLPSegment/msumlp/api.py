"""The Python interface. Every function raises `MsumlpError`, with a plain message, for input that it cannot use."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import SimpleITK as sitk

from msumlp.errors import MsumlpError, file_errors_in_words
from msumlp.evaluation.results import Evaluation
from msumlp.files import PathLike
from msumlp.imaging.itk import scan_from_itk, to_itk
from msumlp.imaging.markups import read_roi
from msumlp.imaging.read import read_scan
from msumlp.imaging.write import output_paths, write_labels
from msumlp.inference.folder_results import CaseOutcome
from msumlp.inference.scans import joined, segment_scan
from msumlp.inference.segmenter import Options, open_segmenter
from msumlp.models.store import Model, load_model
from msumlp.training.job import TrainingJob, TrainingMonitor

Source: TypeAlias = PathLike | sitk.Image


@file_errors_in_words()
def segment(
    image: Source | Sequence[Source],
    model: PathLike | Model,
    output: PathLike | None = None,
    *,
    device: str = "auto",
    roi: PathLike | None = None,
    mirror: bool = False,
    force: bool = False,
    series: int | None = None,
    pixel_mm: float | None = None,
) -> sitk.Image:
    """Segment one scan. The model stays warm for the next call.

    Args:
        image: A file, a DICOM series folder or a SimpleITK image; for a model with several channels, a list of them.
        model: A name, a folder, a zip, or what `load_model` returned.
        output: A file to write as well; its ending picks the format.
        device: `auto`, `cpu`, `cuda:N` or `mps`.
        roi: A Slicer markups file with the region to segment.
        mirror: Average over mirrored copies: slower, and a little more accurate.
        force: Run a scan that does not look like the model's kind.
        series: The number of the DICOM series, where a folder has several.
        pixel_mm: The pixel size of a picture.

    Returns:
        The label map on the input's grid; 4D for an input with several frames.

    Example:
        >>> labels = segment("cine.nii.gz", "heart-mri", "cine.seg.nrrd")  # doctest: +SKIP
    """
    model = load_model(model)
    sources: list[Any] = list(image) if isinstance(image, list | tuple) else [image]
    if not sources or not all(isinstance(source, str | os.PathLike | sitk.Image) for source in sources):
        raise MsumlpError("Give a scan as a path or a SimpleITK image, or as a list with one of those per channel.")
    scans = [scan_from_itk(s) if isinstance(s, sitk.Image) else read_scan(Path(s), series) for s in sources]
    scan = joined(scans, model.card.input, pixel_mm)
    if output:
        output_paths(Path(output), scan, len(scan.frames))
    for note in scan.notes:
        warnings.warn(note, stacklevel=2)
    options = Options(read_roi(Path(roi)) if roi else None, mirror, force)
    frames = [prediction.label_map for prediction in segment_scan(open_segmenter(model, device), scan, options)]
    if output:
        write_labels(Path(output), frames, scan, model.card.name)
    result = to_itk(np.stack([frame.array for frame in frames]), scan.grid, scan.dimensions)
    if isinstance(sources[0], sitk.Image) and sources[0].GetSize() == result.GetSize() and pixel_mm is None:
        result.CopyInformation(sources[0])
    return result


@file_errors_in_words()
def segment_folder(
    folder: PathLike, model: PathLike | Model, output: PathLike, *, device: str = "auto", force: bool = False
) -> list[CaseOutcome]:
    """Segment every scan below `folder` into `output`, and return the outcomes, the most doubtful first."""
    from msumlp.inference import folder as folders
    from msumlp.inference.folder_inputs import scans_in

    model = load_model(model)
    scans = scans_in(Path(folder), model.card.input_names, Path(output))
    if scans is None:
        raise MsumlpError(f"{folder} is one DICOM scan. Pass it to `segment`.")
    return folders.segment_folder(model, Path(folder), scans, Path(output), device, Options(force=force))


@file_errors_in_words()
def train(
    dataset: PathLike,
    output: PathLike,
    *,
    minutes: float | None = None,
    start: PathLike | Model | None = None,
    recipe: PathLike | None = None,
    monitor: TrainingMonitor | None = None,
    **options: Any,
) -> Model | None:
    """Train a model into the folder `output`, and return it (None on ranks other than the first).

    Args:
        minutes: The wall time of the whole call; 30 unless a recipe or `steps` says otherwise.
        start: A model to fine-tune.
        recipe: A recipe's name or file.
        monitor: Hears of the plan, the curve and the scores.
        options: `network`, `steps`, `device`, `resume`, `names`, `renamed`, `ignore_unlabelled_slices` or `seed`.

    Example:
        >>> train("my-cases", "my-model", start="heart-mri", minutes=10).card.scores.dice  # doctest: +SKIP
    """
    from msumlp.training.run import run_training

    folder = str(load_model(start).folder) if start else None
    options["names"] = {str(value): name for value, name in options.get("names", {}).items()}
    job = TrainingJob(
        str(dataset), str(output), minutes=minutes, start=folder, recipe=str(recipe) if recipe else None, **options
    )
    return run_training(job, monitor or TrainingMonitor())


@file_errors_in_words()
def evaluate(
    dataset: PathLike,
    model: PathLike | Model,
    *,
    report: PathLike | None = None,
    device: str = "auto",
    mirror: bool = False,
) -> Evaluation:
    """Score a model on a labelled dataset. `report` is a folder for the CSV, JSON and HTML files.

    Example:
        >>> evaluate("my-cases", "heart-mri").dice  # doctest: +SKIP
    """
    from msumlp.evaluation.evaluate import evaluate_dataset
    from msumlp.evaluation.report import write_report

    result = evaluate_dataset(open_segmenter(model, device), Path(dataset), mirror=mirror)
    if report:
        write_report(Path(report), result)
    return result
