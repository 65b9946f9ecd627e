"""The training loop: steps until the time is up, with validation and checkpoints on the way."""

import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from msumlp.datasets.cases import IGNORED
from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image, LabelMap
from msumlp.imaging.preview import write_preview
from msumlp.inference.torch_runtime import mixed_precision
from msumlp.training.checkpoint import RunState, save_checkpoint
from msumlp.training.hardware import as_on_first_rank, rank, ranks
from msumlp.training.job import PREVIEW_FILE, CurvePoint, TrainingMonitor, checkpoint_path
from msumlp.training.learner import Learner
from msumlp.training.patches import PatchSampler

CHECKPOINT_SECONDS = 45
POINTS_PER_RUN = 100
POINTS_PER_VALIDATION = 5
MAX_SECONDS_BETWEEN_POINTS = 60


@dataclass
class Loop:
    state: RunState
    learner: Learner
    sampler: PatchSampler
    validation_patches: list[tuple[Tensor, Tensor]]
    monitor: TrainingMonitor
    best: dict[str, Tensor] = field(default_factory=dict)
    last_dice: float | None = None

    def run(self, deadline: float | None) -> bool:
        """Train until `deadline` on the monotonic clock, or the job's last step. False if stopped before that."""
        state, regimen = self.state, self.state.plan.regimen
        began = saved = plotted = time.monotonic()
        done_before, seconds_before, done_at_point = state.done, state.seconds, state.done
        own, losses = regimen.batch // ranks(), []
        try:
            while state.done < 1:
                first = state.step * regimen.batch + rank() * own
                loss = self.learner.step(*self.sampler.batch(range(first, first + own)), state.step, state.done)
                losses += [] if loss is None else [loss]
                state.step += 1
                now = time.monotonic()
                done = state.step / state.job.steps if state.job.steps else 0.0
                if deadline is not None:
                    done = max(done, done_before + (1 - done_before) * (now - began) / max(deadline - began, 1e-3))
                state.seconds = seconds_before + now - began
                plot = (
                    done - done_at_point >= 1 / POINTS_PER_RUN
                    or now - plotted > MAX_SECONDS_BETWEEN_POINTS
                    or done >= 1
                )
                if plot and losses and rank() == 0:
                    left = (now - began) * (1 - min(done, 1)) / (done - done_before)
                    self._plot(float(np.mean(losses)), left, done >= 1)
                    losses, done_at_point, plotted = [], done, now
                if regimen.patience_steps and self.best and state.step - state.best_step > regimen.patience_steps:
                    done = 1
                state.done, stop = as_on_first_rank((min(done, 1.0), self.monitor.should_stop()))
                if stop and state.done < 1:
                    self.validate()
                    return False
                if now - saved > CHECKPOINT_SECONDS:
                    self.save()
                    saved = time.monotonic()
        finally:
            self.save()
        return True

    def save(self) -> None:
        if rank() == 0:
            best = {f"best/{name}": tensor for name, tensor in self.best.items()}
            save_checkpoint(checkpoint_path(Path(self.state.job.output)), self.state, self.learner.state() | best)

    def _plot(self, loss: float, seconds_left: float, last: bool) -> None:
        due = last or len(self.state.curve) % POINTS_PER_VALIDATION == 1
        preview = self.validate() if due else None
        point = CurvePoint(self.state.step, round(self.state.seconds, 1), loss, self.last_dice if due else None)
        self.state.curve.append(point)
        self.monitor.point(point, seconds_left, preview)

    @torch.no_grad()
    def validate(self) -> Path | None:
        """Score the averaged weights on fixed patches, keep them if they are the best, and picture the first patch."""
        if not self.validation_patches or rank() > 0:
            return None
        card, scores, preview = (
            self.state.plan.card,
            [],
            checkpoint_path(Path(self.state.job.output)).with_name(PREVIEW_FILE),
        )
        for number, (image, target) in enumerate(self.validation_patches):
            with mixed_precision(self.learner.device, self.learner.dtype):
                logits = self.learner.average(image[None].to(self.learner.device))[0][0]
            found, wanted = logits.max(0).indices.cpu().numpy(), target.cpu().numpy()
            known, classes = wanted != IGNORED, len(card.labels) + 1
            both = np.bincount(wanted[found == wanted], minlength=classes)[1:]
            either = (np.bincount(wanted[known], minlength=classes) + np.bincount(found[known], minlength=classes))[1:]
            scores += (2 * both[either > 0] / either[either > 0]).tolist()
            if number == 0:
                grid = Grid(wanted.shape, np.diag([*(card.input.spacing or (1, 1, 1)), 1.0]))
                values = np.array([0, *(label.value for label in card.labels)])[found]
                shown = Image(image.cpu().numpy(), grid, colour=card.input.colour)
                write_preview(preview, shown, LabelMap(values, grid, card.labels), axes=[0])
        self.last_dice = float(np.mean(scores)) if scores else 0.0
        if self.last_dice > self.state.best_dice:
            self.state.best_dice, self.state.best_step = self.last_dice, self.state.step
            self.best = {name: tensor.clone() for name, tensor in self.learner.average.state_dict().items()}
        return preview
