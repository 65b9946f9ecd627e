import itertools
import tracemalloc

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import samples
from msumlp.errors import DeviceError
from msumlp.imaging.image import Image
from msumlp.inference.layout import lay_out
from msumlp.inference.prepare import prepare
from msumlp.inference.runtime import Runtime
from msumlp.inference.segmenter import Options, Segmenter
from msumlp.inference.sliding_window import gaussian, tile_starts
from msumlp.inference.torch_runtime import TorchRuntime
from msumlp.models.card import Cleanup, ExpectedScan
from msumlp.networks.registry import build_network


def plain_inference(network, card, image):
    """Every tile, all logits in memory, every class resampled over the whole scan."""
    array, patch = torch.from_numpy(prepare(image, card.input, lay_out(image, card).network)), card.network.patch
    total, weights = torch.zeros(len(card.labels) + 1, *array.shape[1:]), torch.zeros(array.shape[1:])
    for corner in itertools.product(*map(tile_starts, array.shape[1:], patch)):
        box = (..., *(slice(start, start + length) for start, length in zip(corner, patch, strict=True)))
        total[box] += network(array[box][None])[0][0].detach() * torch.from_numpy(gaussian(patch))
        weights[box] += torch.from_numpy(gaussian(patch))
    return F.interpolate((total / weights)[None], image.grid.shape, mode="trilinear")[0].argmax(0).numpy()


@pytest.mark.parametrize("on_device", [False, True], ids=["numpy", "torch, as on CUDA"])
def test_slabs_give_what_whole_volume_inference_gives(on_device):
    torch.manual_seed(0)
    card, image = samples.card(spacing=(1.3, 1.6, 0.8), labels=4), samples.lumpy(samples.grid((50, 40, 25)))
    network = build_network(card).eval()
    runtime = TorchRuntime(network, "cpu", card.network.patch)
    runtime.xp = torch if on_device else np
    found = Segmenter(card, runtime).segment(image, Options(doubt=True)).label_map.array
    assert len(np.unique(found)) > 2 and (found == plain_inference(network, card, image)).mean() > 0.999


def test_slices_in_batches_give_what_single_slices_give():
    image, single, batched = (
        samples.lumpy(samples.grid((21, 30, 20), (3, 1, 1))),
        *(samples.slope(orientation="stack", patch=(1, 16, 16)) for _ in range(2)),
    )
    batched.runtime.batch = 7
    assert (batched.segment(image).label_map.array == single.segment(image).label_map.array).all()


def test_mirroring_averages_a_direction_away():
    segmenter, image = samples.slope(mirror_axes=[0, 1, 2]), samples.lumpy(samples.grid((16, 16, 16)))
    flipped = Image(image.array[:, ::-1, :, ::-1], image.grid)
    a, b = (segmenter.segment(each, Options(mirror=True)).label_map.array for each in (image, flipped))
    assert (a == b[::-1, :, ::-1]).mean() > 0.999 and a.any()


def test_shortcuts_skip_tiles_and_change_nothing():
    on = samples.grid((16, 90, 90))
    image, mask = samples.ball_scan(on, 5, samples.middle(on) + np.array([4, -3, 0]))
    tiles = []
    for shortcuts, compact_ml in ((False, None), (True, None), (True, 0.4)):
        segmenter = samples.bright(6, patch=(16, 24, 24), expects=ExpectedScan(compact_ml=compact_ml))
        assert (segmenter.segment(image, Options(shortcuts=shortcuts)).label_map.array == mask).all()
        tiles.append(segmenter.runtime.tiles)
    assert tiles[0] > 2 * tiles[1] and tiles[2] <= 3


def test_compact_anatomy_far_from_the_centre_is_found_despite_a_speck_there():
    on = samples.grid((16, 90, 90))
    image, mask = samples.ball_scan(on, 6, samples.middle(on) + np.array([30, -30, 0]))
    image.array[0][samples.ball(on, samples.middle(on), 2)] = 300
    segmenter = samples.bright(5, patch=(16, 24, 24), expects=ExpectedScan(compact_ml=0.5), cleanup=[Cleanup([1], 1)])
    assert (segmenter.segment(image).label_map.array == mask).all()


def test_memory_is_bounded_by_a_slab_however_long_the_scan():
    class ManyClasses(Runtime):
        def run(self, tiles):
            return tiles * np.linspace(-1, 1, 40, dtype=np.float32)[:, None, None, None]

    peaks = []
    for length in (40, 400):
        image = samples.lumpy(samples.grid((length, 32, 32)))
        tracemalloc.start()
        Segmenter(samples.card(labels=39, patch=(16, 32, 32)), ManyClasses()).segment(image)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 16 * 360 * 32 * 32  # bytes per voxel; whole-volume logits would be 160


class Hungry(torch.nn.Module):
    def __init__(self, fits):
        super().__init__()
        self.fits = fits

    def forward(self, tiles):
        if not self.fits(len(tiles)):
            raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")
        return [torch.cat([tiles * 0, 10 * (tiles - 2)], 1)]


def test_out_of_memory_steps_down_to_smaller_batches_then_ram_then_a_message():
    image, mask = samples.ball_scan(samples.grid((20, 40, 40)), 6)
    runtime = TorchRuntime(Hungry(lambda batch: batch == 1 and runtime.xp is np), "cpu", (16, 16, 16))
    runtime.xp = torch
    assert runtime.batch > 1 and (Segmenter(samples.card(), runtime).segment(image).label_map.array == mask).all()
    with pytest.raises(DeviceError, match="too little free memory"):
        Segmenter(samples.card(), TorchRuntime(Hungry(lambda batch: False), "cpu", (16, 16, 16))).segment(image)
