"""What users stored with format version 1 must open, whole, in every release. These fixtures are never made again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import msumlp
import samples
from host.driver import labels_in, slicer
from MSUMLPSegmentLib.scene import edits, segments


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "fixtures/v1", tmp_path / "v1")


def test_the_model_segments_the_dataset_that_the_panel_made(stored):
    model = msumlp.load_model(stored / "model")
    result = msumlp.evaluate(stored / "dataset", model)
    assert [label.name for label in model.card.labels] == ["bright", "dark"]
    assert len(result.cases) == 3 and result.dice > 0.95


def test_the_checkpoint_resumes(stored):
    card = msumlp.train(stored / "dataset", stored / "model", resume=True).card
    assert card.training.steps == 100 and card.scores.dice > 0.9


def test_the_scene_keeps_its_choices_and_knows_the_users_work(driver, home, stored):
    shutil.copytree(stored / "model", home / "models/v1")
    driver.bench.reload_models()
    assert slicer.mrmlScene.ReadFromMRB(str(stored / "scene.mrb"))
    driver.settle()
    node, volume = driver.bench.output, driver.bench.volume
    assert driver.panel.segment.model.currentData == "v1" and volume.GetName() == "scan"
    assert samples.dice(labels_in(node, volume)["dark"], samples.two_balls(9)[1] == 2) > 0.95
    pinned = [np.count_nonzero(edits.pinned(node, *entry).mask) for entry in segments.read_all(node).items()]
    assert pinned == [8, 0] and edits.holds_users_work(node)
