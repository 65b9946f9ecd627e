"""Segmenting labelled cases and comparing, on each case's own grid."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from msumlp.datasets.cases import IGNORED, LabelKey, read_reference
from msumlp.datasets.facts import CaseFacts
from msumlp.datasets.survey import Survey, survey
from msumlp.errors import MsumlpError
from msumlp.evaluation.metrics import compare_masks
from msumlp.evaluation.results import CaseResult, Evaluation
from msumlp.grouping import grouped
from msumlp.imaging.channel_files import in_order
from msumlp.imaging.image import Image, LabelMap, label_dtype
from msumlp.imaging.preview import draw_slice, fullest_slice, side_by_side
from msumlp.inference.labelling import doubt_table
from msumlp.inference.segmenter import Options, Segmenter
from msumlp.labels import name_key
from msumlp.models.card import ModelCard
from msumlp.progress import Progress, part_of, silent

PICTURED_CASES = 4


def evaluate_dataset(
    segmenter: Segmenter, folder: Path, progress: Progress = silent, sparse: bool = False, mirror: bool = False
) -> Evaluation:
    """Where a dataset sets cases aside for validation or testing, only those are scored."""
    checked = survey(folder, lambda stage, done: progress(stage, 0.1 * done), sparse)
    checked.require_usable()
    classes, caveats = _match_labels(checked, segmenter.card)
    cases = [facts for facts in checked.cases if facts.case.held_out] or checked.cases
    if len(cases) < len(checked.cases):
        caveats.append(f"Only the {len(cases)} cases in validation and test folders are scored.")
    trained_on = set(segmenter.card.training.fingerprints if segmenter.card.training else ())
    if seen := sum(facts.fingerprint in trained_on for facts in cases):
        caveats.append(f"{seen} of the {len(cases)} cases trained this model, so the score is too good to quote.")
    result = evaluate_cases(
        segmenter, cases, classes, lambda s, done: progress(s, 0.1 + 0.9 * done), sparse, mirror=mirror
    )
    return replace(result, caveats=result.caveats + caveats)


def _match_labels(checked: Survey, card: ModelCard) -> tuple[dict[LabelKey, int], list[str]]:
    """By name. Only where no name is shared do values decide, since two tools may number the same names otherwise."""
    by_name = {name_key(label.name): number for number, label in enumerate(card.every_label, 1)}
    by_value = {label.value: number for number, label in enumerate(card.every_label, 1)}
    matched, caveats = [by_name.get(name_key(label.name)) for label in checked.labels], []
    if any(matched):
        free = {
            value: number for value, number in by_value.items() if value in checked.unnamed and number not in matched
        }
        matched = [number or free.get(label.value) for number, label in zip(matched, checked.labels, strict=True)]
    else:
        matched = (
            [1] if len(checked.labels) == len(card.labels) == 1 else [by_value.get(x.value) for x in checked.labels]
        )
        if not checked.unnamed:
            caveats.append("The dataset and the model share no label name, so labels were matched by value.")
        elif len(card.labels) > 1:
            taken = [f"{x.value} as {x.name}" for number, x in enumerate(card.every_label, 1) if number in matched]
            caveats.append(f"The dataset does not name its labels, so they were taken by value: {', '.join(taken)}.")
    if not any(matched):
        raise MsumlpError(f"{checked.dataset.folder} and '{card.name}' have no label in common, by name or by value.")
    if unknown := [label.name for label, number in zip(checked.labels, matched, strict=True) if not number]:
        caveats.append(f"Not scored, since the model lacks them: {', '.join(unknown)}.")
    return {key: n if n == IGNORED else matched[n - 1] or 0 for key, n in checked.classes.items()}, caveats


def evaluate_cases(
    segmenter: Segmenter,
    cases: list[CaseFacts],
    classes: dict[LabelKey, int],
    progress: Progress = silent,
    sparse: bool = False,
    dice_only: bool = False,
    mirror: bool = False,
) -> Evaluation:
    """`classes` gives the model's class for each of the dataset's labels; the model's other labels are not scored."""
    card, options = segmenter.card, Options(force=True, doubt=not dice_only, mirror=mirror)
    scored = {number: label for number, label in enumerate(card.every_label, 1) if number in classes.values()}
    values = np.zeros(IGNORED + 1, label_dtype(card.every_label))
    values[list(scored)] = [label.value for label in scored.values()]
    sided = max(scored, default=0) > len(card.labels)
    results, tally, unplaced = [], np.zeros((2, 256)), 0
    worst: list[tuple[float, str, Callable[[], bytes]]] = []
    for index, facts in enumerate(cases):
        case = replace(facts.case, images=in_order(facts.case.images, card.input_names) or facts.case.images)
        image, wanted = read_reference(case, classes, sparse)
        try:
            prediction = segmenter.segment(image, options, part_of(progress, index, len(cases), "Scoring"))
        except MsumlpError as error:
            raise type(error)(f"{facts.case.name}: {error}") from error
        placed = prediction.label_map.labels != card.labels
        label_map = _without_sides(prediction.label_map, card) if placed and not sided else prediction.label_map
        unplaced += sided and not placed and bool(np.isin(wanted, [n for n in scored if n > len(card.labels)]).any())
        found, known = label_map.array, wanted != IGNORED
        found *= known
        metrics = {
            x.name: compare_masks(found == x.value, wanted == n, image.grid, dice_only) for n, x in scored.items()
        }
        results.append(CaseResult(facts.case.name, facts.case.patient, metrics))
        if prediction.closeness is not None:
            reference = values[wanted]
            close = (prediction.closeness > 0) & known
            tally += np.bincount(
                prediction.closeness[close] + 256 * (found != reference)[close], minlength=512
            ).reshape(2, 256)
            picture = partial(_picture, image, label_map, reference)
            worst.append((results[-1].mean("dice") or 0, facts.case.name, picture))
            worst = sorted(worst)[:PICTURED_CASES]
    calibrated = all(facts.grid.calibrated for facts in cases)
    result = Evaluation(card.name, [label.name for label in scored.values()], results, "mm" if calibrated else "pixels")
    if missed := sum(m.hd95 is None and m.dice is not None for case in results for m in case.labels.values()) * (
        not dice_only
    ):
        result.caveats.append(f"HD95 leaves out {missed} structures that only the result or only the reference has.")
    if unplaced:
        result.caveats.append(f"{unplaced} cases are crops or could not be placed, so their sided labels score 0.")
    return replace(
        result,
        ejection_fraction_error=_ejection_fraction_error(results, card),
        doubt_temperature=_fit_temperature(*tally),
        pictures={name: draw() for _, name, draw in worst},
    )


def _without_sides(label_map: LabelMap, card: ModelCard) -> LabelMap:
    """Every site's labels as those of a crop."""
    table = np.zeros(max(label.value for label in card.site_labels) + 1, label_dtype(card.labels))
    table[[label.value for label in card.site_labels]] = [label.value for label in card.labels] * len(card.sites)
    return LabelMap(table[label_map.array], label_map.grid, card.labels)


def _fit_temperature(right: np.ndarray, wrong: np.ndarray) -> float:
    """The temperature under which the errors seen at each closeness are likeliest."""
    candidates = np.geomspace(0.25, 8, 61)
    chances = np.array([doubt_table(temperature)[1:] for temperature in candidates])
    likelihoods = np.log(chances) @ wrong[1:] + np.log1p(-chances) @ right[1:]
    return round(float(candidates[likelihoods.argmax()]), 3) if wrong.any() else 1.0


def _ejection_fraction_error(results: list[CaseResult], card: ModelCard) -> dict[str, float]:
    """Over the patients with two scored frames, which are taken to be the fullest and the emptiest."""
    frames = grouped(results, lambda case: case.patient)
    errors: dict[str, list[float]] = {}
    for name in (label.name for label in card.labels if card.cycle and label.value in card.cycle.cavities):
        for pair in (pair for pair in frames.values() if len(pair) == 2 and name in pair[0].labels):
            empty, full = sorted((case.labels[name] for case in pair), key=lambda metrics: metrics.wanted_voxels)
            if full.found_voxels and full.wanted_voxels:
                error = abs(empty.found_voxels / full.found_voxels - empty.wanted_voxels / full.wanted_voxels)
                errors.setdefault(name, []).append(100 * error)
    return {name: round(float(np.mean(points)), 1) for name, points in errors.items()}


def _picture(image: Image, found: LabelMap, reference: np.ndarray) -> bytes:
    """The reference beside the result, on the slice where they differ most."""
    axis, stream = image.grid.slice_axis, io.BytesIO()
    index = fullest_slice(found.array != reference, axis)
    views = [draw_slice(image, labels, axis, index) for labels in (replace(found, array=reference), found)]
    side_by_side(views).save(stream, "PNG", compress_level=3)
    return stream.getvalue()
