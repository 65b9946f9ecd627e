"""Figures of a beating organ, for a model that declares cavities and walls. The panel imports this."""

from collections.abc import Sequence
from dataclasses import dataclass

from msumlp.labels import name_key
from msumlp.measurement.segments import Measurement
from msumlp.models.card import ModelCard


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str


@dataclass(frozen=True)
class Cycle:
    diastole: int
    systole: int
    figures: list[Figure]


def measure_cycle(
    frames: Sequence[Sequence[Measurement]], card: ModelCard, chosen: tuple[int, int] | None = None
) -> Cycle | None:
    """Unless `chosen`, end-diastole and end-systole are the frames where the first cavity is largest and smallest."""
    if not card.cycle or not card.cycle.cavities or len(frames) < 2:
        return None
    names = {label.value: label.name for label in card.labels}
    sizes = [{name_key(m.name): m.size for m in frame if m.unit == "mL"} for frame in frames]
    curves = {value: [frame.get(name_key(name), 0.0) for frame in sizes] for value, name in names.items()}
    leading = curves[card.cycle.cavities[0]]
    filled = [frame for frame, volume in enumerate(leading) if volume > 0]
    if not filled:
        return None
    diastole, systole = chosen or (max(filled, key=leading.__getitem__), min(filled, key=leading.__getitem__))
    figures = []
    for value in card.cycle.cavities:
        full, empty = curves[value][diastole], curves[value][systole]
        figures.append(Figure(f"{names[value]}: end-diastolic volume", full, "mL"))
        figures.append(Figure(f"{names[value]}: end-systolic volume", empty, "mL"))
        if full and empty:
            figures.append(Figure(f"{names[value]}: ejection fraction", 100 * (full - empty) / full, "%"))
    for value in card.cycle.walls:
        figures.append(Figure(f"{names[value]}: mass", curves[value][diastole] * card.cycle.wall_density_g_per_ml, "g"))
    return Cycle(diastole, systole, figures)
