"""Fine-tuning a model of crops on whole scans: each labelled site becomes a crop, as the model meets it in use."""

from dataclasses import replace

import numpy as np

from msumlp.datasets.cases import IGNORED, read_reference
from msumlp.datasets.facts import CaseFacts, study_case
from msumlp.datasets.survey import Survey
from msumlp.imaging.grid import bounding_box
from msumlp.imaging.image import roi_grid
from msumlp.labels import name_key
from msumlp.models.card import ModelCard
from msumlp.progress import Progress

LEAST_MARGIN_MM = 3


def as_site_crops(survey: Survey, card: ModelCard, progress: Progress) -> Survey:
    """The survey as it is, unless its labels are those of the model's sites."""
    by_name = {name_key(label.name): number for number, label in enumerate(card.every_label)}
    # One value proves nothing, but the sites' whole set of them does.
    by_value = {label.value: number for number, label in enumerate(card.every_label)}
    by_value = by_value if survey.unnamed == {label.value for label in card.site_labels} else {}
    numbers = [by_name.get(name_key(x.name), by_value.get(x.value, -1)) for x in survey.labels]
    sites, classes = np.divmod(numbers, len(card.labels))  # site 0 is a crop already
    if min(numbers) < 0 or not sites.any():
        return survey
    site_of = {key: int(sites[n - 1]) for key, n in survey.classes.items() if n != IGNORED}
    crops = []
    for number, facts in enumerate(survey.cases):
        progress("Cutting out the sites", number / len(survey.cases))
        present = sorted({site_of[key] for key in facts.structures} - {0})
        if present:
            reference = read_reference(facts.case, site_of, False)[1]
            crops += [_crop(survey, facts, reference == site, card, card.sites[site - 1].name) for site in present]
        elif facts.structures:
            crops.append(facts)
    by_key = {key: n if n == IGNORED else int(classes[n - 1]) + 1 for key, n in survey.classes.items()}
    return replace(survey, cases=crops, labels=card.labels, classes=by_key, unnamed=set())


def _crop(survey: Survey, facts: CaseFacts, labelled: np.ndarray, card: ModelCard, name: str) -> CaseFacts:
    box = bounding_box(labelled)
    assert box and card.expects.roi_mm
    corners = facts.grid.cropped(box).corners
    size = np.maximum(card.expects.roi_mm, np.ptp(corners, axis=0) + 2 * LEAST_MARGIN_MM)
    crop = facts.grid.box_around(roi_grid(corners.mean(0), np.eye(3), size).corners)
    case = replace(facts.case, name=f"{facts.case.name}, {name}", crop=crop)
    # The whole scan's fingerprint, so that a later score on that scan is known not to be fair.
    return replace(study_case(case, survey.dataset.description.ignore_value), fingerprint=facts.fingerprint)
