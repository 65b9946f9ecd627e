"""Fine-tuning a model of crops on whole scans: each labelled site becomes a crop, as the model meets it in use."""

from dataclasses import replace
from functools import partial

import numpy as np

from msumlp.datasets.cases import IGNORED, read_reference
from msumlp.datasets.facts import CaseFacts, study_case
from msumlp.datasets.survey import Survey
from msumlp.errors import NeedsRoiError
from msumlp.imaging.grid import Grid
from msumlp.imaging.resample import resample_labels
from msumlp.inference.sites import centred_crop
from msumlp.inference.suitability import outgrows_crops
from msumlp.labels import Label, name_key
from msumlp.models.card import ModelCard
from msumlp.training.job import TrainingMonitor


def is_whole_scan(facts: CaseFacts, card: ModelCard) -> bool:
    return bool(card.sites) and outgrows_crops(facts.uprights["anatomical"], card)


def counterparts(survey: Survey, card: ModelCard) -> dict[Label, Label | None]:
    """The model's label for each of the dataset's that has voxels: by name or, lacking one, by value."""
    used = {survey.classes[key] for facts in survey.cases for key in facts.structures}
    by_name, by_value = {name_key(x.name): x for x in card.every_label}, {x.value: x for x in card.every_label}
    return {
        label: by_value.get(label.value) if label.value in survey.unnamed else by_name.get(name_key(label.name))
        for number, label in enumerate(survey.labels, 1)
        if number in used
    }


def as_site_crops(survey: Survey, card: ModelCard, monitor: TrainingMonitor) -> Survey:
    """With the model's own labels. It has no cases if no scan matches the sites' template."""
    classes = {IGNORED: IGNORED} | {
        survey.labels.index(label) + 1: card.every_label.index(known) % len(card.labels) + 1
        for label, known in counterparts(survey, card).items()
        if known
    }
    crops = []
    for number, facts in enumerate(survey.cases):
        monitor.progress("Cutting out the sites", number / len(survey.cases))
        own = _crops(survey, facts, card) if is_whole_scan(facts, card) else [facts]
        if not own:
            monitor.say([f"Note: {facts.case.name}: It has no labels where a site could be placed, and gives no crop."])
        crops += own
    by_key = {key: classes.get(number, 0) for key, number in survey.classes.items()}
    return replace(survey, cases=crops, labels=card.labels, classes=by_key, unnamed=set())


def _crops(survey: Survey, facts: CaseFacts, card: ModelCard) -> list[CaseFacts]:
    image, labelled = read_reference(facts.case, dict.fromkeys(facts.structures, 1), False)
    assert card.input.spacing
    labelled_on, crops = partial(resample_labels, labelled, image.grid), []
    for site in card.sites:
        try:
            grid = centred_crop(image, card, site, labelled_on)
        except NeedsRoiError:
            continue
        if labelled_on(grid).any():
            upright = Grid.from_lps(grid.shape, np.diag(card.input.spacing[::-1]), np.zeros(3))
            case = replace(facts.case, name=f"{facts.case.name}, {site.name}", crop=(grid, upright))
            # The whole scan's fingerprint, so that a later score on that scan is known not to be fair.
            crops.append(
                replace(study_case(case, survey.dataset.description.ignore_value), fingerprint=facts.fingerprint)
            )
    return crops
