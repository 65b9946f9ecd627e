"""`msumlp check` and `msumlp evaluate`"""

from argparse import Namespace

from msumlp.cli.terminal import say, show_progress
from msumlp.datasets.split import patient_groups
from msumlp.datasets.survey import survey
from msumlp.records import to_json


def check(arguments: Namespace) -> None:
    checked = survey(arguments.dataset, show_progress, arguments.ignore_unlabelled_slices)
    cases, patients = len(checked.cases), len(patient_groups(checked.cases))
    labels = {label.value: label.name for label in checked.labels}
    if arguments.json:
        print(to_json({"cases": cases, "patients": patients, "labels": labels, "findings": checked.findings}, indent=1))
    else:
        say(
            f"{cases} cases of {patients} patients", "Labels: " + ", ".join(f"{v} {name}" for v, name in labels.items())
        )
        say(*(f"Note: {finding}" for finding in checked.findings if not finding.error))
    checked.require_usable()
    if not arguments.json:
        say("Ready for training.")


def evaluate(arguments: Namespace) -> None:
    from msumlp.evaluation.evaluate import evaluate_dataset
    from msumlp.evaluation.report import write_report
    from msumlp.inference.segmenter import open_segmenter

    segmenter = open_segmenter(arguments.model, arguments.device)
    result = evaluate_dataset(
        segmenter, arguments.dataset, show_progress, arguments.ignore_unlabelled_slices, arguments.mirror
    )
    report = write_report(arguments.report, result) if arguments.report else None
    if arguments.json:
        print(to_json(result.as_json(), indent=1))
    else:
        say(*result.describe(), *([f"Wrote {report}"] if report else []))
