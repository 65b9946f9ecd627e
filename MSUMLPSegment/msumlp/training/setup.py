"""Everything that is settled before the first step: labels, split, plan, and where the model may be written."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

from msumlp.datasets.facts import CaseFacts
from msumlp.datasets.split import split
from msumlp.datasets.survey import Survey
from msumlp.errors import MsumlpError
from msumlp.evaluation.evaluate import evaluate_cases
from msumlp.inference.segmenter import Segmenter
from msumlp.inference.torch_runtime import TorchRuntime
from msumlp.labels import Label, name_key
from msumlp.models.card import CARD_FILE, ModelCard
from msumlp.models.store import Model
from msumlp.models.weights import load_network
from msumlp.training.checkpoint import RunState
from msumlp.training.hardware import as_on_first_rank, capacity, ranks
from msumlp.training.job import DEFAULT_MINUTES, TrainingJob, TrainingMonitor, checkpoint_path
from msumlp.training.planner import make_plan
from msumlp.training.recipe import Recipe
from msumlp.training.site_crops import as_site_crops, counterparts, is_whole_scan
from msumlp.training.transfer import inherited_labels, namesakes

SAME_STRUCTURE_DICE = 0.3
SAME_PART_DICE = 0.7  # a half has a Dice of 0.67 with the whole
MAX_MINUTES = 60 * 24 * 60


def with_budget(job: TrainingJob, recipe: Recipe) -> TrainingJob:
    if job.minutes is None and job.steps is None:
        job = replace(job, minutes=recipe.minutes or (None if recipe.steps else DEFAULT_MINUTES), steps=recipe.steps)
    if (job.minutes is not None and not 0 < job.minutes <= MAX_MINUTES) or (job.steps is not None and job.steps < 1):
        raise MsumlpError(f"Minutes and steps must be above 0, and minutes at most {MAX_MINUTES}.")
    return job


def check_output(output: Path, start: Model | None) -> None:
    if start and output.exists() and output.samefile(start.folder):
        raise MsumlpError(f"{output} is the starting model, which is never overwritten. Choose another output.")
    if checkpoint_path(output).exists():
        raise MsumlpError(f"{output} holds an unfinished run. Resume it, or choose another output.")
    if (output / CARD_FILE).exists() or output.is_file():
        raise MsumlpError(f"{output} already holds a model or is a file. Choose another output.")


def cut_for_sites(
    job: TrainingJob, recipe: Recipe, survey: Survey, start: Model, device: str, monitor: TrainingMonitor
) -> Survey:
    """Whole scans as the starting model's crops, if the new model can go on placing them."""
    card, known = start.card, counterparts(survey, start.card)
    if not any(is_whole_scan(facts, card) for facts in survey.cases):
        return survey
    guesses = {label.value: old for label, old in known.items() if old and label.value in survey.unnamed}
    proven = _proven(start, guesses, survey, survey.cases, device, job.ignore_unlabelled_slices)
    others = [x.name for x, old in known.items() if not old or (x.value in guesses and x.value not in proven)]
    if others:
        reason = f"these labels are not known to be those of '{card.name}': {', '.join(others)}"
    elif (
        job.names or recipe.spacing not in (None, card.input.spacing) or recipe.orientation not in (None, "anatomical")
    ):
        reason = "the run names labels, or has another spacing or orientation"
    elif (crops := as_site_crops(survey, card, monitor)).cases:
        return crops
    else:
        reason = "none of them could be placed"
    monitor.say([f"The new model learns from the whole scans and will not place crops in them, since {reason}."])
    return survey


def new_run(job: TrainingJob, recipe: Recipe, survey: Survey, start: Model | None, device: str) -> RunState:
    seen = start.card.training.fingerprints if start and start.card.training else []
    training, validation = split(survey.cases, job.fold, set(seen))
    if not any(facts.structures for facts in training):
        raise MsumlpError("No labelled case is left for training once the validation patients are set aside.")
    recipe = replace(recipe, name=recipe.name or Path(job.output).name, network=job.network or recipe.network)
    start_card = start.card if start else None
    labels, unnamed = _labels(survey, recipe, job.names)
    if start:
        guesses = namesakes(labels, unnamed, start.card)
        # Values alone prove nothing: 1 is a ventricle in one dataset and a liver in the next.
        proven = _proven(start, guesses, survey, training, device, job.ignore_unlabelled_slices)
        labels = inherited_labels(labels, proven, start.card)
        job = replace(
            job, renamed={guesses[new.value].name: new.name for new in labels if new.value in guesses} | job.renamed
        )
    plan = make_plan(survey, training, labels, recipe, capacity(device, job.minutes or 600), start_card)
    plan = replace(plan, regimen=replace(plan.regimen, batch=-(-plan.regimen.batch // ranks()) * ranks()))
    if start:
        plan = replace(plan, card=_with_declarations_of(plan.card, start.card))
    return RunState(
        job,
        as_on_first_rank(plan),
        {_hashed(facts): facts.fingerprint for facts in training},
        {_hashed(facts): facts.fingerprint for facts in validation},
        label_keys(survey),
        start.card.name if start else None,
        seen,
        site_crops=any(facts.case.crop for facts in survey.cases),
    )


def label_keys(survey: Survey) -> list[str]:
    return [f"{label.value} {name_key(label.name)}" for label in survey.labels]


def cases_named(survey: Survey, fingerprints: dict[str, str]) -> list[CaseFacts]:
    by_name = {_hashed(facts): facts for facts in survey.cases}
    if changed := [n for n, known in fingerprints.items() if n not in by_name or by_name[n].fingerprint != known]:
        raise MsumlpError(f"The run cannot be resumed: {len(changed)} of its cases were removed or changed.")
    return [by_name[name] for name in fingerprints]


def _hashed(facts: CaseFacts) -> str:
    return hashlib.sha256(os.fsencode(facts.case.name)).hexdigest()[:16]


def _labels(survey: Survey, recipe: Recipe, names: dict[str, str]) -> tuple[list[Label], set[int]]:
    from_recipe = {label.value: label for label in recipe.labels}
    labels = [from_recipe.get(label.value, label) for label in survey.labels]
    unnamed = survey.unnamed - from_recipe.keys()
    for key, name in names.items():
        matches = [n for n, old in enumerate(survey.labels) if name_key(key) in (str(old.value), name_key(old.name))]
        if not matches:
            known = ", ".join(f"{label.value} ({label.name})" for label in survey.labels)
            raise MsumlpError(f"The dataset has no label '{key}' to name. It has: {known}.")
        labels[matches[0]] = replace(labels[matches[0]], name=name)
        unnamed -= {labels[matches[0]].value}
    return labels, unnamed


def _proven(
    start: Model, guesses: dict[int, Label], survey: Survey, cases: list[CaseFacts], device: str, sparse: bool
) -> dict[int, Label]:
    """The guesses that hold: the starting model's label lands on that value."""
    if not guesses:
        return {}
    card, fullest = start.card, sorted(cases, key=lambda facts: -len(facts.structures))[:3]
    by_class = {survey.classes[value]: card.every_label.index(old) + 1 for value, old in guesses.items()}
    classes = {key: by_class.get(number, 0) for key, number in survey.classes.items()}
    segmenter = Segmenter(card, TorchRuntime(load_network(card, start.folder), device, card.network.patch))
    try:
        result = evaluate_cases(segmenter, fullest, classes, sparse=sparse, dice_only=True)
    except MsumlpError:  # other channels, say
        return {}
    least = SAME_PART_DICE if len(card.labels) > 1 else SAME_STRUCTURE_DICE
    return {value: old for value, old in guesses.items() if (result.mean("dice", old.name) or 0) > least}


def _with_declarations_of(card: ModelCard, start: ModelCard) -> ModelCard:
    """What the starting model says about its anatomy still holds while the labels and the scale are the same."""
    if card.labels != start.labels or card.input.spacing != start.input.spacing:
        return card
    expects = replace(card.expects, roi_mm=card.expects.roi_mm or start.expects.roi_mm)
    if start.sites and not card.sites and card.input.orientation == "anatomical":
        # The new crops may all show one side, and the other side's site would then be forgotten.
        card = replace(
            card,
            expects=expects,
            sites=start.sites,
            mirror_axes=start.mirror_axes,
            always_mirrored=start.always_mirrored,
        )
    return replace(
        card,
        expects=expects,
        cycle=card.cycle or start.cycle,
        clicks=start.clicks,
        cleanup=card.cleanup or start.cleanup,
    )
