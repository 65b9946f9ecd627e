"""What the training labels say about mirroring and clean-up."""

import itertools
import re

import numpy as np

from msumlp.datasets.cases import LabelKey
from msumlp.datasets.facts import CaseFacts, Structure
from msumlp.labels import Label, name_key
from msumlp.models.card import Cleanup

MIN_CASES_FOR_CLEANUP = 8
_SIDE = re.compile(r"(?<![a-z])(left|right|lt|rt|l|r|links|rechts|sinister|dexter)(?![a-z])")


def has_sided_names(labels: list[Label]) -> bool:
    return any(_SIDE.search(name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label.name))) for label in labels)


def structures_by_class(facts: CaseFacts, classes: dict[LabelKey, int]) -> dict[int, Structure]:
    return {classes[key]: structure for key, structure in facts.structures.items() if key in classes}


def mirror_axes(cases: list[CaseFacts], classes: dict[LabelKey, int], labels: list[Label], view: str) -> list[int]:
    """An axis may be mirrored unless the labels keep to their sides along it.

    A volume is mirrored left to right at most: in a short run, upside-down anatomy costs more than it teaches.
    """
    flat = cases[0].grid.is_flat
    if flat and has_sided_names(labels):
        return []
    lateral = int(np.abs(cases[0].uprights[view].directions[0]).argmax())
    candidates = [1, 2] if flat else [] if has_sided_names(labels) else [lateral]
    offsets: dict[tuple[int, int], list[np.ndarray]] = {}
    for facts in cases:
        grid = facts.uprights[view]
        places = {n: grid.to_index(s.centre) / grid.shape for n, s in structures_by_class(facts, classes).items()}
        places[0] = np.full(3, 0.5)
        for first, second in itertools.combinations(sorted(places), 2):
            offsets.setdefault((first, second), []).append(places[second] - places[first])

    def is_sided(axis: int) -> bool:
        for pair, seen in offsets.items():
            along = np.array(seen)[:, axis]
            one_sided = max(np.mean(along > 0), np.mean(along < 0)) >= 0.8
            if one_sided and abs(np.median(along)) > (0.08 if 0 in pair else 0.04):
                return True
        return False

    return [axis for axis in candidates if not is_sided(axis)]


def cleanup_rules(cases: list[CaseFacts], classes: dict[LabelKey, int], labels: list[Label]) -> list[Cleanup]:
    """Drop only islands that the references practically never have. Validation cases have no say."""
    if cases[0].grid.is_flat:
        return []
    groups = [
        ([label.value], [structures_by_class(f, classes).get(n) for f in cases]) for n, label in enumerate(labels, 1)
    ]
    if len(labels) > 1:
        groups.insert(0, ([label.value for label in labels], [facts.foreground for facts in cases]))
    rules = []
    for values, structures in groups:
        present = [structure for structure in structures if structure]
        if len(present) >= MIN_CASES_FOR_CLEANUP and not any(structure.island_shares for structure in present):
            rules.append(Cleanup(values, 1.0))
    return rules
