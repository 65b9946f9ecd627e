import json
import os
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch

import msumlp
import samples
from msumlp.datasets.cases import read_case
from msumlp.datasets.discover import discover
from msumlp.errors import MsumlpError
from msumlp.labels import default_label
from msumlp.models.store import load_model
from msumlp.models.weights import load_network, read_tensors, save_model
from msumlp.networks.registry import build_network
from msumlp.training import learner
from msumlp.training.checkpoint import load_checkpoint
from msumlp.training.job import TrainingMonitor, checkpoint_path
from msumlp.training.transfer import transfer_weights


class Listener(TrainingMonitor):
    def __init__(self, stop_after=None):
        self.lines, self.steps, self.stop_after = [], 0, stop_after

    def say(self, lines):
        self.lines += lines

    def should_stop(self):
        self.steps += 1
        return self.steps == self.stop_after


@pytest.fixture(scope="module")
def balls(tmp_path_factory):
    return samples.ball_dataset(tmp_path_factory.mktemp("Müller 肺 data"), 5, (7, 850))


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "tiny.json"
    path.write_text(
        json.dumps(
            {"patch": [16, 24, 24], "network_options": samples.TINY, "regimen": {"batch": 2, "learning_rate": 0.02}}
        )
    )
    return path


@pytest.fixture(scope="module")
def trained(balls, recipe, tmp_path_factory):
    return msumlp.train(balls, tmp_path_factory.mktemp("trained") / "m", steps=70, recipe=recipe, names={"7": "bright"})


def weights(folder):
    return read_tensors(folder / "weights.safetensors")


def test_a_trained_model_segments_with_the_datasets_values_and_holds_no_names(trained, balls):
    image, labels = samples.two_balls(99, (7, 850))
    found = sitk.GetArrayFromImage(msumlp.segment(samples.to_itk(image.array, image.grid), trained))
    assert samples.dice(found == 7, labels == 7) > 0.85 and samples.dice(found == 850, labels == 850) > 0.7
    assert [label.name for label in trained.card.labels] == ["bright", "label 850"] and trained.card.scores.cases == 1
    assert sorted(os.listdir(trained.folder)) == ["curve.csv", "model.json", "weights.safetensors"]
    assert not any(
        word in (trained.folder / "model.json").read_text() for word in ("case0", "case1", balls.parent.name)
    )


def test_an_evaluation_says_when_its_cases_trained_the_model(run, trained, balls, tmp_path):
    status, out, _ = run("evaluate", balls, "-m", trained.folder, "--json", "--report", tmp_path)
    assert status == 0 and "4 of the 5 cases trained this model" in json.loads(out)["caveats"][-1]
    assert sorted(os.listdir(tmp_path)) == ["cases.csv", "report.html", "scores.json"]


def test_stop_keeps_a_model_and_resume_ends_as_one_long_run_would(balls, recipe, tmp_path):
    msumlp.train(balls, tmp_path / "whole", steps=8, recipe=recipe)
    stopped = msumlp.train(balls, tmp_path / "parts", steps=8, recipe=recipe, monitor=Listener(stop_after=3))
    assert "stopped" in " ".join(stopped.card.scores.caveats) and load_network(stopped.card, stopped.folder)
    assert (
        b"case0" not in (saved := checkpoint_path(stopped.folder).read_bytes())
        and balls.parent.name.encode() not in saved
    )
    with pytest.raises(MsumlpError, match="unfinished run"):
        msumlp.train(balls, tmp_path / "parts", steps=8)
    assert msumlp.train(balls, tmp_path / "parts", resume=True).card.training.steps == 8
    torch.testing.assert_close(weights(tmp_path / "parts"), weights(tmp_path / "whole"), atol=0, rtol=0)
    with pytest.raises(MsumlpError, match="already holds a model"):
        msumlp.train(balls, tmp_path / "parts", steps=8)


def test_a_run_that_is_killed_at_random_moments_resumes(balls, recipe, tmp_path):
    code = "import sys, msumlp, msumlp.training.loop as loop; loop.CHECKPOINT_SECONDS = 0"
    code += "; msumlp.train(*sys.argv[1:3], recipe=sys.argv[3], steps=40, resume=True)"
    path, step = checkpoint_path(tmp_path / "m"), 0
    for delay in np.random.default_rng(0).uniform(0, 0.3, 2):
        process, stamp = (
            subprocess.Popen([sys.executable, "-c", code, balls, tmp_path / "m", recipe]),
            path.exists() and path.stat().st_mtime_ns,
        )
        while process.poll() is None and (not path.exists() or path.stat().st_mtime_ns == stamp):
            time.sleep(0.01)
        time.sleep(delay)
        process.kill()
        process.wait()
        assert step < (step := load_checkpoint(path)[0].step)
    assert msumlp.train(balls, tmp_path / "m", resume=True).card.training.steps == 40


def test_the_schedule_ends_when_the_minutes_do(balls, recipe, tmp_path, monkeypatch):
    clock, rates, step = [0.0], [], learner.Learner.step

    def three_second_step(self, *arguments):
        clock[0] += 3
        loss = step(self, *arguments)
        rates.append(self.optimizers[0].param_groups[0]["lr"])
        return loss

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(learner.Learner, "step", three_second_step)
    msumlp.train(balls, tmp_path / "m", minutes=1, recipe=recipe)
    assert 54 <= clock[0] <= 60 and rates[-1] < 0.1 * max(rates)


@pytest.mark.parametrize("bad_steps", [range(3, 5), range(6, 999)], ids=["two", "all"])
def test_an_infinite_loss_skips_the_step_and_many_stop_the_run(balls, recipe, tmp_path, monkeypatch, bad_steps):
    loss, listener = learner.supervised_loss, Listener()
    monkeypatch.setattr(
        learner, "supervised_loss", lambda *a: loss(*a) * (np.inf if listener.steps in bad_steps else 1)
    )
    model = msumlp.train(balls, tmp_path / "m", steps=30, recipe=recipe, monitor=listener)
    assert all(tensor.isfinite().all() for tensor in weights(model.folder).values())
    assert ("not finite" in " ".join(listener.lines)) == (model.card.training.steps < 30) == (len(bad_steps) > 2)


def test_fine_tuning_compares_both_models_and_leaves_the_start_alone(run, trained, tmp_path):
    before, new = weights(trained.folder), samples.ball_dataset(tmp_path / "new", 3, (7, 850), first_seed=50)
    assert "never overwritten" in run("train", new, "-o", trained.folder, "--from", trained.folder)[2]
    status, out, _ = run("train", new, "-o", tmp_path / "m", "--from", trained.folder, "--steps", 1)
    assert status == 0 and "Reused 100%" in out and "starting model 0." in out and "is no better" in out
    card = load_model(tmp_path / "m").card
    assert (card.network, card.labels) == (trained.card.network, trained.card.labels)
    torch.testing.assert_close(weights(trained.folder), before)


def test_fine_tuning_keeps_shared_heads_and_adapts_the_first_layer(tmp_path):
    def named(*names, **fields):
        return replace(samples.card(**fields), labels=[default_label(n, n, name) for n, name in enumerate(names, 1)])

    old = named("A", "B", "old name", channels=("T2",))
    save_model(tmp_path, old, build_network(old).state_dict())
    new, start = named("b", "C", "new name", channels=("T1", "T2")), load_model(tmp_path)
    network, x = build_network(new).eval(), torch.randn(1, 2, 16, 16, 16)
    lines = transfer_weights(network, new, start, {"old name": "new name"})
    torch.testing.assert_close(
        network(x)[0][:, [0, 1, 3]], load_network(old, tmp_path)(x[:, 1:])[0][:, [0, 2, 3]], atol=1e-4, rtol=0
    )
    assert "Reused 99" in lines[0] and "kept: b, new name. New: C" in lines[1] and "1 to 2 channels" in lines[2]


def test_cross_validation_scores_every_case_once(run, balls, recipe, tmp_path):
    status, out, _ = run("train", balls, "-o", tmp_path, "--folds", 2, "--steps", 2, "--recipe", recipe)
    cases = json.loads((tmp_path / "report" / "scores.json").read_text())["cases"]
    assert (
        status == 0
        and "All 2 folds" in out
        and sorted(case["name"] for case in cases) == [f"case{n}" for n in range(5)]
    )


def test_two_ranks_match_one_rank_with_the_doubled_batch(balls, tmp_path, monkeypatch):
    recipe = tmp_path / "recipe.json"
    recipe.write_text(
        json.dumps(
            {
                "patch": [16, 24, 24],
                "network_options": samples.TINY,
                "regimen": {"batch": 4, "optimizer": "sgd", "learning_rate": 0.02, "decay": "poly"},
            }
        )
    )
    (script := tmp_path / "train.py").write_text(
        "import sys, torch, msumlp, msumlp.training.learner as learner\n"
        "learner.compute_dtype = lambda device: torch.float32\n"
        "msumlp.train(*sys.argv[1:3], recipe=sys.argv[3], steps=4, device='cpu')"
    )
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    subprocess.run(
        [*launcher, script, balls, tmp_path / "two", recipe],
        check=True,
        timeout=200,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    monkeypatch.setattr(learner, "compute_dtype", lambda device: torch.float32)
    one = msumlp.train(balls, tmp_path / "one", recipe=recipe, steps=4, device="cpu")
    torch.testing.assert_close(weights(tmp_path / "two"), weights(one.folder), atol=1e-3, rtol=1e-3)
    torch.manual_seed(0)
    assert (
        weights(one.folder)["heads.0.weight"] - build_network(one.card).state_dict()["heads.0.weight"]
    ).abs().max() > 0.01


def test_other_anatomy_takes_neither_the_starting_models_names_nor_its_mirroring(tmp_path):
    on = samples.grid((10, 40, 40), (9, 8, 8))
    for seed in range(2):
        labels = np.select([samples.ball(on, samples.middle(on) + np.array([x, 0, 0]), 30) for x in (90, -90)], [1, 2])
        samples.save(tmp_path / f"set/{seed}.nii", 5 * labels + samples.lumpy(on, seed).array, on)
        samples.save(tmp_path / f"set/{seed}_gt.nii", labels.astype(np.uint8), on)
    card = msumlp.train(tmp_path / "set", tmp_path / "m", start="heart-mri", steps=1).card
    assert [label.name for label in card.labels] == ["label 1", "label 2"] and card.cycle is None
    assert (card.input.orientation, card.mirror_axes) == ("anatomical", []) and "non-commercial" in card.about.licence


def test_fine_tuning_on_one_sides_crops_keeps_mirroring_for_the_other_site(data, tmp_path):
    card = msumlp.train(data / "hippocampus/val", tmp_path / "m", start="hippocampus-mri", steps=1).card
    assert [site.name for site in card.sites] == ["left", "right"] and card.mirror_axes == [2]


def test_each_unnamed_value_has_to_earn_its_name(data, tmp_path):
    for case in discover(data / "acdc/val").cases[:2]:
        image, (mask,) = read_case(case)
        samples.save(tmp_path / "set" / case.images[0].name, image.array, image.grid)
        samples.save(tmp_path / "set" / case.labels[0].name, np.uint8([0, 3, 2, 1])[mask.array], image.grid)
    card = msumlp.train(tmp_path / "set", tmp_path / "m", start="heart-mri", steps=1).card
    assert [label.name for label in card.labels] == ["label 1", "myocardium", "label 3"] and card.cycle is None


def test_a_resumed_run_refuses_other_steps(balls, recipe, tmp_path):
    msumlp.train(balls, tmp_path / "m", steps=9, recipe=recipe, monitor=Listener(2))
    with pytest.raises(MsumlpError, match="keeps its steps"):
        msumlp.train(balls, tmp_path / "m", steps=20, resume=True)
