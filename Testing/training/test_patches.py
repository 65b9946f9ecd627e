from dataclasses import replace

import numpy as np
import pytest
import torch

import samples
from msumlp.datasets.cases import read_reference
from msumlp.datasets.survey import survey
from msumlp.imaging.image import Image
from msumlp.training.cache import CachedCase, cache_case
from msumlp.training.patches import PatchSampler
from msumlp.training.recipe import Augmentation, Regimen

UNVARIED = Augmentation(**{name: 0 for name, value in vars(Augmentation()).items() if isinstance(value, float)})


@pytest.mark.parametrize("orientation", ["anatomical", "free"])
def test_labels_stay_on_their_voxels_under_every_spatial_augmentation(tmp_path, orientation):
    checked = survey(samples.ball_dataset(tmp_path, 1))
    card = samples.card(orientation, (1, 1.3, 1.3), (20, 16, 16), labels=2, mirror_axes=[0, 1, 2])
    cached = cache_case(*read_reference(checked.cases[0].case, checked.classes, False), card, tmp_path / "cached")
    spatial = replace(UNVARIED, rotation=1, rotation_degrees=180, quarter_turns=True, scaling=1, stretch=1, warp=1)
    sampler = PatchSampler([cached], card, Regimen(1, spatial, foreground_share=1), "cpu", 0)
    images, targets = sampler.batch(range(20))
    level = images.max() / 2
    assert all(target.any() for target in targets) and samples.dice(images[:, 0] > level, targets == 1) > 0.9
    assert torch.equal(sampler.draw(7)[0], images[7])


def test_thick_slices_are_dropped_or_repeated_in_order_and_keep_their_labels(tmp_path):
    on, card = samples.grid((8, 16, 16), (8, 1, 1)), samples.card("stack", (8, 1, 1), (16, 16, 16), labels=8)
    card = replace(card, input=replace(card.input, keep_slices=True))
    numbers = np.broadcast_to(np.arange(1, 9, dtype=np.uint8)[:, None, None], on.shape)
    cached = cache_case(Image(numbers[None].astype(np.float32), on), numbers, card, tmp_path / "cached")
    sampler = PatchSampler([cached], card, Regimen(1, replace(UNVARIED, slice_distance=1)), "cpu", 0)
    depths = []
    for image, target in map(sampler.draw, range(40)):
        grey, labels = image[0, :, 8, 8][target[:, 8, 8] > 0], target[:, 8, 8][target[:, 8, 8] > 0]
        assert np.corrcoef(grey, labels)[0, 1] > 0.999 and abs(labels.diff().sum()) == labels.diff().abs().sum()
        depths.append(len(labels))
    assert min(depths) <= 5 and max(depths) >= 13


def test_dark_outside_pads_a_small_picture_with_its_lowest_value(tmp_path):
    on, card = samples.grid((1, 8, 8), (1, 1, 1)), samples.card("stack", (1, 1, 1), (1, 16, 16), labels=1)
    picture = np.arange(64, dtype=np.float32).reshape(1, *on.shape)
    cached = cache_case(Image(picture, on), np.ones(on.shape, np.uint8), card, tmp_path / "cached")
    for chance, padding in ((0, 0), (1, cached.open()[0].min())):
        sampler = PatchSampler([cached], card, Regimen(1, replace(UNVARIED, dark_outside=chance)), "cpu", 0)
        image, target = sampler.draw(0)
        assert np.allclose(image[0][target == 0], padding, atol=0.01) and (target == 0).sum() == 16 * 16 - 64


@pytest.mark.parametrize("shape", [(16, 16, 16), (1, 32, 32)])
def test_a_spliced_patch_takes_voxels_and_labels_from_the_same_case(tmp_path, shape):
    card = samples.card("stack", (1, 1, 1), shape, labels=2)
    cases = [
        CachedCase(tmp_path / f"image{value}.npy", tmp_path / f"classes{value}.npy", [], value) for value in (1, 2)
    ]
    for value, case in enumerate(cases, 1):
        np.save(case.image_file, np.full((1, *shape), value, np.float16))
        np.save(case.classes_file, np.full((1, *shape), value, np.uint8))
    sampler = PatchSampler(cases, card, Regimen(1, replace(UNVARIED, splice=1)), "cpu", 0)
    images, targets = sampler.batch(range(30))
    assert sum(bool((target == 1).any() and (target == 2).any()) for target in targets) >= 10
    inner = (slice(None), slice(shape[0] // 4, shape[0] - shape[0] // 4), slice(4, -4), slice(4, -4))
    grey, labels = images[:, 0][inner], targets[inner].float()
    for low in (0.99, 1.2, 1.4, 1.6, 1.8):
        alike = (grey > low) & (grey <= low + 0.21)
        assert abs(labels[alike].mean() - grey[alike].mean()) < 0.06
    assert torch.equal(sampler.draw(7)[1], targets[7])
