"""What a training run is asked to do, and what it tells. The panel imports this."""

from dataclasses import dataclass, field
from pathlib import Path

WORK_FOLDER = ".training"
PREVIEW_FILE = "preview.png"
DEFAULT_MINUTES = 30.0


@dataclass(frozen=True)
class TrainingJob:
    dataset: str
    output: str
    network: str | None = None
    start: str | None = None
    minutes: float | None = None
    steps: int | None = None
    recipe: str | None = None
    report: str | None = None  # it names and pictures cases, so it is never part of the model's folder
    device: str = "auto"
    resume: bool = False
    names: dict[str, str] = field(default_factory=dict)  # a dataset label's value or name -> its name in the model
    renamed: dict[str, str] = field(default_factory=dict)  # a starting model's label -> the new label that it becomes
    ignore_unlabelled_slices: bool = False
    fold: tuple[int, int] | None = None
    seed: int = 0


@dataclass(frozen=True)
class CurvePoint:
    step: int
    seconds: float
    loss: float
    dice: float | None = None  # on validation patches


class TrainingMonitor:
    """A run's listener. This one hears nothing."""

    def progress(self, stage: str, done: float) -> None: ...

    def say(self, lines: list[str]) -> None: ...

    def point(self, point: CurvePoint, seconds_left: float, preview: Path | None) -> None: ...

    def should_stop(self) -> bool:
        return False


def checkpoint_path(output: Path) -> Path:
    return output / WORK_FOLDER / "checkpoint.safetensors"
