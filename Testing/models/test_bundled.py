import numpy as np
import pytest

import msumlp
from msumlp.datasets.cases import read_case
from msumlp.datasets.discover import discover
from msumlp.inference.segmenter import Options, Segmenter, checked_layout, open_segmenter
from msumlp.inference.torch_runtime import TorchRuntime
from msumlp.models.weights import load_network

BUNDLED = [("hippocampus-mri", "hippocampus"), ("heart-mri", "acdc"), ("breast-ultrasound", "busi")]


@pytest.mark.parametrize(("name", "dataset"), BUNDLED)
def test_a_bundled_model_has_the_score_on_its_card(data, name, dataset):
    model = msumlp.load_model(name)
    result = msumlp.evaluate(data / dataset / "val", model, device="cpu")
    assert (
        result.dice == pytest.approx(model.card.scores.dice, abs=0.002) and len(result.cases) == model.card.scores.cases
    )
    assert not any("trained this model" in caveat for caveat in result.caveats)
    assert (model.folder / "weights.safetensors").stat().st_size < 10e6 and all(vars(model.card.about).values())


@pytest.mark.parametrize(("name", "dataset"), BUNDLED)
def test_no_ordinary_scan_is_flagged_and_openvino_agrees_with_torch(data, name, dataset):
    model, images = msumlp.load_model(name), [read_case(case)[0] for case in discover(data / dataset / "val").cases]
    assert all(checked_layout(image, model.card, Options()) for image in images)
    plain = Segmenter(model.card, TorchRuntime(load_network(model.card, model.folder), "cpu", model.card.network.patch))
    fast, slow = (segmenter.segment(images[0]).label_map.array for segmenter in (open_segmenter(name, "cpu"), plain))
    assert np.count_nonzero(fast != slow) <= 0.001 * np.count_nonzero(slow)
