"""Checking a whole dataset at once, and settling its labels."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from msumlp.datasets.cases import IGNORED, LabelKey
from msumlp.datasets.discover import Case, Dataset, case_key, discover
from msumlp.datasets.facts import CaseFacts, study_case
from msumlp.datasets.findings import Finding
from msumlp.errors import MsumlpError, plain_message
from msumlp.labels import MAX_LABELS, Label, default_label, name_key, with_free_value
from msumlp.progress import Progress, silent

READERS = min(os.cpu_count() or 1, 4)


@dataclass(frozen=True)
class Survey:
    dataset: Dataset
    cases: list[CaseFacts]
    labels: list[Label]
    classes: dict[LabelKey, int]  # 1 is the first label
    unnamed: set[int]  # the values whose label has only a default name
    findings: list[Finding]

    def require_usable(self) -> None:
        errors = [str(finding) for finding in self.findings if finding.error]
        if errors:
            raise MsumlpError("\n  ".join([f"{self.dataset.folder} cannot be used as it is:", *errors]))


def survey(folder: Path, progress: Progress = silent, sparse: bool = False) -> Survey:
    """`sparse` says that unlabelled slices are to be ignored, so a case with few labelled ones is fine."""
    dataset = discover(folder)
    findings = [Finding(name, text, error=True) for name, text in dataset.problems]
    findings += [Finding(name, "It has no label file, and is left out.") for name in dataset.unlabelled]
    named, listed = {case_key(case.name) for case in dataset.cases}, set(map(case_key, dataset.description.patients))
    if named - listed and listed - named:
        findings.append(Finding("", f"No case matches these names under 'patients': {sorted(listed - named)[:9]}."))
    if not dataset.cases:
        layouts = "images/ beside labels/ or masks/; imagesTr/ beside labelsTr/; NAME beside NAME_gt, _mask or _seg"
        findings.append(Finding("", f"No image has a label file. Layouts: {layouts}.", error=True))
    cases = []

    def study(case: Case) -> CaseFacts | Finding:
        try:
            return study_case(case, dataset.description.ignore_value)
        except (MsumlpError, OSError) as error:
            return Finding(case.name, plain_message(error), error=True)

    pool = ThreadPoolExecutor(READERS)
    try:
        for number, result in enumerate(pool.map(study, dataset.cases)):
            progress("Checking the dataset", number / len(dataset.cases))
            if isinstance(result, Finding):
                findings.append(result)
            else:
                cases.append(result)
    finally:
        pool.shutdown(cancel_futures=True)
    labels, classes, unnamed = _settle_labels(dataset, cases, findings)
    findings += _compare_cases(cases, labels, classes, sparse)
    return Survey(dataset, cases, labels, classes, unnamed, sorted(findings, key=lambda f: (not f.error, f.case)))


def _settle_labels(
    dataset: Dataset, cases: list[CaseFacts], findings: list[Finding]
) -> tuple[list[Label], dict[LabelKey, int], set[int]]:
    declared = dataset.description.names
    by_name = {name_key(n): default_label(v, i, n) for i, (v, n) in enumerate(sorted(declared.items()))}
    for label in reversed([label for facts in cases for label in facts.named]):
        if known := by_name.get(name_key(label.name)):
            by_name[name_key(label.name)] = replace(label, value=known.value, name=known.name)
    for label in (label for facts in cases for label in facts.named):
        by_name.setdefault(name_key(label.name), with_free_value(label, list(by_name.values())))
    by_key: dict[LabelKey, Label] = {**by_name, **{v: by_name[name_key(n)] for v, n in declared.items()}}  # type: ignore[dict-item]
    by_key |= {
        x.value: x for x in by_name.values() if x.name == default_label(x.value, 0).name
    }  # saved under that name
    by_key |= {255: by_name["#ffffff"]} if "#ffffff" in by_name else {}  # a colour mask with only its white class
    values = Counter(key for facts in cases for key in facts.structures if isinstance(key, int))
    binary = set(values) <= {1, 255} and len(by_name) <= 1 and all(len(f.structures) <= 1 for f in cases)
    unnamed = set()
    if binary and values:
        if not by_name:
            unnamed = {values.most_common(1)[0][0]}
        by_key[1] = by_key[255] = next(iter(by_name.values()), None) or default_label(min(unnamed), 0)
    for index, value in enumerate(sorted(set(values) - set(by_key))):
        if by_name:
            text = f'The label value {value} has no name. Name it under "labels" in dataset.json, or erase it.'
            findings += [Finding(facts.case.name, text, error=True) for facts in cases if value in facts.structures]
        else:
            by_key[value] = default_label(value, index)
            unnamed.add(value)
    labels = sorted(set(by_key.values()), key=lambda label: label.value)
    if len(labels) > MAX_LABELS or (cases and not any(facts.structures for facts in cases)):
        findings.append(Finding("", f"The label files must hold 1 to {MAX_LABELS} classes between them.", error=True))
    classes = {key: labels.index(label) + 1 for key, label in by_key.items()}
    if dataset.description.ignore_value:
        classes[dataset.description.ignore_value] = IGNORED
    return labels, classes, unnamed


def _compare_cases(
    cases: list[CaseFacts], labels: list[Label], classes: dict[LabelKey, int], sparse: bool
) -> list[Finding]:
    def kind(facts: CaseFacts) -> str:
        channels = 1 if facts.colour else len(facts.intensities)
        return f"{'a single slice' if facts.grid.is_flat else 'a volume'} with {channels} channel{'s' * (channels > 1)}"

    findings = []
    usual = max(kinds := Counter(map(kind, cases)), key=lambda name: kinds[name], default="")
    first_with: dict[str, str] = {}
    for facts in cases:
        name, notes = facts.case.name, list(facts.notes)
        if kind(facts) != usual:
            findings.append(Finding(name, f"It is {kind(facts)}, and most cases are {usual}.", error=True))
        present = {classes.get(key) for key in facts.structures}
        if missing := [label.name for number, label in enumerate(labels, 1) if number not in present]:
            notes.append(f"It has no {', '.join(missing)}; that is learnt as absent from this scan.")
        if first_with.setdefault(facts.fingerprint, name) != name:
            notes.append(
                f"Its image equals that of {first_with[facts.fingerprint]}; they stay on one side of the split."
            )
        few = facts.slice_gaps >= facts.labelled_slices > 1 or (
            facts.labelled_slices == 1 and min(facts.grid.shape) > 4
        )
        if few and not sparse:
            notes.append(
                f"Only {facts.labelled_slices} of its slices are labelled. Consider ignoring unlabelled slices."
            )
        findings += [Finding(name, note) for note in notes]
    return findings
