"""`msumlp train`"""

import signal
from argparse import Namespace
from pathlib import Path

from msumlp.cli.terminal import say, show_progress
from msumlp.training.folds import cross_validate
from msumlp.training.job import CurvePoint, TrainingJob, TrainingMonitor, checkpoint_path
from msumlp.training.run import run_training


class TerminalMonitor(TrainingMonitor):
    """Once steps are under way, a first Ctrl+C or a cluster's SIGTERM stops the run with its best weights."""

    stopping = False
    listening = False

    def progress(self, stage: str, done: float) -> None:
        show_progress(stage, done)

    def say(self, lines: list[str]) -> None:
        say(*lines)

    def point(self, point: CurvePoint, seconds_left: float, preview: Path | None) -> None:
        text = f"step {point.step}, loss {point.loss:.3f}, {seconds_left / 60:.1f} min left"
        if point.dice is None:
            show_progress(f"{text},", point.seconds / max(point.seconds + seconds_left, 1e-3))
        else:
            say(f"{text}, Dice on validation patches {point.dice:.3f}")

    def should_stop(self) -> bool:
        if not self.listening:
            self.listening = True
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, self._stop)
        return self.stopping

    def _stop(self, number: int, frame: object) -> None:
        self.stopping = True
        signal.signal(signal.SIGINT, signal.default_int_handler)


def train(arguments: Namespace) -> None:
    job = TrainingJob(
        str(arguments.dataset),
        str(arguments.output),
        network=arguments.network,
        start=arguments.start,
        minutes=arguments.minutes,
        steps=arguments.steps,
        recipe=arguments.recipe,
        report=arguments.report and str(arguments.report),
        device=arguments.device,
        resume=arguments.resume,
        names=dict(arguments.label),
        renamed=dict(arguments.rename),
        ignore_unlabelled_slices=arguments.ignore_unlabelled_slices,
        seed=arguments.seed,
    )
    if arguments.folds is not None:
        cross_validate(job, arguments.folds, TerminalMonitor(), arguments.began)
    elif model := run_training(job, TerminalMonitor(), arguments.began):
        say(f"Wrote {model.folder}" + ". Go on with --resume." * checkpoint_path(model.folder).exists())
