"""What a folder run leaves behind about each scan. The panel imports this."""

from dataclasses import dataclass, field

from msumlp.labels import Label
from msumlp.measurement.segments import Measurement

VOLUMES_FILE = "volumes.csv"
JOURNAL = ".msumlp"


@dataclass(frozen=True)
class CaseOutcome:
    inputs: list[str]
    result: str  # relative to the output folder
    frames: list[list[Measurement]] = field(default_factory=list)
    doubt: float | None = None
    problem: str | None = None
    unsuitable: bool = False  # the problem is one that `force` overrides
    notes: list[str] = field(default_factory=list)
    skipped: bool = False  # finished by an earlier run
    place: str = ""  # a hash of where the input lies
    stamp: str = ""  # of its files' names, sizes and times
    sample: str = ""  # of some of its bytes, since archives give different files one time
    settings: str = ""  # of the model and the options
    checksum: str = ""  # of the result, as the model gave it
    reviewed: str = ""  # the checksum of the result as its review left it
    labels: list[Label] = field(default_factory=list)  # of a corrected result, whose file holds only values


def summary(outcomes: list[CaseOutcome]) -> str:
    failed, skipped = sum(bool(o.problem) for o in outcomes), sum(o.skipped for o in outcomes)
    return f"{len(outcomes) - failed - skipped} segmented, {skipped} already done, {failed} failed."
