"""Segmenting a folder of scans with one warm model. A rerun goes on where the last one ended."""

import hashlib
import os
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from msumlp.errors import CancelledError, DeviceError, MsumlpError, UnsuitableScanError, plain_message
from msumlp.files import visible_files, write_csv, write_text
from msumlp.imaging.image import Segment
from msumlp.imaging.write import write_labels, write_segments
from msumlp.inference.folder_inputs import FolderInput
from msumlp.inference.folder_results import JOURNAL, VOLUMES_FILE, CaseOutcome
from msumlp.inference.scans import Reading, measure_scan, read_input, segment_scan
from msumlp.inference.segmenter import Options, Segmenter, open_segmenter
from msumlp.measurement.segments import CSV_HEADER, measure
from msumlp.models.card import ModelCard
from msumlp.models.store import MODEL_FILES, Model, sha256
from msumlp.progress import Progress, part_of, silent
from msumlp.records import from_json, read_json, to_json

SAMPLED_FILES, SAMPLE_BYTES = 4, 2**18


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
    if (output / VOLUMES_FILE).exists() and not (output / JOURNAL).is_dir():
        raise MsumlpError(f"{output / VOLUMES_FILE} would be overwritten. Move it, or choose another output folder.")
    segmenter, options = open_segmenter(model, device), replace(options, doubt=True)
    settings = [[sha256(model.folder / name) for name in MODEL_FILES], reading, options.mirror]
    settings.append(options.roi.affine.tolist() if options.roi else None)
    own, outcomes = scans[int(os.environ.get("RANK", 0)) :: int(os.environ.get("WORLD_SIZE", 1))], []
    (output / JOURNAL).mkdir(parents=True, exist_ok=True)
    try:
        for number, scan in enumerate(own):
            report = part_of(progress, number, len(own), f"Scan {number + 1} of {len(own)}")
            report("", 0)
            earlier, outcome = _journal_entry(output, scan), _blank_outcome(scan, str(settings))
            if earlier and (output / scan.result).exists() and _is_another_scan(outcome, earlier):
                taken = f"{output / scan.result} is the result of {earlier.inputs[0]}. Choose another output folder."
                outcomes.append(replace(outcome, problem=taken))
                continue
            try:
                outcome = _kept(output / scan.result, outcome, earlier) or _segmented(
                    segmenter, scan, output, outcome, options, reading, report
                )
            except (CancelledError, DeviceError):
                raise
            except Exception as error:
                outcome = replace(
                    outcome,
                    problem=plain_message(error),
                    unsuitable=isinstance(error, UnsuitableScanError),
                    stamp="",
                    checksum=earlier.checksum if earlier else "",
                )
            write_text(_journal_path(output, scan), to_json(outcome))
            outcomes.append(outcome)
    finally:
        _write_volumes(output, scans)
    return sorted(outcomes, key=lambda outcome: -(outcome.doubt or 0))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _blank_outcome(source: FolderInput, settings: str) -> CaseOutcome:
    files = [file for path in source.paths for file in (visible_files(path) if path.is_dir() else [path])]
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()]
    return CaseOutcome(
        list(map(str, source.paths)),
        source.result,
        place=_digest(os.path.realpath(source.paths[0])),
        stamp=_digest(stamps),
        sample=_digest([_middle_of(file) for file in files[:: len(files) // SAMPLED_FILES + 1]]),
        settings=_digest(settings),
    )


def _middle_of(path: Path) -> int | None:
    with suppress(OSError), path.open("rb") as stream:  # reading the scan will report it
        stream.seek(max(path.stat().st_size - SAMPLE_BYTES, 0) // 2)
        return zlib.crc32(stream.read(SAMPLE_BYTES))
    return None


def _has_same_files(now: CaseOutcome, earlier: CaseOutcome) -> bool:
    return now.stamp == earlier.stamp and earlier.sample in ("", now.sample)


def _is_another_scan(now: CaseOutcome, earlier: CaseOutcome) -> bool:
    """Neither the same files moved, nor new files in the same place."""
    return not _has_same_files(now, earlier) and now.place != earlier.place


def _kept(path: Path, now: CaseOutcome, earlier: CaseOutcome | None) -> CaseOutcome | None:
    """The earlier outcome, if the result is up to date or someone has worked on it."""
    if not path.exists():
        return None
    checksum = sha256(path)
    edited = not earlier or checksum != earlier.checksum
    if earlier and _has_same_files(now, earlier) and (earlier.settings == now.settings or edited or earlier.reviewed):
        kept = replace(earlier, inputs=now.inputs, place=now.place, sample=now.sample, skipped=True)
        # Figures would be stale for a result that another program has edited since.
        return kept if checksum == (earlier.reviewed or earlier.checksum) else replace(kept, frames=[], doubt=None)
    if edited:
        raise MsumlpError(f"{path} was edited or comes from elsewhere, so it is kept. Remove it to segment anew.")
    return None


def _segmented(
    segmenter: Segmenter,
    source: FolderInput,
    output: Path,
    outcome: CaseOutcome,
    options: Options,
    reading: Reading,
    progress: Progress,
) -> CaseOutcome:
    scan, path = read_input(source.paths, segmenter.card.input, reading), output / source.result
    predictions = segment_scan(segmenter, scan, options, progress)
    write_labels(path, [prediction.label_map for prediction in predictions], scan, segmenter.card.name)
    frames, doubt = measure_scan(scan, predictions, options.roi), max(p.doubt_score for p in predictions)
    return replace(outcome, frames=frames, doubt=doubt, notes=scan.notes, checksum=sha256(path))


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
        frames = [[measure(segment, scan.frames[0]) for segment in segments]]
        outcome = replace(outcome, frames=frames, labels=[segment.label for segment in segments])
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
    """From the journal, so that the table also has the scans of other runs, ranks and input folders."""
    with FileLock(output / JOURNAL / "lock"):
        entries = [from_json(CaseOutcome, read_json(path), path) for path in (output / JOURNAL).glob("*.json")]
        present = {scan.result for scan in scans}
        outcomes = [entry for entry in entries if entry.result in present or (output / entry.result).exists()]
        rows: list[list[object]] = [["case", "frame", *CSV_HEADER, "doubt", "note"]]
        for outcome in sorted(outcomes, key=lambda outcome: (-(outcome.doubt or 0), outcome.result)):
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
