import numpy as np
import pytest
from scipy import ndimage

import samples
from msumlp.imaging.grid import Grid
from msumlp.imaging.resample import resample_image, resample_labels


def random_grid(rng, oblique):
    on = samples.grid(
        rng.integers(12, 30, 3),
        rng.uniform(0.6, 3, 3),
        rng.uniform(-180, 180, 3) * oblique,
        rng.uniform(-99, 99, 3),
        rng.uniform(-0.3, 0.3) * oblique,
    )
    return on.reordered(*samples.STORAGE_ORDERS[rng.integers(48)])


def ramp(on):
    return on.to_world(np.moveaxis(np.indices(on.shape), 0, -1)) @ [1, -2, 3]


@pytest.mark.parametrize("seed", range(24))
def test_a_ramp_in_the_world_keeps_its_values_on_any_grid(seed):
    rng = np.random.default_rng(seed)
    source, target = random_grid(rng, seed % 2), random_grid(rng, seed % 3 == 0)
    affine = target.affine.copy()
    affine[:3, 3] += samples.middle(source) - samples.middle(target)
    target = Grid(target.shape, affine)
    places = source.to_index(target.to_world(np.moveaxis(np.indices(target.shape), 0, -1)))
    inner = (np.abs(places / np.subtract(source.shape, 1) - 0.5) < 0.2).all(-1)
    assert inner.any()
    error = (resample_image(ramp(source), source, target) - ramp(target))[inner]
    assert np.abs(error).max() < 0.35 * target.spacing.max()  # a half-voxel slip would be several times this


@pytest.mark.parametrize("seed", range(24))
def test_labels_survive_turning_flipping_and_cropping_exactly(seed):
    rng = np.random.default_rng(seed)
    source = random_grid(rng, True)
    labels, box = (
        rng.integers(1, 900, source.shape).astype(np.uint16),
        tuple(slice(a, a + 7) for a in rng.integers(0, 5, 3)),
    )
    other = source.cropped(box).reordered(*samples.STORAGE_ORDERS[rng.integers(48)])
    expected = np.zeros_like(labels)
    expected[box] = labels[box]
    assert (resample_labels(resample_labels(labels, source, other), other, source) == expected).all()


def test_enlarging_is_plain_linear_interpolation():
    on, array = samples.grid((5, 70, 9)), np.random.default_rng(0).normal(size=(5, 70, 9))
    expected = ndimage.zoom(array, (2, 3, 2), order=1, grid_mode=True, mode="nearest")
    assert np.allclose(resample_image(array, on, on.resized(expected.shape)), expected, atol=1e-3)


def test_shrinking_does_not_alias():
    stripes, on = np.tile([0, 1], (1, 4, 150)), samples.grid((1, 4, 300))
    assert np.allclose(resample_image(stripes, on, on.resized((1, 4, 43))), 0.5, atol=0.06)
