import numpy as np
import pytest
from scipy.spatial.distance import pdist

import samples
from msumlp.imaging.image import Image, cropped_segment, roi_grid
from msumlp.labels import default_label
from msumlp.measurement.cycle import measure_cycle
from msumlp.measurement.segments import Measurement, measure
from msumlp.models.store import load_model

LABEL = default_label(1, 0)


@pytest.mark.parametrize("seed", range(8))
def test_figures_match_brute_force_on_any_grid(seed):
    rng = np.random.default_rng(seed)
    on = samples.grid(
        (1 if seed < 2 else 16, 22, 20), rng.uniform(0.5, 4, 3), rng.uniform(-90, 90, 3), shear=0.3 * (seed > 4)
    )
    image = samples.lumpy(on, seed)
    mask = image.array[0] > 0.01
    result = measure(cropped_segment(LABEL, mask, on), image)
    each = on.spacing[1:].prod() if on.is_flat else abs(np.linalg.det(on.affine)) / 1000
    assert (result.size, result.unit) == (pytest.approx(mask.sum() * each), "mm²" if on.is_flat else "mL")
    assert result.diameter == pytest.approx(pdist(on.to_world(np.argwhere(mask))).max(), rel=1e-4)
    assert result.mean_intensity == pytest.approx(image.array[0][mask].mean(), rel=1e-5)


def test_a_structure_cut_by_the_edge_or_the_roi_is_partial():
    on = samples.grid((20, 20, 20))
    image, whole = Image(np.ones((1, *on.shape)), on), samples.ball(on, samples.middle(on), 5)
    segment = cropped_segment(LABEL, whole, on)
    assert (
        not measure(segment, image).partial
        and not measure(segment, image, roi_grid(samples.middle(on), np.eye(3), np.full(3, 14))).partial
    )
    assert measure(segment, image, roi_grid(samples.middle(on), np.eye(3), np.array([14, 14, 10]))).partial
    assert measure(cropped_segment(LABEL, samples.ball(on, on.to_world([2, 9, 9]), 5), on), image).partial


def test_the_hearts_figures_come_from_the_models_declaration():
    names = ("left ventricle", "Right Ventricle", "myocardium")
    frames = [
        [Measurement(n, size, "mL", 0, "mm", 0, False) for n, size in zip(names, sizes, strict=True)]
        for sizes in ((100, 90, 80), (150, 120, 100), (60, 60, 90))
    ]
    cycle = measure_cycle(frames, load_model("heart-mri").card)
    assert (cycle.diastole, cycle.systole) == (1, 2) and [f.value for f in cycle.figures] == [
        150,
        60,
        60,
        120,
        60,
        50,
        105,
    ]
    assert measure_cycle(frames, load_model("heart-mri").card, (0, 2)).figures[2].value == 40
    assert measure_cycle(frames, load_model("hippocampus-mri").card) is None
