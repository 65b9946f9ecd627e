"""Correcting a segmentation file from markups files."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from msumlp.correction.corrector import Corrector, Edits
from msumlp.errors import MsumlpError
from msumlp.imaging.image import Segment
from msumlp.imaging.markups import read_strokes
from msumlp.labels import name_key


@dataclass(frozen=True, eq=False)
class Prompt:
    points: np.ndarray
    target: int | None  # None for background: out of whichever segments are there
    including: bool


def read_prompts(
    segments: list[Segment], points: Path | None, include: Path | None, exclude: Path | None, segment: str | None
) -> list[Prompt]:
    targets: dict[str, int | None] = {"background": None, **{name_key(s.label.name): n for n, s in enumerate(segments)}}
    known = ", ".join(s.label.name for s in segments)
    prompts = []
    for stroke in read_strokes(points) if points else []:
        # Slicer appends -1, -2, ... to the labels of a list's points.
        name = next((n for n in map(name_key, (stroke.name, re.sub(r"-\d+$", "", stroke.name))) if n in targets), None)
        if name is None:
            raise MsumlpError(
                f"{points}: the point '{stroke.name}' names no segment. Label it {known} or background, "
                "or pass the file as --include or --exclude with --segment NAME."
            )
        prompts.append(Prompt(stroke.points, targets[name], targets[name] is not None))
    if include or exclude:
        target = targets.get(name_key(segment)) if segment else 0 if len(segments) == 1 else None
        if target is None:
            raise MsumlpError(f"--include and --exclude need --segment with one of: {known}.")
        for path, including in ((include, True), (exclude, False)):
            prompts += [Prompt(stroke.points, target, including) for stroke in (read_strokes(path) if path else [])]
    return prompts


def apply_prompts(corrector: Corrector, segments: list[Segment], prompts: list[Prompt]) -> list[Segment]:
    edits = Edits.fresh(segments)
    for prompt in prompts:
        for target in range(len(segments)) if prompt.target is None else [prompt.target]:
            edits = corrector.click(edits, target, prompt.points, prompt.including)
    return edits.segments
