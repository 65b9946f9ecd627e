"""An evaluation's figures and their summaries."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from msumlp.evaluation.metrics import SURFACE_TOLERANCE, Metrics
from msumlp.models.card import LabelScore, Scores

METRICS = ("dice", "hd95", "surface_dice", "volume_error")
RESAMPLINGS = 2000


@dataclass(frozen=True)
class CaseResult:
    name: str
    patient: str
    labels: dict[str, Metrics]

    def mean(self, metric: str, label: str | None = None) -> float | None:
        chosen = self.labels.values() if label is None else [self.labels[label]]
        return _mean([getattr(metrics, metric) for metrics in chosen])


@dataclass(frozen=True)
class Evaluation:
    model: str
    labels: list[str]
    cases: list[CaseResult]
    distance_unit: str
    caveats: list[str] = field(default_factory=list)
    ejection_fraction_error: dict[str, float] = field(default_factory=dict)
    doubt_temperature: float = 1.0
    pictures: dict[str, bytes] = field(default_factory=dict)  # PNGs of the worst cases

    @property
    def dice(self) -> float | None:
        """The mean over cases of each case's mean over the labels that it or its result has."""
        return self.mean("dice")

    def mean(self, metric: str, label: str | None = None) -> float | None:
        return _mean([case.mean(metric, label) for case in self.cases])

    def interval(self, metric: str, label: str | None = None) -> tuple[float, float] | None:
        """A 95% bootstrap interval. Patients are drawn, not cases, since one patient's scans are alike."""
        by_patient: dict[str, list[float]] = {}
        for case in self.cases:
            if (value := case.mean(metric, label)) is not None:
                by_patient.setdefault(case.patient, []).append(value)
        if len(by_patient) < 2:
            return None
        sums, counts = np.array([(sum(values), len(values)) for values in by_patient.values()]).T
        draws = np.random.default_rng(0).integers(len(sums), size=(RESAMPLINGS, len(sums)))
        low, high = np.percentile(sums[draws].sum(1) / counts[draws].sum(1), [2.5, 97.5])
        return round(float(low), 4), round(float(high), 4)

    def worst_first(self) -> list[CaseResult]:
        return sorted((case for case in self.cases if case.mean("dice") is not None), key=lambda c: c.mean("dice") or 0)

    def scores(self) -> Scores | None:
        """The part that goes into a model's card, which names no case."""
        if self.dice is None:
            return None
        return Scores(
            len(self.cases),
            round(self.dice, 4),
            self.interval("dice"),
            [
                LabelScore(name, _rounded(self.mean("dice", name)), _rounded(self.mean("hd95", name)))
                for name in self.labels
            ],
            self.distance_unit,
            [round(case.mean("dice") or 0, 3) for case in self.worst_first()[:3]],
            self.caveats,
            self.ejection_fraction_error,
        )

    def describe(self) -> list[str]:
        def figure(metric: str, label: str | None, digits: int) -> str:
            value, interval = self.mean(metric, label), self.interval(metric, label) if metric == "dice" else None
            spread = f" (95% CI {interval[0]:.3f} to {interval[1]:.3f})" if interval else ""
            return "n/a" if value is None else f"{value:.{digits}f}{spread}"

        lines = [f"Mean Dice {figure('dice', None, 3)} on {len(self.cases)} cases"]
        for name in self.labels:
            figures = (
                f"Dice {figure('dice', name, 3)}, HD95 {figure('hd95', name, 1)} {self.distance_unit}, "
                f"surface Dice {figure('surface_dice', name, 3)}, volume error {figure('volume_error', name, 1)}%"
            )
            lines.append(f"  {name}: {'not present' if self.mean('dice', name) is None else figures}")
        lines += [f"  Ejection fraction of the {n}: off by {e} points" for n, e in self.ejection_fraction_error.items()]
        return lines + self.caveats

    def as_json(self) -> dict[str, Any]:
        def summary(label: str | None) -> dict[str, Any]:
            return {m: self.mean(m, label) for m in METRICS} | {
                f"{m}_interval": self.interval(m, label) for m in METRICS
            }

        return {
            "model": self.model,
            **summary(None),
            "distance_unit": self.distance_unit,
            "surface_tolerance": SURFACE_TOLERANCE,
            "labels": {name: summary(name) for name in self.labels},
            "ejection_fraction_error": self.ejection_fraction_error,
            "caveats": self.caveats,
            "cases": [asdict(case) for case in self.cases],
        }


def _mean(values: list[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return sum(present) / len(present) if present else None


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4)
