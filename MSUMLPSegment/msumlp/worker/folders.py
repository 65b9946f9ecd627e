"""The worker's answers about a folder of scans: segmenting it, and reviewing its results."""

from pathlib import Path

from msumlp.errors import MsumlpError
from msumlp.inference.folder import note_review, segment_folder
from msumlp.inference.folder_inputs import FolderInput, scans_in
from msumlp.inference.scans import read_input, read_result
from msumlp.inference.segmenter import Options
from msumlp.models.card import ModelCard
from msumlp.models.store import load_model
from msumlp.worker import messages
from msumlp.worker.cases import opened
from msumlp.worker.segmenting import options_of
from msumlp.worker.session import Session


def _scans(card: ModelCard, source: Path, output: Path) -> list[FolderInput]:
    scans = scans_in(source, card.input_names, output)
    if scans is None:
        raise MsumlpError(f"{source} is one DICOM scan. Load it into Slicer, and click Segment.")
    return scans


def segment(session: Session, request: messages.SegmentFolder) -> messages.FolderSegmented:
    model, source, output = load_model(request.setup.model), Path(request.folder), Path(request.output)
    scans, options = _scans(model.card, source, output), options_of(request.setup)
    return messages.FolderSegmented(
        segment_folder(model, source, scans, output, request.setup.device, options, progress=session.progress)
    )


def open_result(session: Session, request: messages.OpenResult) -> messages.CaseOpened:
    card = load_model(request.model).card
    scan = read_input([Path(path) for path in request.inputs], card.input)
    if len(scan.frames) > 1:
        raise MsumlpError(f"{request.inputs[0]} has several frames. Load it as a sequence to review it.")
    segments = read_result(Path(request.result), scan, card, Options(), request.labels)
    return opened(session, scan.frames[0], segments, scan.notes)


def review(session: Session, request: messages.ReviewResult) -> messages.FolderSegmented:
    card, output = load_model(request.model).card, Path(request.output)
    segments = None if request.segments is None else session.exchange.take_segments(request.segments)
    scans = _scans(card, Path(request.folder), output)
    return messages.FolderSegmented([note_review(card, scans, output, request.result, segments)])
