import numpy as np
import pytest
import SimpleITK as sitk

import samples
from msumlp.correction.corrector import Corrector, Edits, click_network
from msumlp.correction.doubt import doubtful_spots
from msumlp.errors import MsumlpError
from msumlp.imaging.image import cropped_segment
from msumlp.imaging.segment_algebra import mask_on
from msumlp.labels import default_label

ON = samples.grid((24, 64, 64), (2, 1, 1), (10, 20, 30))
NEAR, FAR = ON.to_world([12, 20, 20]), ON.to_world([12, 48, 48])


def scene(on=ON):
    image, first = samples.ball_scan(on, 9, NEAR)
    second = samples.ball(on, FAR, 7)
    image.array[0][second] += 200
    return image, first, second


def edits_of(*masks, on=ON):
    return Edits.fresh([cropped_segment(default_label(n + 1, n), mask, on) for n, mask in enumerate(masks)])


def corrector(image, decide=None):
    return Corrector(image, image.grid, decide or click_network(None))


def everywhere(window, index, inputs):
    return np.full(inputs.shape[2:], 5.0)


def test_from_the_image_alone_a_click_fills_a_structure_and_leaves_the_rest():
    image, first, second = scene()
    found = mask_on(corrector(image).click(edits_of(first & False), 0, NEAR[None], True).segments[0], ON)
    assert samples.dice(found, first) > 0.7 and not (found & second).any()


def test_an_exclude_click_removes_a_false_island_and_nothing_else():
    image, first, _ = scene()
    false = samples.ball(ON, place := ON.to_world([12, 20, 48]), 5)
    found = mask_on(corrector(image).click(edits_of(first | false), 0, place[None], False).segments[0], ON)
    assert (found & false).sum() < 0.3 * false.sum() and (found[first]).all()


@pytest.mark.parametrize("seed", range(6))
def test_clicked_voxels_obey_and_stay_whatever_the_network_says(seed):
    rng, (image, first, second) = np.random.default_rng(seed), scene()
    erratic = corrector(image, lambda window, index, inputs: np.full(inputs.shape[2:], rng.choice([-5.0, 5.0])))
    edits, wishes = edits_of(first, second), []
    for voxel in rng.integers(0, ON.shape, (5, 3)):
        wishes.append((tuple(voxel), target := int(rng.integers(2)), including := bool(rng.integers(2))))
        edits = erratic.click(edits, target, ON.to_world(voxel[None]), including)
        masks = [mask_on(segment, ON) for segment in edits.segments]
        assert all(masks[target][place] == including for place, target, including in wishes)
        assert not (masks[0] & masks[1]).any()


def test_a_scribble_across_slices_obeys_along_its_length():
    image, first, _ = scene()
    never = corrector(image, lambda *arguments: -everywhere(*arguments))
    found = mask_on(
        never.click(edits_of(first & False), 0, ON.to_world([[2, 5, 5], [22, 25, 5]]), True).segments[0], ON
    )
    assert all(found[2 + n, 5 + n, 5] for n in range(21)) and found.sum() < 45


def test_hand_work_and_nested_segments_survive_a_fix_that_would_take_all():
    image, organ, painted = scene()
    tumour = samples.ball(ON, NEAR, 3)
    edits = edits_of(organ, tumour, painted)
    edits.pinned[2] = edits.segments[2]
    after = corrector(image, everywhere).click(edits, 0, ON.to_world([[12, 36, 36]]), True)
    assert (mask_on(after.segments[1], ON) == tumour).all() and (mask_on(after.segments[2], ON) == painted).all()
    assert not (mask_on(after.segments[0], ON) & painted).any()


def test_a_fix_crosses_short_gaps_along_the_border_and_no_others():
    segment, near, far, apart = np.zeros((4, *ON.shape), bool)
    segment[12, 10:30, 5:60] = True
    near[12, 30:33, 14:24] = near[12, 30:33, 27:34] = far[12, 30:33, 41:46] = apart[12, 36:40, 14:24] = True
    offered = cropped_segment(default_label(1, 0), near | far | apart, ON)

    def decide(window, index, inputs):
        return 8 * window.shrink(mask_on(offered, window.situation.grid)[index]) - 4

    after = corrector(scene()[0], decide).click(edits_of(segment), 0, ON.to_world([[12, 31, 22]]), True)
    assert (mask_on(after.segments[0], ON) == segment | near).all()


@pytest.mark.parametrize("axis", [0, 2])
def test_a_fix_on_one_slice_is_carried_to_its_neighbours(axis):
    image, first, _ = scene()
    j, index = np.indices(ON.shape)[1], np.indices(ON.shape)[axis] - (12, 20, 20)[axis]
    missing = first & (j > 21)
    edits = edits_of(first & ~missing | missing & (index == 0))
    with pytest.raises(MsumlpError, match="no fix to carry"):
        corrector(image).carry(edits, 0)
    edits.pinned[0] = cropped_segment(edits.segments[0].label, missing & (index == 0), ON)
    found = mask_on(corrector(image).carry(edits, 0).segments[0], ON)
    assert found[missing & (np.abs(index) == 1)].mean() > 0.7 and (found & ~first).sum() < 0.15 * first.sum()


def test_the_first_doubtful_spot_is_an_area_of_doubt_not_a_border():
    percent = 45 * (samples.ball(ON, NEAR, 9) & ~samples.ball(ON, NEAR, 8)) + 35 * samples.ball(ON, FAR, 6)
    assert np.linalg.norm(doubtful_spots(percent.astype(np.uint8), ON)[0] - FAR) <= 6
    assert doubtful_spots(np.zeros(ON.shape, np.uint8), ON) == []


def test_the_command_corrects_from_markups(run, bright_model, tmp_path):
    image, first, _ = scene()
    false = samples.ball(ON, place := ON.to_world([12, 20, 48]), 5)
    scan, wrong, out = (
        samples.save(tmp_path / "scan.nii", image.array, ON),
        samples.save(tmp_path / "wrong.nii", false, ON),
        tmp_path / "out.nii",
    )
    named = samples.markups(tmp_path / "named.mrk.json", [("Bright", NEAR), ("background-1", place)])
    plain = [samples.markups(tmp_path / f"{n}.mrk.json", [("F-1", point)]) for n, point in enumerate((NEAR, place))]
    results = []
    for options in (["--points", named], ["--include", plain[0], "--exclude", plain[1], "--segment", "bright"]):
        assert run("correct", scan, wrong, "-m", bright_model, "-o", out, *options)[0] == 0
        results.append(sitk.GetArrayFromImage(sitk.ReadImage(out)))
    assert (results[0] == results[1]).all() and samples.dice(results[0], first) > 0.65
    assert "Give the scan first" in run("correct", wrong, scan, "-o", out, "--points", named)[2]
    outside = samples.markups(tmp_path / "far.mrk.json", [("bright", (900, 0, 0))])
    for points, output, cause in (
        (plain[0], out, "'F-1' names no segment"),
        (outside, out, "outside the scan"),
        (named, wrong, "is an input"),
    ):
        assert cause in run("correct", scan, wrong, "-m", bright_model, "-o", output, "--points", points)[2]
