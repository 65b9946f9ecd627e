"""What the panel and the worker say to each other: one JSON line per message, tagged with its request's number."""

import json
from dataclasses import dataclass, field, is_dataclass
from typing import Any, Literal

from msumlp.datasets.findings import Finding
from msumlp.devices import Device
from msumlp.inference.folder_results import CaseOutcome
from msumlp.labels import Label
from msumlp.records import from_json, to_json
from msumlp.training.job import CurvePoint, TrainingJob
from msumlp.worker.voxels import GridRef, ImageRef, SegmentRef

# Lines without this mark are noise, such as a launcher's banner.
MARK = b"@msumlp "
# Marks the lines of the log that are known to hold no patient data.
TRACE_MARK = "msumlp trace: "
Point = tuple[float, float, float]


@dataclass(frozen=True)
class Setup:
    """A model, and how to run it."""

    model: str
    device: str = "auto"
    roi: GridRef | None = None
    mirror: bool = False
    force: bool = False


@dataclass(frozen=True)
class ScanRef:
    """One frame. Its voxels are left out while the worker still holds the scan with this key."""

    key: str
    channels: list[ImageRef]


# Requests


@dataclass(frozen=True)
class Cancel:
    """Ends the request with the same number. Training stops, and keeps its best weights."""


@dataclass(frozen=True)
class Inspect:
    pass


@dataclass(frozen=True)
class Install:
    folder: str
    wheels: str = ""  # a folder to install from, without a network


@dataclass(frozen=True)
class ListDevices:
    pass


@dataclass(frozen=True)
class Warm:
    setup: Setup | None
    clicks: bool = False


@dataclass(frozen=True)
class SegmentFrames:
    setup: Setup
    frames: list[ScanRef]


@dataclass(frozen=True)
class SegmentFolder:
    setup: Setup
    folder: str
    output: str


@dataclass(frozen=True)
class Correct:
    """With no points, carries the target's hand-made fixes to the neighbouring slices."""

    setup: Setup | None
    scan: ScanRef
    lattice: GridRef
    segments: list[SegmentRef]
    pinned: list[SegmentRef]
    target: int
    points: list[Point]
    including: bool


@dataclass(frozen=True)
class FindDoubt:
    setup: Setup
    scan: ScanRef


@dataclass(frozen=True)
class ExportLabels:
    path: str
    segments: list[SegmentRef]
    grid: GridRef
    sources: list[str]  # never overwritten; for DICOM SEG, the images to refer to
    model: str | None
    edited: bool


@dataclass(frozen=True)
class CheckDataset:
    folder: str
    ignore_unlabelled_slices: bool = False


@dataclass(frozen=True)
class SaveCase:
    dataset: str
    name: str
    channels: list[ImageRef]
    segments: list[SegmentRef]
    patient: str | None = None


@dataclass(frozen=True)
class OpenCase:
    dataset: str
    name: str


@dataclass(frozen=True)
class RemoveCase:
    dataset: str
    name: str


@dataclass(frozen=True)
class OpenResult:
    model: str
    inputs: list[str]
    result: str
    labels: list[Label]  # as its review left them, if it had one


@dataclass(frozen=True)
class ReviewResult:
    """With segments, they replace the result."""

    model: str
    folder: str
    output: str
    result: str
    segments: list[SegmentRef] | None


@dataclass(frozen=True)
class Train:
    job: TrainingJob
    folds: int = 1


@dataclass(frozen=True)
class Evaluate:
    setup: Setup
    dataset: str
    report: str
    ignore_unlabelled_slices: bool = False


@dataclass(frozen=True)
class AddModel:
    source: str
    checksum: str = ""


# News about a request that is still running


@dataclass(frozen=True)
class Progressed:
    stage: str
    done: float


@dataclass(frozen=True)
class Said:
    lines: list[str]


@dataclass(frozen=True)
class Plotted:
    point: CurvePoint
    seconds_left: float
    preview: str | None


NEWS = (Progressed, Said, Plotted)

# Answers


@dataclass(frozen=True)
class Failed:
    message: str
    remedy: Literal["none", "cancelled", "force", "roi", "cpu", "install"] = "none"


@dataclass(frozen=True)
class Done:
    text: str = ""


@dataclass(frozen=True)
class Environment:
    versions: dict[str, str]
    missing: list[str]
    build: str
    download_mb: int


@dataclass(frozen=True)
class Devices:
    devices: list[Device]


@dataclass(frozen=True)
class Segmented:
    frames: list[list[SegmentRef]]


@dataclass(frozen=True)
class FolderSegmented:
    outcomes: list[CaseOutcome]


@dataclass(frozen=True)
class Corrected:
    changed: list[int]
    segments: list[SegmentRef]
    pinned: list[SegmentRef]


@dataclass(frozen=True)
class Doubt:
    percent: ImageRef
    spots: list[Point]


@dataclass(frozen=True)
class DatasetChecked:
    cases: dict[str, str]  # each one's labels, by its name
    unnamed: list[int]
    findings: list[Finding]


@dataclass(frozen=True)
class CaseSaved:
    name: str
    replaced: bool


@dataclass(frozen=True)
class CaseOpened:
    channels: list[ImageRef]
    segments: list[SegmentRef]
    notes: list[str] = field(default_factory=list)


_KINDS = {name: kind for name, kind in list(globals().items()) if is_dataclass(kind) and kind.__module__ == __name__}


def encode(number: int, message: object) -> bytes:
    return b"\n" + MARK + to_json([number, type(message).__name__, message]).encode("ascii") + b"\n"


def decode(line: bytes) -> tuple[int, Any] | None:
    if not line.startswith(MARK):
        return None
    number, kind, content = json.loads(line[len(MARK) :])
    return number, from_json(_KINDS[kind], content, kind)  # type: ignore[arg-type]
