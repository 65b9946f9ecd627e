"""Progress callbacks: a stage's name, and the share of the whole job that is done."""

from collections.abc import Callable

Progress = Callable[[str, float], None]


def silent(stage: str, done: float) -> None:
    """The callback of a caller who is not listening."""


def part_of(progress: Progress, index: int, count: int, stage: str | None = None) -> Progress:
    """The callback for job `index` of `count` equal ones."""
    return lambda inner_stage, done: progress(stage or inner_stage, (index + done) / count)
