import numpy as np
import pytest

import samples
from msumlp.errors import MsumlpError
from msumlp.imaging.image import Image, roi_grid
from msumlp.imaging.read import read_scan, stack_channels
from msumlp.inference.segmenter import Options, Segmenter, open_segmenter


@pytest.mark.parametrize(
    ("orientation", "spacing", "patch"),
    [
        ("anatomical", (1, 1.2, 0.9), (16,) * 3),
        ("stack", (5, 1, 1), (4, 16, 16)),
        ("free", (5, 1, 1), (4, 16, 16)),
        ("stack", (1, 1, 1), (1, 16, 16)),
    ],
)
def test_all_48_storage_orders_give_the_same_mask(orientation, spacing, patch):
    image = samples.lumpy(samples.grid((9, 20, 20), spacing, (4, -6, 3)))
    segmenter = samples.slope(orientation=orientation, spacing=(spacing[0], 1.3, 1.3), patch=patch)
    expected = segmenter.segment(image).label_map.array
    assert 0.2 < expected.mean() < 0.8
    for order, flips in samples.STORAGE_ORDERS:
        result = segmenter.segment(stored := samples.stored_as(image, order, flips)).label_map
        assert result.grid is stored.grid and (samples.restored(result.array, order, flips) == expected).all()


def test_all_48_storage_orders_of_a_real_file_give_the_same_mask(data, tmp_path):
    image, segmenter = (
        read_scan(data / "hippocampus/val/imagesTr/hippocampus_039.nii.gz").frames[0],
        open_segmenter("hippocampus-mri"),
    )
    expected = segmenter.segment(image).label_map.array
    for order, flips in samples.STORAGE_ORDERS:
        stored = samples.stored_as(image, order, flips)
        result = segmenter.segment(read_scan(samples.save(tmp_path / "a.nii", stored.array, stored.grid)).frames[0])
        assert (samples.restored(result.label_map.array, order, flips) == expected).all()


@pytest.mark.parametrize(
    ("orientation", "degrees"), [("stack", (25, -20, 15)), ("free", (50, -70, 130)), ("free", (45, 45, 0))]
)
def test_a_double_oblique_stack_gives_the_mask_of_the_unrotated_one(orientation, degrees):
    image = samples.lumpy(samples.grid((8, 24, 20), (8, 1, 1)))
    segmenter = samples.slope(orientation=orientation, spacing=(8, 1.3, 1.3), patch=(4, 16, 16))
    turned = Image(image.array, samples.grid((8, 24, 20), (8, 1, 1), degrees))
    assert (segmenter.segment(turned).label_map.array == segmenter.segment(image).label_map.array).all()


@pytest.mark.parametrize("seed", range(12))
def test_a_ball_is_found_in_place_under_any_affine(seed):
    rng = np.random.default_rng(seed)
    on = samples.grid(
        (30, 34, 38), rng.uniform(0.9, 1.6, 3), rng.uniform(-180, 180, 3), shear=rng.uniform(-0.4, 0.4) * (seed % 2)
    )
    image, mask = samples.ball_scan(on, 7, samples.middle(on) + rng.uniform(-3, 3, 3))
    level = 0.5 / np.sqrt(mask.mean()) * (1.2 if seed % 3 == 0 else 1)
    found = samples.bright(level, orientation=["anatomical", "stack", "free"][seed % 3]).segment(image).label_map.array
    assert samples.dice(found, mask) > 0.9
    assert np.linalg.norm(np.argwhere(found).mean(0) - np.argwhere(mask).mean(0)) < 0.15


def test_an_anatomical_model_sees_a_tilted_scan_upright():
    on, seen = samples.grid((30, 30, 30), degrees=(30, 20, 0)), []
    height = on.to_world(np.moveaxis(np.indices(on.shape), 0, -1))[..., 2]
    runtime = samples.RuleRuntime(lambda tile: seen.append(tile[0]) or tile[0])
    Segmenter(samples.card(patch=(64, 64, 64)), runtime).segment(Image(height[None], on))
    centre = seen[0][28:36, 28:36, 28:36]
    assert np.ptp(centre, axis=(1, 2)).max() < 1e-3 < np.diff(centre[:, 0, 0]).min()


def test_a_rotated_roi_limits_the_result_to_itself():
    on = samples.grid((30, 40, 40))
    image, mask = samples.ball_scan(on, 8)
    roi = roi_grid(samples.middle(on), samples.grid((1, 1, 1), degrees=(0, 0, 35)).directions, np.array([28, 28, 8]))
    inside = (np.abs(roi.to_index(on.to_world(np.moveaxis(np.indices(on.shape), 0, -1)))) <= 0.5).all(-1)
    assert (samples.bright().segment(image, Options(roi)).label_map.array == (mask & inside)).all()
    with pytest.raises(MsumlpError, match="outside the scan"):
        samples.bright().segment(image, Options(roi_grid(np.full(3, 900), np.eye(3), np.ones(3))))


def test_channels_are_aligned_in_patient_space():
    on = samples.grid((20, 24, 28))
    centre = samples.middle(on) + np.array([4, -3, 2])
    other = samples.ball_scan(on.resized((30, 30, 40)).reordered((2, 0, 1), (True, False, True)), 5, centre)[0]
    image = stack_channels([samples.lumpy(on), other])
    assert samples.dice(image.array[1] > 200, samples.ball(on, centre, 5)) > 0.93
    with pytest.raises(MsumlpError, match="Register"):
        stack_channels([image, samples.lumpy(samples.grid((9, 9, 9), origin=(900, 0, 0)))])


def test_nan_voxels_and_a_scan_smaller_than_the_patch_give_a_result():
    image, mask = samples.ball_scan(samples.grid((9, 10, 11)), 3)
    array = image.array.astype(np.float32)
    array[0, 0], array[0, -1, 0, 0] = np.nan, np.inf
    assert (samples.bright().segment(Image(array, image.grid)).label_map.array == mask).all()


@pytest.mark.parametrize(("value", "cause"), [(7.0, "blank"), (0.0, "blank"), (np.nan, "no numbers")])
def test_a_scan_with_nothing_in_it_gives_a_plain_message(value, cause):
    with pytest.raises(MsumlpError, match=cause):
        samples.bright(spacing=(1, 1.3, 0.7)).segment(Image(np.full((1, 9, 9, 9), value), samples.grid((9, 9, 9))))
