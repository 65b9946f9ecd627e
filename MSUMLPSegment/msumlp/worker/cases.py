"""The worker's answers about datasets."""

from pathlib import Path

import numpy as np

from msumlp.datasets import editing
from msumlp.datasets.cases import read_case
from msumlp.datasets.survey import survey
from msumlp.imaging.image import LabelMap, Segment
from msumlp.imaging.masks import read_segments, value_counts
from msumlp.imaging.segment_algebra import combined
from msumlp.labels import default_label
from msumlp.worker import messages
from msumlp.worker.correcting import opened
from msumlp.worker.session import Session


def check(session: Session, request: messages.CheckDataset) -> messages.DatasetChecked:
    checked = survey(Path(request.folder), session.progress, request.ignore_unlabelled_slices)
    names = {key: checked.labels[n - 1].name for key, n in checked.classes.items() if n <= len(checked.labels)}
    cases = {case.name: "" for case in checked.dataset.cases}
    cases |= {
        facts.case.name: ", ".join(names.get(key, str(key)) for key in facts.structures) for facts in checked.cases
    }
    return messages.DatasetChecked(cases, sorted(checked.unnamed), checked.findings)


def save(session: Session, request: messages.SaveCase) -> messages.Done:
    channels, segments = (
        list(map(session.exchange.take_image, request.channels)),
        session.exchange.take_segments(request.segments),
    )
    if request.reopened:
        editing.replace_labels(Path(request.dataset), request.name, segments)
        return messages.Done(request.name)
    return messages.Done(editing.add_case(Path(request.dataset), request.name, channels, segments, request.patient))


def reopen(session: Session, request: messages.OpenCase) -> messages.CaseOpened:
    case = editing.find_case(Path(request.dataset), request.name)
    (image, masks), labels = read_case(case), editing.declared_labels(Path(request.dataset))
    if len(masks) == 1:
        return opened(session, image, read_segments(case.labels[0], image.grid, labels), [])
    by_name: dict[str, Segment] = {}
    for mask in masks:
        named = mask.named or labels or [default_label(value, 0) for value in value_counts(mask.array)]
        for segment in LabelMap(mask.array, image.grid, named).segments():
            known = by_name.get(segment.label.name)
            by_name[segment.label.name] = combined(known, segment, np.logical_or) if known else segment
    return opened(session, image, list(by_name.values()), [])


def remove(session: Session, request: messages.RemoveCase) -> messages.Done:
    return messages.Done(str(editing.remove_case(Path(request.dataset), request.name)))
