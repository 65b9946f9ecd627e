"""K-fold cross-validation: every patient is scored once, by the model that did not train on them."""

import time
from dataclasses import replace
from pathlib import Path

from msumlp.errors import MsumlpError
from msumlp.evaluation.report import read_report, write_report
from msumlp.evaluation.results import Evaluation
from msumlp.models.card import CARD_FILE
from msumlp.training.hardware import process_group, rank
from msumlp.training.job import TrainingJob, TrainingMonitor, checkpoint_path
from msumlp.training.recipe import Recipe, read_recipe
from msumlp.training.run import run_training
from msumlp.training.setup import with_budget


def cross_validate(
    job: TrainingJob, folds: int, monitor: TrainingMonitor, began: float | None = None
) -> Evaluation | None:
    """The folds share the job's minutes. None if stopped, and on ranks other than the first."""
    if folds < 2:
        raise MsumlpError("Cross-validation needs at least 2 folds.")
    began = time.monotonic() if began is None else began
    job = with_budget(job, read_recipe(job.recipe) if job.recipe else Recipe())
    outputs = [Path(job.output) / f"fold-{index + 1}" for index in range(folds)]
    with process_group(job.device):
        for index, output in enumerate(outputs):
            if job.resume and (output / CARD_FILE).is_file() and not checkpoint_path(output).exists():
                continue
            monitor.say([f"Fold {index + 1} of {folds}"] * (rank() == 0))
            minutes = job.minutes and max(job.minutes - (time.monotonic() - began) / 60, 0.01) / (folds - index)
            run_training(
                replace(job, output=str(output), report=f"{output}-report", fold=(index, folds), minutes=minutes),
                monitor,
            )
            if monitor.should_stop():
                return None
    if rank() > 0:
        return None
    parts = [read_report(Path(f"{output}-report")) for output in outputs]
    cases, caveats = [case for part in parts for case in part.cases], {c: None for part in parts for c in part.caveats}
    pooled = Evaluation(Path(job.output).name, parts[0].labels, cases, parts[0].distance_unit, list(caveats))
    write_report(Path(job.report or Path(job.output) / "report"), pooled)
    monitor.say([f"All {folds} folds together:", *pooled.describe()])
    return pooled
