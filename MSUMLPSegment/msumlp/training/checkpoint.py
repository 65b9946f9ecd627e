"""A run's whole state in one safetensors file: tensors, and the rest as JSON bytes."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor

from msumlp.errors import MsumlpError
from msumlp.models.weights import read_tensors, write_tensors
from msumlp.records import from_json, to_json
from msumlp.training.job import CurvePoint, TrainingJob
from msumlp.training.planner import Plan

FORMAT_VERSION = 1


@dataclass
class RunState:
    job: TrainingJob
    plan: Plan
    training: dict[str, str]  # each case's fingerprint, by a hash of its name
    validation: dict[str, str]
    label_keys: list[str]  # the dataset's labels, in the order of the network's classes
    started_from: str | None = None
    seen_before: list[str] = field(default_factory=list)
    start_dice: dict[str, float] = field(default_factory=dict)  # the starting model's, by label
    site_crops: bool = False  # the cases are crops of the dataset's whole scans
    step: int = 0
    done: float = 0.0
    seconds: float = 0.0
    best_dice: float = -1.0
    best_step: int = 0
    curve: list[CurvePoint] = field(default_factory=list)
    format_version: int = FORMAT_VERSION


def save_checkpoint(path: Path, state: RunState, tensors: dict[str, Tensor]) -> None:
    # A stopped run's checkpoint lies in a model's folder, which may be passed on. So it holds no path.
    state = replace(state, job=replace(state.job, dataset="", output="", start=None, recipe=None, report=None))
    write_tensors(path, {**tensors, "state": torch.frombuffer(bytearray(to_json(state).encode()), dtype=torch.uint8)})


def load_checkpoint(path: Path) -> tuple[RunState, dict[str, Tensor]]:
    tensors = read_tensors(path)
    content = json.loads(tensors.pop("state").numpy().tobytes())
    if content["format_version"] != FORMAT_VERSION:
        raise MsumlpError(f"{path} comes from a newer MSUMLPSegment. Update this one to resume.")
    return from_json(RunState, content, path), tensors
