"""What the subcommands print alike."""

import sys
from collections.abc import Sequence

from msumlp.measurement.cycle import measure_cycle
from msumlp.measurement.segments import Measurement
from msumlp.models.card import ModelCard


def show_progress(stage: str, done: float) -> None:
    """Only on a terminal. The cursor goes back, so that the next line overwrites this one."""
    if sys.stderr.isatty():
        print(f"\x1b[K{stage} {done:.0%}", end="\r", file=sys.stderr, flush=True)


def say(*lines: object) -> None:
    if sys.stderr.isatty():
        print("\x1b[K", end="", file=sys.stderr, flush=True)
    for line in lines:
        print("".join(c if c.isprintable() else " " for c in str(line)), flush=True)


def say_measurements(frames: Sequence[Sequence[Measurement]], card: ModelCard | None) -> None:
    for number, frame in enumerate(frames):
        sizes = [f"{m.name}: {m.size_text}{' (partial: cut by the edge or the ROI)' * m.partial}" for m in frame]
        say(*([f"frame {number}: {'; '.join(sizes)}"] if len(frames) > 1 else sizes))
    if card and (cycle := measure_cycle(frames, card)):
        say(f"End-diastole is frame {cycle.diastole}, end-systole frame {cycle.systole}.")
        say(*(f"{figure.name}: {figure.value:.1f} {figure.unit}" for figure in cycle.figures))
