import numpy as np
import pytest
import torch

import samples
from msumlp.evaluation.evaluate import evaluate_dataset
from msumlp.evaluation.metrics import SURFACE_TOLERANCE, Metrics, compare_masks
from msumlp.evaluation.report import write_report
from msumlp.evaluation.results import CaseResult, Evaluation


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(6))
def test_metrics_agree_with_monai(seed):
    from monai import metrics

    on = samples.grid((1 if seed % 3 == 0 else 14, 30, 26), (3, 0.8, 1.3), (20, 30, 40))
    found, wanted = (
        samples.lumpy(on, seed).array[0] + 0.6 * samples.lumpy(on, other).array[0] > 0.02 for other in (50, 51)
    )
    ours, spacing = compare_masks(found, wanted, on), on.spacing[on.is_flat :].tolist()
    pair = [torch.from_numpy(mask.squeeze())[None, None] for mask in (found, wanted)]
    assert ours.dice == pytest.approx(metrics.compute_dice(*pair).item())
    assert ours.hd95 == pytest.approx(
        metrics.compute_hausdorff_distance(*pair, True, percentile=95, spacing=spacing).item(), rel=1e-5
    )
    assert ours.surface_dice == pytest.approx(
        metrics.compute_surface_dice(*pair, [SURFACE_TOLERANCE], True, spacing=spacing).item()
    )
    assert ours.volume_error == pytest.approx(100 * (found.sum() / wanted.sum() - 1))


def test_a_class_that_neither_has_is_not_present_and_left_out_of_the_mean():
    nothing = np.zeros((2, 2, 2), bool)
    labels = {"there": Metrics(0.8), "absent": compare_masks(nothing, nothing, samples.grid(nothing.shape))}
    result = Evaluation("m", list(labels), [CaseResult("a", "a", labels)], "mm")
    assert result.dice == 0.8 and "absent: not present" in result.describe()[2]
    assert compare_masks(~nothing, nothing, samples.grid(nothing.shape)).dice == 0


def test_more_scans_of_the_same_patients_do_not_narrow_the_interval():
    def interval(copies):
        cases = [CaseResult(f"{p}-{n}", str(p), {"a": Metrics(p / 10)}) for p in range(10) for n in range(copies)]
        return Evaluation("m", ["a"], cases, "mm").interval("dice")

    assert interval(1) == interval(5) and interval(1)[0] < 0.45 < interval(1)[1]


def test_names_stay_text_in_the_report_and_the_worst_cases_are_pictured(tmp_path):
    samples.ball_dataset(tmp_path / "set", 2, names=["bright", "dark"])
    for folder in ("images", "labels"):
        (tmp_path / "set" / folder / "case0.nii.gz").rename(tmp_path / "set" / folder / "=<script>.nii.gz")
    result = evaluate_dataset(samples.bright(2.5), tmp_path / "set")
    assert result.dice > 0.95 and result.caveats == ["Not scored, since the model lacks them: dark."]
    page = write_report(tmp_path, result).read_text()
    assert "<script>" not in page and "=&lt;script&gt;" in page and page.count("data:image/png") == 2
    assert "'=<script>" in (tmp_path / "cases.csv").read_text()
