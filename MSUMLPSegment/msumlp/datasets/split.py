"""Splitting by patient. Equal images count as one patient."""

import hashlib
from collections.abc import Collection

from msumlp.datasets.facts import CaseFacts
from msumlp.errors import MsumlpError
from msumlp.grouping import grouped

VALIDATION_SHARE = 0.12
MAX_VALIDATION_CASES = 40


def patient_groups(cases: list[CaseFacts]) -> list[list[CaseFacts]]:
    """In an order that depends on the images alone, so that a growing dataset keeps most of its split."""
    leader: dict[str, str] = {}

    def root(key: str) -> str:
        while leader.setdefault(key, key) != key:
            key = leader[key]
        return key

    for facts in cases:
        leader[root(f"image {facts.fingerprint}")] = root(f"patient {facts.case.patient}")
    groups = grouped(cases, lambda facts: root(f"patient {facts.case.patient}"))
    return sorted(
        groups.values(), key=lambda group: hashlib.sha256(min(f.fingerprint for f in group).encode()).digest()
    )


def split(
    cases: list[CaseFacts], fold: tuple[int, int] | None = None, seen: Collection[str] = ()
) -> tuple[list[CaseFacts], list[CaseFacts]]:
    """Training and validation cases. `fold` is (index, count). Images in `seen` have trained the starting model."""
    groups = patient_groups(cases)
    if fold:
        if not 2 <= fold[1] <= len(groups):
            raise MsumlpError(f"The number of folds must be from 2 to the number of patients, which is {len(groups)}.")
        held = groups[fold[0] :: fold[1]]
    elif 0 < sum(facts.case.held_out for facts in cases) < len(cases):
        held = [group for group in groups if any(facts.case.held_out for facts in group)]
    else:
        held, wanted = [], min(max(round(VALIDATION_SHARE * len(cases)), 1), MAX_VALIDATION_CASES)
        for group in groups:
            unseen = not any(facts.fingerprint in seen for facts in group)
            if unseen and sum(map(len, held)) < wanted and _can_spare(group, [g for g in groups if g not in held]):
                held.append(group)
    validation = [facts for group in held for facts in group]
    names = {facts.case.name for facts in validation}
    return [facts for facts in cases if facts.case.name not in names], validation


def _can_spare(group: list[CaseFacts], remaining: list[list[CaseFacts]]) -> bool:
    """Not if it is the last to show some label."""
    others = {key for other in remaining if other is not group for facts in other for key in facts.structures}
    return bool(others) and all(key in others for facts in group for key in facts.structures)
