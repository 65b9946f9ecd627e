"""The worker's answers about correcting, reviewing and exporting a result."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from msumlp.correction.corrector import Corrector, Edits, click_network
from msumlp.correction.doubt import doubtful_spots
from msumlp.correction.evidence import Evidence
from msumlp.errors import UnsuitableScanError
from msumlp.imaging import formats
from msumlp.imaging.grid import bounding_box
from msumlp.imaging.image import Image, Scan
from msumlp.imaging.read import stack_channels
from msumlp.imaging.write import write_segments
from msumlp.inference.segmenter import open_segmenter
from msumlp.worker import messages
from msumlp.worker.segmenting import options_of, predict
from msumlp.worker.session import Session


def correct(session: Session, request: messages.Correct) -> messages.Corrected:
    channels, exchange = session.hold(request.scan), session.exchange
    before = Edits(exchange.take_segments(request.segments), exchange.take_segments(request.pinned))
    evidence = _evidence(session, channels, request.setup) if request.setup else None
    corrector = Corrector(
        channels[0], request.lattice.grid(), click_network(evidence.segmenter.card if evidence else None), evidence
    )
    if request.points:
        after = corrector.click(before, request.target, np.array(request.points), request.including)
    else:
        after = corrector.carry(before, request.target)
    changed = [
        n
        for n, pinned in enumerate(after.pinned)
        if (pinned, after.segments[n]) != (before.pinned[n], before.segments[n])
    ]
    segments, pinned = (exchange.put_segments([each[n] for n in changed]) for each in (after.segments, after.pinned))
    return messages.Corrected(changed, segments, pinned)


def _evidence(session: Session, channels: list[Image], setup: messages.Setup) -> Evidence | None:
    """None if the model does not fit the scan: clicks then go by the image alone."""
    if session.derived.get("evidence", (None,))[0] != setup:
        try:
            evidence = Evidence(stack_channels(channels), open_segmenter(setup.model, setup.device), options_of(setup))
        except UnsuitableScanError:
            evidence = None
        session.derived["evidence"] = (setup, evidence)
    return session.derived["evidence"][1]


def doubt(session: Session, request: messages.FindDoubt) -> messages.Doubt:
    image = stack_channels(session.hold(request.scan))
    setup, prediction = session.derived.get("doubt", (None, None))
    if setup != replace(request.setup, force=False):
        prediction = predict(session, image, request.setup, True, session.progress)
    box = bounding_box(prediction.closeness, 1) or (slice(0, 1),) * 3
    percent, grid = replace(prediction, closeness=prediction.closeness[box]).doubt, image.grid.cropped(box)
    spots = [(r, a, s) for r, a, s in (spot.tolist() for spot in doubtful_spots(percent, grid))]
    return messages.Doubt(session.exchange.put_image(Image(percent[None], grid)), spots)


def export(session: Session, request: messages.ExportLabels) -> messages.Done:
    path, grid, sources = Path(request.path), request.grid.grid(), [Path(source) for source in request.sources]
    segments = session.exchange.take_segments(request.segments)
    scan = Scan([Image(np.broadcast_to(np.uint8(0), (1, *grid.shape)), grid)], sources)
    if formats.ending_of(path) == formats.DICOM:
        from msumlp.imaging.dicom.seg import source_planes

        scan = replace(scan, dicom_planes=[source_planes(grid, sources)])
    write_segments(path, segments, scan, request.model, request.edited)
    return messages.Done(str(path))
