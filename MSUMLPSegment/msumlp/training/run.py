"""A training run from dataset to scored model."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, replace
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from torch import Tensor

from msumlp.datasets.cases import read_reference
from msumlp.datasets.facts import CaseFacts
from msumlp.datasets.survey import READERS, Survey, survey
from msumlp.devices import resolve_device
from msumlp.errors import MsumlpError
from msumlp.files import write_csv
from msumlp.models.card import Provenance
from msumlp.models.store import Model, load_model
from msumlp.models.weights import save_model, stored_form
from msumlp.networks.registry import build_network
from msumlp.training import setup, verdict
from msumlp.training.cache import CachedCase, cache_case
from msumlp.training.checkpoint import RunState, load_checkpoint
from msumlp.training.hardware import process_group, rank, ranks
from msumlp.training.job import PREVIEW_FILE, WORK_FOLDER, TrainingJob, TrainingMonitor, checkpoint_path
from msumlp.training.learner import DivergedError, Learner, under
from msumlp.training.loop import Loop
from msumlp.training.patches import PatchSampler
from msumlp.training.recipe import Recipe, read_recipe
from msumlp.training.site_crops import as_site_crops
from msumlp.training.transfer import transfer_weights

VALIDATION_PATCH_VOXELS = 2**20
# The last weights are kept, unless validation saw clearly better ones.
CLEARLY_BETTER = 0.03
# Most voxels are background. Saying so at once spares the first steps from learning it.
BACKGROUND_HEAD_START = 3.0


def run_training(job: TrainingJob, monitor: TrainingMonitor, began: float | None = None) -> Model | None:
    """`began` is when the caller started, on the monotonic clock. Ranks other than the first return None."""
    began = time.monotonic() if began is None else began
    output = Path(job.output).absolute()
    job = replace(job, output=str(output), dataset=str(Path(job.dataset).absolute()))
    monitor = monitor if rank() == 0 else TrainingMonitor()
    device = resolve_device(job.device)
    if job.report:
        Path(job.report).mkdir(parents=True, exist_ok=True)  # fail now, not after the training
    with process_group(device):
        if job.resume and checkpoint_path(output).is_file():
            state, tensors = load_checkpoint(checkpoint_path(output))
            if job.steps not in (None, state.job.steps) or not job.names.items() <= state.job.names.items():
                raise MsumlpError("A resumed run keeps its steps and its labels' names. Leave those options out.")
            minutes = job.minutes or (state.job.minutes and state.job.minutes * (1 - state.done))
            job = state.job = replace(state.job, dataset=job.dataset, output=job.output, report=job.report)
            start, checked = None, _checked(job, monitor)
            if state.site_crops:
                checked = as_site_crops(checked, state.plan.card, monitor)
            if setup.label_keys(checked) != state.label_keys or state.plan.regimen.batch % ranks():
                raise MsumlpError(
                    "The run cannot be resumed: the labels have changed, or the ranks do not divide its batch."
                )
            monitor.say([f"Resuming at step {state.step}, {state.done:.0%} of the way."])
        else:
            recipe = read_recipe(job.recipe) if job.recipe else Recipe()
            job, start = setup.with_budget(job, recipe), load_model(job.start) if job.start else None
            setup.check_output(output, start)
            checked = _checked(job, monitor)
            checked = setup.cut_for_sites(job, recipe, checked, start, device, monitor) if start else checked
            state, tensors, minutes = setup.new_run(job, recipe, checked, start, device), {}, job.minutes
        (output / WORK_FOLDER).mkdir(mode=0o700, parents=True, exist_ok=True)
        cache = output / WORK_FOLDER / f"cases-{rank()}"
        try:
            lock = FileLock(cache.with_suffix(".lock")).acquire(timeout=0)
        except Timeout as error:
            raise MsumlpError(f"Another run is training into {output}. Stop it, or choose another output.") from error
        with lock:
            try:
                deadline = None if minutes is None else began + 60 * minutes
                model = _train(state, tensors, checked, start, device, monitor, cache, deadline)
            finally:
                shutil.rmtree(cache, ignore_errors=True)
                cache.with_name(PREVIEW_FILE).unlink(missing_ok=True)
    if state.done >= 1 and rank() == 0:
        shutil.rmtree(output / WORK_FOLDER, ignore_errors=True)
    return model


def _checked(job: TrainingJob, monitor: TrainingMonitor) -> Survey:
    checked = survey(Path(job.dataset), monitor.progress, job.ignore_unlabelled_slices)
    checked.require_usable()
    notes = [f"Note: {finding}" for finding in checked.findings]
    monitor.say(notes if len(notes) <= 8 else [*notes[:7], f"The dataset check has {len(notes) - 7} more notes."])
    return checked


def _train(
    state: RunState,
    tensors: dict[str, Tensor],
    checked: Survey,
    start: Model | None,
    device: str,
    monitor: TrainingMonitor,
    cache: Path,
    deadline: float | None,
) -> Model | None:
    job, card, regimen = state.job, state.plan.card, state.plan.regimen
    training, validation = (setup.cases_named(checked, names) for names in (state.training, state.validation))
    monitor.say(
        [f"{len(training)} training and {len(validation)} validation cases, on {device}", *state.plan.describe()]
    )
    torch.manual_seed(job.seed)
    network = build_network(card)
    for head in network.get_submodule("heads").children():
        head.get_parameter("bias").data[0] = BACKGROUND_HEAD_START
    if start:
        monitor.say(transfer_weights(network, card, start, job.renamed))
    watched = validation[: min(max(VALIDATION_PATCH_VOXELS // torch.Size(card.network.patch).numel(), 2), 40)]
    cached = _cache(training + watched, state, checked, cache, monitor)
    sampler = PatchSampler(cached[: len(training)], card, regimen, device, job.seed)
    learner = Learner(network, regimen, device, per_image_dice=card.input.spacing is None)
    if tensors:
        learner.restore(tensors)
    loop = Loop(
        state, learner, sampler, [sampler.plain(c) for c in cached[len(training) :]], monitor, under(tensors, "best")
    )
    judge = verdict.Judge(state, checked, validation if rank() == 0 else [], device, monitor)
    if start:
        state.start_dice = judge.score_start(start)
    if deadline is not None:
        deadline -= judge.seconds_needed(learner.average, max(deadline - time.monotonic(), 0))
    caveats = []
    try:
        if not loop.run(deadline):
            caveats.append(f"Training was stopped {state.done:.0%} of the way.")
    except DivergedError as error:
        caveats.append(f"{error} The last good weights are kept.")
        monitor.say(caveats)
    if rank() > 0:
        return None
    weights = learner.average.state_dict()
    if (
        loop.best
        and state.best_step != state.step
        and (caveats or state.best_dice > (loop.last_dice or 0) + CLEARLY_BETTER)
    ):
        weights = loop.best
        caveats.append("The validation cases also chose the weights, so the score is a little optimistic.")
    learner.average.load_state_dict(stored_form(weights))  # score exactly what is saved
    seen = sorted({*state.training.values(), *state.seen_before})
    hardware = f"{ranks()} x " * (ranks() > 1) + (
        f"{torch.get_num_threads()} CPU threads" if device == "cpu" else device
    )
    provenance = Provenance(len(training), round(state.seconds / 60, 1), state.step, hardware, state.started_from, seen)
    card, output = replace(card, training=provenance), Path(job.output)
    save_model(output, card, learner.average.state_dict())
    write_csv(output / "curve.csv", [("step", "seconds", "loss", "patch dice"), *map(astuple, state.curve)])
    card = judge.score_result(card, learner.average, caveats)
    save_model(output, card, learner.average.state_dict())
    return Model(output, card)


def _cache(
    cases: list[CaseFacts], state: RunState, checked: Survey, folder: Path, monitor: TrainingMonitor
) -> list[CachedCase]:
    def cache_one(number: int) -> CachedCase:
        reference = read_reference(cases[number].case, checked.classes, state.job.ignore_unlabelled_slices)
        return cache_case(*reference, state.plan.card, folder / str(number))

    folder.mkdir(exist_ok=True)
    cached: list[CachedCase] = []
    pool = ThreadPoolExecutor(READERS)
    try:
        for case in pool.map(cache_one, range(len(cases))):
            monitor.progress("Preparing the cases", len(cached) / len(cases))
            cached.append(case)
    finally:
        pool.shutdown(cancel_futures=True)
    return cached
