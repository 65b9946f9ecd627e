"""Scoring the starting and the trained model on the same validation cases."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from torch import nn

from msumlp.datasets.cases import IGNORED
from msumlp.datasets.facts import CaseFacts
from msumlp.datasets.survey import Survey
from msumlp.errors import MsumlpError
from msumlp.evaluation.evaluate import evaluate_cases
from msumlp.evaluation.report import write_report
from msumlp.evaluation.results import Evaluation
from msumlp.inference.segmenter import Segmenter
from msumlp.inference.torch_runtime import TorchRuntime
from msumlp.models.card import ModelCard
from msumlp.models.store import Model
from msumlp.models.weights import load_network
from msumlp.training.checkpoint import RunState
from msumlp.training.hardware import compute_dtype
from msumlp.training.job import TrainingMonitor
from msumlp.training.transfer import matching_classes

SECONDS_TO_WRITE = 3.0
NOTICEABLE_GAIN = 0.002


@dataclass(frozen=True)
class Judge:
    state: RunState
    survey: Survey
    cases: list[CaseFacts]
    device: str
    monitor: TrainingMonitor

    def _evaluate(
        self, card: ModelCard, network: nn.Module, cases: list[CaseFacts], classes: dict[int, int], quick: bool = False
    ) -> Evaluation:
        """`classes` maps the dataset's classes to the model's."""
        segmenter = Segmenter(card, TorchRuntime(network, self.device, card.network.patch, compute_dtype(self.device)))
        by_key = {key: (classes | {IGNORED: IGNORED}).get(number, 0) for key, number in self.survey.classes.items()}
        return evaluate_cases(
            segmenter, cases, by_key, self.monitor.progress, self.state.job.ignore_unlabelled_slices, dice_only=quick
        )

    def score_start(self, start: Model) -> dict[str, float]:
        card = self.state.plan.card
        shared = matching_classes(card, start.card, self.state.job.renamed)
        if not (shared and self.cases):
            return {}
        try:
            before = self._evaluate(start.card, load_network(start.card, start.folder), self.cases, shared, quick=True)
        except MsumlpError as error:
            self.monitor.say([f"The starting model cannot be scored on these cases: {error}"])
            return {}
        scores = {
            card.labels[new - 1].name: before.mean("dice", start.card.labels[old - 1].name)
            for new, old in shared.items()
        }
        return {name: dice for name, dice in scores.items() if dice is not None}

    def seconds_needed(self, network: nn.Module, available: float) -> float:
        """What the final scoring will take, from a trial on one case. It may have a third of the time at most."""
        if not self.cases:
            return SECONDS_TO_WRITE
        typical = sorted(self.cases, key=lambda facts: np.prod(facts.grid.shape))[len(self.cases) // 2]
        for _ in range(1 + (len(self.cases) > 4)):  # the first trial also pays for warming up
            began = time.monotonic()
            self._evaluate(self.state.plan.card, network, [typical], {}, quick=True)
        return min(SECONDS_TO_WRITE + 1.3 * len(self.cases) * (time.monotonic() - began), available / 3)

    def score_result(self, card: ModelCard, network: nn.Module, caveats: list[str]) -> ModelCard:
        if not self.cases:
            self.monitor.say(["No patient could be spared for validation, so the model has no score."])
            return card
        result = self._evaluate(card, network, self.cases, {n: n for n in range(1, len(card.labels) + 1)})
        result = replace(result, caveats=[*result.caveats, *caveats])
        if self.state.job.report:
            write_report(Path(self.state.job.report), result)
        self.monitor.say([*result.describe(), *self._comparison(result)])
        return replace(card, scores=result.scores(), doubt_temperature=result.doubt_temperature)

    def _comparison(self, result: Evaluation) -> list[str]:
        if not self.state.start_dice:
            return []
        before = float(np.mean(list(self.state.start_dice.values())))
        after = float(np.mean([result.mean("dice", name) or 0 for name in self.state.start_dice]))
        lines = [f"On the same cases and their shared labels: starting model {before:.3f}, new model {after:.3f}."]
        if after < before + NOTICEABLE_GAIN:
            lines.append(f"The new model is no better than '{self.state.started_from}'.")
        return lines
