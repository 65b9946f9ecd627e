"""Segmenting a folder of scans with one warm model. A rerun goes on where the last one ended."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from msumlp.errors import CancelledError, DeviceError, MsumlpError, UnsuitableScanError, plain_message
from msumlp.files import visible_files, write_csv, write_text
from msumlp.imaging.image import Segment
from msumlp.imaging.write import write_labels, write_segments
from msumlp.inference.folder_inputs import FolderInput
from msumlp.inference.folder_results import VOLUMES_FILE, CaseOutcome
from msumlp.inference.scans import Reading, measure_scan, read_input, segment_scan
from msumlp.inference.segmenter import Options, Segmenter, open_segmenter
from msumlp.measurement.segments import CSV_HEADER, measure
from msumlp.models.card import ModelCard
from msumlp.models.store import MODEL_FILES, Model, sha256
from msumlp.progress import Progress, part_of, silent
from msumlp.records import from_json, read_json, to_json

JOURNAL = ".msumlp"


def segment_folder(
    model: Model,
    folder: Path,
    scans: list[FolderInput],
    output: Path,
    device: str = "auto",
    options: Options = Options(),
    reading: Reading = Reading(),
    progress: Progress = silent,
) -> list[CaseOutcome]:
    """Returns this rank's share of the scans, the most doubtful first."""
    if not scans:
        raise MsumlpError(f"{folder} holds no scans.")
    if output.is_file() or (output.exists() and output.samefile(folder)):
        raise MsumlpError(f"{output} must be a folder other than the input, since results take their inputs' names.")
    segmenter, options = open_segmenter(model, device), replace(options, doubt=True)
    settings = [[sha256(model.folder / name) for name in MODEL_FILES], reading, options.mirror]
    settings.append(options.roi.affine.tolist() if options.roi else None)
    own, outcomes = scans[int(os.environ.get("RANK", 0)) :: int(os.environ.get("WORLD_SIZE", 1))], []
    (output / JOURNAL).mkdir(parents=True, exist_ok=True)
    try:
        for number, scan in enumerate(own):
            report = part_of(progress, number, len(own), f"Scan {number + 1} of {len(own)}")
            report("", 0)
            earlier = _journal_entry(output, scan)
            try:
                outcome = _segment_one(segmenter, scan, output, earlier, str(settings), options, reading, report)
            except (CancelledError, DeviceError):
                raise
            except Exception as error:
                problem, checksum = plain_message(error), earlier.checksum if earlier else ""
                outcome = CaseOutcome(
                    list(map(str, scan.paths)),
                    scan.result,
                    problem=problem,
                    unsuitable=isinstance(error, UnsuitableScanError),
                    checksum=checksum,
                )
            write_text(_journal_path(output, scan), to_json(outcome))
            outcomes.append(outcome)
    finally:
        _write_volumes(output, scans)
    return sorted(outcomes, key=lambda outcome: -(outcome.doubt or 0))


def _segment_one(
    segmenter: Segmenter,
    source: FolderInput,
    output: Path,
    earlier: CaseOutcome | None,
    settings: str,
    options: Options,
    reading: Reading,
    progress: Progress,
) -> CaseOutcome:
    files = [file for path in source.paths for file in (visible_files(path) if path.is_dir() else [path])]
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    recipe, path = hashlib.sha256(f"{settings}{stamps}".encode()).hexdigest(), output / source.result
    if path.exists():
        checksum = sha256(path)
        if earlier and earlier.recipe == recipe:
            # Figures would be stale for a result that another program has edited since.
            current = checksum == (earlier.reviewed or earlier.checksum)
            return replace(earlier, skipped=True) if current else replace(earlier, skipped=True, frames=[], doubt=None)
        if not earlier or earlier.checksum != checksum:
            raise MsumlpError(f"{path} was edited or comes from elsewhere, so it is kept. Remove it to segment anew.")
    scan = read_input(source.paths, segmenter.card.input, reading)
    predictions = segment_scan(segmenter, scan, options, progress)
    write_labels(path, [prediction.label_map for prediction in predictions], scan, segmenter.card.name)
    frames, doubt = measure_scan(scan, predictions, options.roi), max(p.doubt_score for p in predictions)
    return CaseOutcome(
        list(map(str, source.paths)),
        source.result,
        frames,
        doubt,
        notes=scan.notes,
        recipe=recipe,
        checksum=sha256(path),
    )


def note_review(
    card: ModelCard, scans: list[FolderInput], output: Path, result: str, segments: list[Segment] | None
) -> CaseOutcome:
    """A reviewed result has no doubt left to rank by. Corrected `segments` replace it, and its figures in the table."""
    source = next((scan for scan in scans if scan.result == result), None)
    if source is None or (outcome := _journal_entry(output, source)) is None:
        raise MsumlpError(f"{output / result} no longer belongs to a scan of the folder.")
    note = "Reviewed."
    if segments is not None:
        scan, note = read_input(source.paths, card.input), "Corrected."
        write_segments(output / result, segments, scan, card.name, edited=True)
        outcome = replace(outcome, frames=[[measure(segment, scan.frames[0]) for segment in segments]])
    notes = list(dict.fromkeys([*outcome.notes, note]))
    outcome = replace(outcome, doubt=None, notes=notes, reviewed=sha256(output / result))
    write_text(_journal_path(output, source), to_json(outcome))
    _write_volumes(output, scans)
    return outcome


def _journal_path(output: Path, scan: FolderInput) -> Path:
    return output / JOURNAL / f"{hashlib.sha256(os.fsencode(scan.result)).hexdigest()[:24]}.json"


def _journal_entry(output: Path, scan: FolderInput) -> CaseOutcome | None:
    path = _journal_path(output, scan)
    return from_json(CaseOutcome, read_json(path), path) if path.is_file() else None


def _write_volumes(output: Path, scans: list[FolderInput]) -> None:
    """From the journal, so that the table also has the scans of earlier runs and other ranks."""
    with FileLock(output / JOURNAL / "lock"):
        outcomes = [outcome for scan in scans if (outcome := _journal_entry(output, scan))]
        rows: list[list[object]] = [["case", "frame", *CSV_HEADER, "doubt", "note"]]
        for outcome in sorted(outcomes, key=lambda outcome: -(outcome.doubt or 0)):
            for frame, measurements in enumerate(outcome.frames):
                rows += [
                    [
                        outcome.result,
                        frame,
                        *m.row(),
                        outcome.doubt and round(outcome.doubt, 4),
                        " ".join(outcome.notes),
                    ]
                    for m in measurements
                ]
            if not outcome.frames:
                rows.append(
                    [outcome.result, *[""] * (len(CSV_HEADER) + 2), outcome.problem or "Edited since it was segmented."]
                )
        write_csv(output / VOLUMES_FILE, rows)
