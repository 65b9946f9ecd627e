"""The worker's answers about datasets."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from msumlp.datasets import editing
from msumlp.datasets.cases import read_case
from msumlp.datasets.survey import survey
from msumlp.imaging.image import Image, LabelMap, Segment
from msumlp.imaging.masks import read_segments, value_counts
from msumlp.imaging.segment_algebra import combined
from msumlp.labels import default_label
from msumlp.worker import messages
from msumlp.worker.session import Session


def check(session: Session, request: messages.CheckDataset) -> messages.DatasetChecked:
    checked = survey(Path(request.folder), session.progress, request.ignore_unlabelled_slices)
    names = {key: checked.labels[n - 1].name for key, n in checked.classes.items() if n <= len(checked.labels)}
    cases = {case.name: "" for case in checked.dataset.cases}
    cases |= {
        facts.case.name: ", ".join(names.get(key, str(key)) for key in facts.structures) for facts in checked.cases
    }
    return messages.DatasetChecked(cases, sorted(checked.unnamed), checked.findings)


def save(session: Session, request: messages.SaveCase) -> messages.CaseSaved:
    channels, segments = (
        list(map(session.exchange.take_image, request.channels)),
        session.exchange.take_segments(request.segments),
    )
    folder = Path(request.dataset)
    if case := editing.case_showing(folder, request.name, channels):
        editing.replace_labels(folder, case, segments, channels[0].grid)
        return messages.CaseSaved(case.name, True)
    return messages.CaseSaved(editing.add_case(folder, request.name, channels, segments, request.patient), False)


def reopen(session: Session, request: messages.OpenCase) -> messages.CaseOpened:
    case = editing.find_case(Path(request.dataset), request.name)
    (image, masks), labels = read_case(case), editing.declared_labels(Path(request.dataset))
    if len(masks) == 1 and not case.by_structure:
        return opened(session, image, read_segments(case.labels[0], image.grid, labels), [])
    by_name: dict[str, Segment] = {}
    for mask in masks:
        named = mask.named or labels or [default_label(value, 0) for value in value_counts(mask.array)]
        for segment in LabelMap(mask.array, image.grid, named).segments():
            known = by_name.get(segment.label.name)
            by_name[segment.label.name] = combined(known, segment, np.logical_or) if known else segment
    return opened(session, image, list(by_name.values()), [])


def opened(session: Session, image: Image, segments: list[Segment], notes: list[str]) -> messages.CaseOpened:
    channels = [image] if image.colour else [replace(image, array=channel[None]) for channel in image.array]
    return messages.CaseOpened(
        list(map(session.exchange.put_image, channels)), session.exchange.put_segments(segments), notes
    )


def remove(session: Session, request: messages.RemoveCase) -> messages.Done:
    return messages.Done(str(editing.remove_case(Path(request.dataset), request.name)))
