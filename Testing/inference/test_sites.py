from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import msumlp
import samples
from msumlp.datasets.survey import survey
from msumlp.errors import NeedsRoiError
from msumlp.evaluation.evaluate import evaluate_cases
from msumlp.imaging.masks import read_segments
from msumlp.imaging.read import read_scan
from msumlp.inference.segmenter import open_segmenter
from msumlp.inference.sites import place
from msumlp.training.job import TrainingJob, TrainingMonitor
from msumlp.training.recipe import Recipe
from msumlp.training.setup import cut_for_sites
from msumlp.training.site_crops import as_site_crops

NAMES = ["left anterior", "left posterior", "right anterior", "right posterior"]


@pytest.fixture(scope="module")
def head():
    return read_scan(samples.head_file()).frames[0]


@pytest.fixture(scope="module")
def upright(head):
    return open_segmenter("hippocampus-mri").segment(head).label_map


def centre(segment):
    return segment.grid.to_world(np.argwhere(segment.mask).mean(0))


def test_a_whole_head_gives_each_side_its_own_coded_segments(upright):
    found = upright.segments()
    assert [segment.label.name for segment in found] == NAMES
    assert [segment.label.modifier.meaning for segment in found] == ["Left", "Left", "Right", "Right"]
    for segment, expected in zip(found, [(-26, -13, -20), (-27, -31, -7), (26, -13, -20), (27, -31, -7)], strict=True):
        assert np.linalg.norm(centre(segment) - expected) < 5 and 1500 < segment.mask.sum() < 3000


@pytest.mark.parametrize("seed", range(3))
def test_a_head_that_is_turned_scaled_shaded_and_stored_otherwise_gives_the_same_voxels(head, upright, seed):
    rng, matrix = np.random.default_rng(seed), np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", rng.uniform(-30, 30, 3), degrees=True).as_matrix()
    matrix[:3] = np.column_stack([matrix[:3, :3] * rng.uniform(0.8, 1.05), rng.uniform(-80, 80, 3)])
    shade = np.exp(sum(rng.normal(0, 0.3) * x for x in np.ix_(*(np.linspace(-1, 1, n) for n in head.grid.shape))))
    moved = replace(head, array=head.array * shade, grid=replace(head.grid, affine=matrix @ head.grid.affine))
    order, flips = rng.permutation(3).tolist(), (rng.random(3) < 0.5).tolist()
    found = open_segmenter("hippocampus-mri").segment(samples.stored_as(moved, order, flips)).label_map.array
    found = samples.restored(found, order, flips)
    assert min(samples.dice(found == x.value, upright.array == x.value) for x in upright.labels) > 0.88


@pytest.mark.parametrize("fault", ["no head", "inverted contrast", "upper half", "one side gone"])
def test_a_failed_placement_says_so(head, fault):
    array, grid = head.array.copy(), head.grid
    if fault == "no head":
        array = samples.lumpy(grid).array
    elif fault == "inverted contrast":
        array = (array.max() - array) * (array > 0)
    elif fault == "upper half":
        array, grid = array[:, 80:], grid.cropped((slice(80, 189), slice(0, 233), slice(0, 197)))
    else:
        array[0, 35:85, 85:140, 105:145] = 0
    with pytest.raises(NeedsRoiError, match="could not place"):
        open_segmenter("hippocampus-mri").segment(replace(head, array=array, grid=grid))


def test_a_structure_that_follows_the_crop_and_not_the_anatomy_is_refused(head):
    def always_in_the_middle(grid):
        classes = np.zeros(grid.shape, np.uint8)
        classes[15:27, 15:27, 13:25], classes[15:27, 27:39, 13:25] = 1, 2
        return classes

    card = open_segmenter("hippocampus-mri").card
    with pytest.raises(NeedsRoiError, match="changes when the crop is moved"):
        place(head, card, card.sites[0], always_in_the_middle)


def test_a_whole_heads_label_map_is_corrected_by_its_sided_names(run, head, upright, tmp_path):
    result, fixed = tmp_path / "labels.nii.gz", tmp_path / "fixed.seg.nrrd"
    assert "right posterior" in run("segment", samples.head_file(), "-m", "hippocampus-mri", "-o", result)[1]
    before = upright.segments()
    points = samples.markups(tmp_path / "p.mrk.json", [("right anterior", centre(before[2]) + np.array([0, 0, 8]))])
    assert run("correct", samples.head_file(), result, "-m", "hippocampus-mri", "--points", points, "-o", fixed)[0] == 0
    after = read_segments(fixed, head.grid, [])
    assert [segment.label.name for segment in after] == NAMES
    assert after[2].mask.sum() > before[2].mask.sum() and after[0].mask.sum() == before[0].mask.sum()


def test_a_label_map_from_an_roi_keeps_its_names_when_corrected_without_it(run, head, upright, tmp_path):
    right = np.select([upright.array == 21, upright.array == 22], [1, 2]).astype(np.uint8)
    result, fixed = samples.save(tmp_path / "labels.nii", right, head.grid), tmp_path / "fixed.seg.nrrd"
    points = samples.markups(tmp_path / "p.mrk.json", [("anterior", centre(upright.segments()[2]))])
    assert run("correct", samples.head_file(), result, "-m", "hippocampus-mri", "--points", points, "-o", fixed)[0] == 0
    after = {segment.label.name: segment.mask.sum() for segment in read_segments(fixed, head.grid, [])}
    assert after == {"anterior": (right == 1).sum(), "posterior": (right == 2).sum()}


def head_dataset(folder, head, labels):
    samples.save(folder / "a.nii", head.array, head.grid)
    samples.save(folder / "a_gt.nii", labels, head.grid)
    return folder


@pytest.mark.parametrize("sided", [True, False])
def test_a_whole_head_is_scored_by_side_or_with_the_sides_together(head, upright, tmp_path, sided):
    result = msumlp.evaluate(head_dataset(tmp_path, head, upright.array % (100 if sided else 10)), "hippocampus-mri")
    assert result.dice > 0.999 and result.labels == (NAMES if sided else ["anterior", "posterior"])


def test_fine_tuning_on_whole_heads_learns_from_their_crops_and_resumes(head, upright, tmp_path):
    class StopsAtOnce(TrainingMonitor):
        def should_stop(self):
            return True

    dataset, start = head_dataset(tmp_path / "set", head, upright.array), msumlp.load_model("hippocampus-mri").card
    assert (
        msumlp.train(
            dataset, tmp_path / "m", start="hippocampus-mri", steps=3, monitor=StopsAtOnce()
        ).card.training.steps
        < 3
    )
    model = msumlp.train(dataset, tmp_path / "m", resume=True)
    assert (model.card.labels, model.card.sites, model.card.training.steps) == (start.labels, start.sites, 3)
    result = msumlp.evaluate(dataset, model)
    assert result.dice > 0.85 and result.labels == NAMES and any("trained this model" in c for c in result.caveats)


def test_a_tilted_head_with_one_unsided_label_each_gives_the_crop_that_the_model_knows(head, upright, tmp_path):
    tilt = np.eye(4)
    tilt[:3, :3] = Rotation.from_euler("xz", [25, 12], degrees=True).as_matrix()
    left = np.where(upright.array < 20, upright.array % 10, 0)
    head_dataset(tmp_path, replace(head, grid=replace(head.grid, affine=tilt @ head.grid.affine)), left)
    (tmp_path / "dataset.json").write_text('{"labels": {"anterior": 1, "posterior": 2, "unused": 3}}')
    segmenter = open_segmenter("hippocampus-mri")
    crops = as_site_crops(survey(tmp_path), segmenter.card, TrainingMonitor())
    assert [facts.case.name for facts in crops.cases] == ["a, left"] and crops.labels == segmenter.card.labels
    assert evaluate_cases(segmenter, crops.cases, crops.classes, dice_only=True).dice > 0.9


def test_values_for_left_and_right_are_not_taken_for_the_models_parts(head, upright, tmp_path):
    said, monitor = [], TrainingMonitor()
    monitor.say = said.extend
    checked = survey(head_dataset(tmp_path, head, upright.array // 10))
    start = msumlp.load_model("hippocampus-mri")
    assert cut_for_sites(TrainingJob("", ""), Recipe(), checked, start, "cpu", monitor) is checked
    assert "will not place crops" in said[0] and "label 1, label 2" in said[0]
