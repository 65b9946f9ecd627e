import json

import numpy as np
import pytest
import torch

import samples
from msumlp.datasets.survey import survey
from msumlp.errors import MsumlpError
from msumlp.networks.registry import build_network
from msumlp.training.planner import Capacity, make_plan
from msumlp.training.recipe import Recipe, read_recipe, recipe_files
from msumlp.training.sizing import Geometry, size_acc_unet, size_ms_umlp

LAPTOP, GPU_NIGHT = Capacity(1e6 * 20 * 60, 6e6), Capacity(25e6 * 12 * 3600, 2e7)


def plan_for(folder, capacity=LAPTOP, recipe=None):
    checked = survey(folder)
    return make_plan(checked, checked.cases, checked.labels, recipe or Recipe(), capacity, None)


def organs(folder, offsets, air=0, order=((0, 1, 2), (False,) * 3)):
    on = samples.grid((10, 30, 40), (8, 2, 2)).reordered(*order)
    for seed in range(5):
        labels = np.select([samples.ball(on, samples.middle(on) + offset, 11) for offset in offsets], [1, 2]).astype(
            np.uint8
        )
        body = samples.ball(on, samples.middle(on), 38)
        samples.save(folder / f"{seed}.nii", np.where(body, 40 + 60 * labels + samples.lumpy(on, seed).array, air), on)
        samples.save(folder / f"{seed}_gt.nii", labels, on)
    return folder


@pytest.mark.parametrize("order", samples.STORAGE_ORDERS[::17])
def test_unnamed_twins_on_either_side_are_never_mirrored(tmp_path, order):
    assert plan_for(organs(tmp_path / "twins", [[22, 0, 0], [-22, 0, 0]], order=order)).card.mirror_axes == []
    assert plan_for(organs(tmp_path / "midline", [[0, 14, 0], [0, -14, 0]], order=order)).card.mirror_axes == [2]


def test_sided_names_forbid_mirroring_wherever_the_masks_lie(tmp_path):
    (organs(tmp_path, [[0, 14, 0], [0, -14, 0]]) / "dataset.json").write_text(
        '{"labels": {"KidneyLeft": 1, "kidney_R": 2}}'
    )
    assert plan_for(tmp_path).card.mirror_axes == []


def test_ct_gets_a_fixed_window_and_thick_slices_are_kept(tmp_path):
    card = plan_for(organs(tmp_path, [[22, 0, 0], [-22, 0, 0]], air=-1000)).card
    assert (
        card.expects.modality == "CT"
        and 95 < card.input.channels[0].window.low < card.input.channels[0].window.high < 165
    )
    assert (
        card.input.keep_slices
        and card.network.options["kernel"] == [1, 3, 3]
        and card.network.options["strides"][0][0] == 1
    )


def test_a_night_on_a_gpu_gets_the_papers_size_and_a_lunch_break_a_compact_one():
    abdomen = Geometry(np.array([2.0, 0.8, 0.8]), np.array([400.0, 400, 400]), np.array([300.0, 220, 300]))
    small, large = (size_ms_umlp(abdomen, c.run, c.step, None, None) for c in (LAPTOP, GPU_NIGHT))
    assert (small.options["base"], large.options["base"]) == (16, 32) and small.spacing[1] > large.spacing[1]
    assert size_acc_unet(abdomen, GPU_NIGHT.run, GPU_NIGHT.step, True, None, None).options == {"width": 32}


@pytest.mark.parametrize("seed", range(30))
def test_any_geometry_gets_a_patch_that_its_network_accepts(seed):
    rng = np.random.default_rng(seed)
    spacing = np.exp(rng.uniform(-1.5, 2, 3))
    extent = spacing * np.exp(rng.uniform(0, 6.3, 3)).round().clip([1, 12, 12])
    size = size_ms_umlp(
        Geometry(spacing, extent, extent * rng.uniform(0.05, 1)), 10 ** rng.uniform(7, 12), 1e7, None, None
    )
    reduced = np.divide(size.patch, np.prod(size.options["strides"], axis=0))
    assert (reduced == reduced.round()).all() and reduced.prod() > 1 and np.prod(size.patch) < 2 * 128**3


@pytest.mark.parametrize(("name", "millions"), [("ms-umlp-paper", None), ("acc-unet-paper", 16.77)])
def test_the_papers_recipes_are_selectable(data, name, millions):
    plan = plan_for(data / ("glas/val" if millions else "hippocampus/val"), GPU_NIGHT, read_recipe(name))
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in build_network(plan.card).parameters())
    assert plan.regimen.optimizer == ("adam" if millions else "sgd") and plan.regimen.augmentation.bias_field == 0
    assert round(count / 1e6, 2) == millions if millions else plan.card.network.options["base"] == 32


def test_all_recipes_read_and_a_typo_is_named(tmp_path):
    assert len([read_recipe(name) for name in recipe_files()]) == 5
    (tmp_path / "r.json").write_text('{"regimen": {"learning-rate": 0.1}}', "utf-16")
    with pytest.raises(MsumlpError, match="did you mean 'learning_rate'"):
        read_recipe(tmp_path / "r.json")


def channel_dataset(folder, files, declared):
    image, labels = samples.two_balls(0)
    for name in files:
        samples.save(folder / "p1" / f"{name}.nii", image.array, image.grid)
    samples.save(folder / "p1/seg.nii", labels, image.grid)
    (folder / "dataset.json").write_text(json.dumps({"channel_names": dict(enumerate(declared))}))
    return folder


def test_two_channels_that_are_both_declared_as_ct_each_get_a_window(tmp_path):
    channels = plan_for(channel_dataset(tmp_path, ("arterial", "venous"), ("CT", "CT"))).card.input.channels
    assert [channel.name for channel in channels] == ["CT", "CT"] and all(channel.window for channel in channels)


def test_channels_are_named_in_the_order_that_their_files_are_learnt_in(tmp_path):
    assert plan_for(channel_dataset(tmp_path, ("t1", "t2"), ("T2", "T1"))).card.input_names == ["T1", "T2"]
