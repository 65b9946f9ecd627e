"""The worker's answers about training, scoring and adding models."""

from dataclasses import dataclass
from pathlib import Path

from msumlp.training.job import CurvePoint, TrainingMonitor
from msumlp.worker import messages
from msumlp.worker.session import Session


@dataclass
class PanelMonitor(TrainingMonitor):
    """Before the first step, Stop cancels. From then on it ends the run in order, with the best weights."""

    session: Session
    stepping: bool = False

    def progress(self, stage: str, done: float) -> None:
        (self.session.report if self.stepping else self.session.progress)(stage, done)

    def say(self, lines: list[str]) -> None:
        self.session.send(messages.Said(lines))

    def point(self, point: CurvePoint, seconds_left: float, preview: Path | None) -> None:
        self.session.send(messages.Plotted(point, seconds_left, str(preview) if preview else None))

    def should_stop(self) -> bool:
        self.stepping = True
        return self.session.number in self.session.cancelled


def train(session: Session, request: messages.Train) -> messages.Done:
    from msumlp.training.folds import cross_validate
    from msumlp.training.run import run_training

    if request.folds > 1:
        cross_validate(request.job, request.folds, PanelMonitor(session))
    else:
        run_training(request.job, PanelMonitor(session))
    return messages.Done(request.job.output)


def evaluate(session: Session, request: messages.Evaluate) -> messages.Done:
    from msumlp.evaluation.evaluate import evaluate_dataset
    from msumlp.evaluation.report import write_report
    from msumlp.inference.segmenter import open_segmenter

    segmenter = open_segmenter(request.setup.model, request.setup.device)
    result = evaluate_dataset(segmenter, Path(request.dataset), session.progress, request.ignore_unlabelled_slices)
    session.send(messages.Said(result.describe()))
    return messages.Done(str(write_report(Path(request.report), result)))


def add(session: Session, request: messages.AddModel) -> messages.Done:
    from msumlp.models.sources import add_model

    return messages.Done(add_model(request.source, request.checksum or None, progress=session.progress).folder.name)
