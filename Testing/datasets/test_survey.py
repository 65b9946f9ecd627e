import json
import re

import numpy as np
import PIL.Image
import PIL.ImageFilter
import pytest

import samples
from msumlp.datasets.cases import IGNORED, read_reference
from msumlp.datasets.description import read_description
from msumlp.datasets.editing import replace_labels
from msumlp.datasets.split import split
from msumlp.datasets.survey import survey
from msumlp.errors import MsumlpError
from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Segment, cropped_segment
from msumlp.imaging.read import read_scan
from msumlp.imaging.seg_nrrd import write_seg_nrrd
from msumlp.labels import default_label

IMAGE, LABELS = samples.two_balls(0)
ON = IMAGE.grid


def reference(checked, number=0, sparse=False):
    return read_reference(checked.cases[number].case, checked.classes, sparse)[1]


def notes(checked):
    return "\n".join(map(str, checked.findings))


def with_segments(folder, name, masks, on=ON, seed=0):
    samples.save(folder / f"{name}.nrrd", samples.two_balls(seed)[0].array, ON)
    segments = [Segment(default_label(n + 1, n, label), mask, on) for n, (label, mask) in enumerate(masks.items())]
    write_seg_nrrd(folder / f"{name}.seg.nrrd", segments, on)


@pytest.mark.parametrize(
    ("name", "cases", "labels"),
    [
        ("hippocampus/val", 23, ["Anterior", "Posterior"]),
        ("acdc/val", 20, ["label 1", "label 2", "label 3"]),
        ("busi/val", 129, ["label 255"]),
        ("glas/val", 17, ["label 255"]),
    ],
)
def test_the_public_sets_work_as_they_are(run, data, name, cases, labels):
    status, out, _ = run("check", data / name, "--json")
    assert status == 0 and json.loads(out)["cases"] == cases and list(json.loads(out)["labels"].values()) == labels


@pytest.mark.parametrize(
    ("images", "label"),
    [
        (["imagesTr/a.nii.gz"], "labelsTr/a.nii.gz"),
        (["imagesTr/a_0000.nii.gz", "imagesTr/a_0001.nii.gz"], "labelsTr/a.nii.gz"),
        (["Images/a_0001.mha"], "Masks/A_0001.nrrd"),
        (["images/a.nii"], "masks/a_mask.nii"),
        (["site/p/a.nii.gz"], "site/p/a_gt.nii.gz"),
        (["a.nrrd"], "a_seg.nrrd"),
        (["p7/imaging.nii.gz"], "p7/segmentation.nii.gz"),
    ],
)
def test_layouts_that_people_have(tmp_path, images, label):
    for name in images:
        samples.save(tmp_path / name, IMAGE.array, ON)
    samples.save(tmp_path / label, LABELS, ON)
    (tmp_path / label).with_name("._a.nii.gz").write_text("what macOS leaves behind")
    checked = survey(tmp_path)
    assert (
        not checked.findings
        and len(checked.cases[0].case.images) == len(images)
        and (reference(checked) == LABELS).all()
    )


def test_large_values_and_floats_are_mapped_inside(tmp_path):
    samples.save(tmp_path / "a.nii", IMAGE.array, ON)
    values = np.array([0, 205, 850], np.float32)[LABELS]
    values[0, 0, 0] = 7.0001
    samples.save(tmp_path / "a_gt.nii", values, ON)
    checked = survey(tmp_path)
    assert [label.value for label in checked.labels] == [7, 205, 850] and (
        reference(checked)[1:] == np.array([0, 2, 3])[LABELS[1:]]
    ).all()


def test_masks_with_soft_edges_or_in_several_files_are_one_class(tmp_path):
    disc = samples.ball(flat := Grid.of_picture((1, 64, 64)), samples.middle(flat), 15)[0]
    white, noise = disc * np.uint8(255), np.random.default_rng(0).integers(0, 255, (5, 64, 64), np.uint8)
    masks = {
        "0_mask.png": white,
        "1_mask.jpg": white,
        "2_mask.png": np.asarray(PIL.Image.fromarray(white).filter(PIL.ImageFilter.GaussianBlur(1.5))),
    }
    masks |= {
        "3_mask.png": white * (np.arange(64) < 30),
        "3_mask_1.png": white * (np.arange(64) > 20),
        "4_mask.png": disc.astype(np.uint8),
    }
    for name, mask in masks.items():
        samples.save_picture(tmp_path / name, mask)
        samples.save_picture(tmp_path / f"{name[0]}.png", noise[int(name[0])])
    checked = survey(tmp_path)
    assert [label.value for label in checked.labels] == [255]
    assert all(samples.dice(reference(checked, n)[0], disc) > 0.98 for n in range(5))


def test_grey_levels_that_fill_areas_stay_classes(tmp_path):
    samples.save_picture(tmp_path / "a.png", np.eye(30, dtype=np.uint8))
    samples.save_picture(tmp_path / "a_mask.png", np.repeat(np.uint8([0, 128, 255]), 300).reshape(30, 30))
    assert [label.value for label in survey(tmp_path).labels] == [128, 255]


def test_cropped_and_empty_segmentations_are_placed_by_geometry(tmp_path):
    part = cropped_segment(None, LABELS == 1, ON)
    with_segments(tmp_path, "a", {"liver": part.mask}, part.grid)
    with_segments(
        tmp_path, "b", {"liver": np.zeros((1, 1, 1), bool)}, samples.grid((1, 1, 1), origin=(0, 0, 0)), seed=1
    )
    checked = survey(tmp_path)
    checked.require_usable()
    assert (reference(checked) == (LABELS == 1)).all() and not reference(checked, 1).any()


def test_layers_that_share_a_value_are_told_apart(data, tmp_path):
    (tmp_path / "a.nrrd").symlink_to(data / "formats/CTChest4.nrrd")
    (tmp_path / "a.seg.nrrd").symlink_to(data / "formats/SegmentationOverlapping.seg.nrrd")
    checked = survey(tmp_path)
    assert len(checked.labels) == 8 == len(np.unique(reference(checked))) - 1 and "overlaps" in notes(checked)


def test_a_tumour_inside_an_organ_wins_and_the_voxels_are_counted(tmp_path):
    organ, tumour = samples.ball(ON, samples.middle(ON), 7), samples.ball(ON, samples.middle(ON), 3)
    with_segments(tmp_path, "a", {"tumour": tumour, "organ": organ})
    checked = survey(tmp_path)
    assert (reference(checked) == np.select([tumour, organ], [1, 2])).all()
    assert f"'tumour' overlaps 'organ' in {tumour.sum()} voxels; the smaller one wins" in notes(checked)


def test_segments_are_matched_by_name_and_a_gap_is_reported(tmp_path):
    with_segments(tmp_path, "a", {"Liver": LABELS == 1, "left kidney": LABELS == 2})
    with_segments(tmp_path, "b", {"Left_Kidney": LABELS == 2, "liver ": LABELS == 1}, seed=1)
    with_segments(tmp_path, "c", {"LIVER": LABELS == 1}, seed=2)
    checked = survey(tmp_path)
    assert (reference(checked, 0) == LABELS).all() and (reference(checked, 1) == LABELS).all()
    assert notes(checked).startswith("c: It has no left kidney")


def test_every_problem_is_reported_at_once_by_case(run, tmp_path):
    samples.ball_dataset(tmp_path, 6)
    fewer, labels = (slice(2, 15), slice(0, 24), slice(0, 24)), tmp_path / "labels"
    samples.save(labels / "case0.nii.gz", LABELS[fewer], ON.cropped(fewer))
    samples.save(labels / "case1.nii.gz", LABELS, samples.grid(ON.shape, (1 + 1e-6, 1, 1)))
    samples.save(labels / "case2.nii.gz", LABELS, samples.grid(ON.shape, origin=(500, 0, 0)))
    samples.save(labels / "case3.nii.gz", LABELS * 1.37, ON)
    (labels / "case4.nii.gz").write_text("broken")
    samples.save(labels / "orphan.nii.gz", LABELS, ON)
    checked = survey(tmp_path)
    assert (reference(checked, 0) == LABELS).all() and (reference(checked, 1) == LABELS).all()
    for command in (["check"], ["train", "-o", tmp_path / "model"]):
        status, _, error = run(*command, tmp_path)
        assert status == 1 and not (tmp_path / "model").exists()
        for line, cause in zip(
            error.splitlines()[1:],
            ["case2.*overlap", "case3.*whole numbers", "case4.*damaged", "orphan.*no image"],
            strict=True,
        ):
            assert re.search(cause, line)


def test_a_few_labelled_slices_are_noticed_and_the_rest_can_be_ignored(tmp_path):
    sparse = samples.ball(ON, samples.middle(ON), 7) & (np.arange(16) % 4 == 0)[:, None, None]
    samples.save(tmp_path / "a.nii", IMAGE.array, ON)
    samples.save(tmp_path / "a_gt.nii", sparse, ON)
    assert "Only 3 of its slices" in notes(checked := survey(tmp_path)) and not survey(tmp_path, sparse=True).findings
    assert (reference(checked, sparse=True) == np.where(sparse.any((1, 2), keepdims=True), sparse, IGNORED)).all()


def test_a_patients_scans_and_duplicates_stay_on_one_side(tmp_path):
    for patient in range(9):
        for frame in (1, 2):
            image, labels = samples.two_balls(0 if (patient, frame) in ((0, 1), (5, 2)) else 10 * patient + frame)
            samples.save(tmp_path / f"patient{patient:03d}_frame{frame}.nii", image.array, ON)
            samples.save(tmp_path / f"patient{patient:03d}_frame{frame}_gt.nii", labels, ON)
    cases, scored = survey(tmp_path).cases, []
    for fold in (None, *((index, 4) for index in range(4))):
        training, validation = ({facts.case.name[:10] for facts in part} for part in split(cases, fold))
        assert validation and not training & validation and ("patient000" in training) == ("patient005" in training)
        scored += validation if fold else []
    assert len(scored) == len(set(scored)) == 9


def test_a_slicer_segmentation_of_a_picture_with_a_dpi_is_placed_by_pixel(tmp_path):
    path = samples.save_picture(tmp_path / "a.jpg", np.eye(40, dtype=np.uint8) * 200, dpi=(96, 96))
    mask = np.zeros(read_scan(path).grid.shape, bool)
    mask[0, 20:30, 5:9] = True
    part = cropped_segment(default_label(1, 0), mask, Grid.of_picture(mask.shape, 25.4 / 96))
    write_seg_nrrd(tmp_path / "a.seg.nrrd", [part], part.grid)
    assert (reference(survey(tmp_path)) == mask).all()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "labels", [{"0": "background", "1": "Läsion"}, {"background": 0, "Läsion": 1}, {"Läsion": "1"}]
)
def test_dataset_json_is_read_as_windows_editors_save_it(tmp_path, encoding, labels):
    (tmp_path / "dataset.json").write_text(
        json.dumps({"labels": labels}, indent=1, ensure_ascii=False), encoding, newline="\r\n"
    )
    assert read_description(tmp_path).names == {1: "Läsion"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"labels": {"1": "Läsion"}}', "Save it as UTF-8"),
        ('{"labels": {"a": 1,}}', "line 1"),
        ('{"labels": {"a": [1, 2]}}', "region"),
        ('{"labels": {"a": 1, "b": 1}}', "both have"),
        ('{"labels": {"1": "a", "1": "b"}}', "twice"),
    ],
)
def test_an_ambiguous_dataset_json_names_its_fault(tmp_path, text, cause):
    (tmp_path / "dataset.json").write_text(text, "cp1252")
    with pytest.raises(MsumlpError, match=f"dataset.json.*{cause}"):
        read_description(tmp_path)


def test_a_file_per_structure_gives_a_class_each_and_rival_files_are_refused(tmp_path):
    for case, names in {"a": ("segmentations/liver", "segmentations/rib_1"), "b": ("b_gt", "b_seg")}.items():
        samples.save(tmp_path / case / f"{case}.nii", IMAGE.array, ON)
        for value, name in enumerate(names, 1):
            samples.save(tmp_path / case / f"{name}.nii", value == LABELS, ON)
    checked = survey(tmp_path)
    assert [label.name for label in checked.labels] == ["liver", "rib_1"] and (reference(checked) == LABELS).all()
    assert "b/b: Keep one of its label files" in notes(checked)


def test_a_folder_per_case_may_hold_channels(tmp_path):
    for name, array in {"t1": IMAGE.array, "t2": IMAGE.array + 1, "seg": LABELS}.items():
        samples.save(tmp_path / "p1" / f"{name}.nii", array, ON)
    assert [path.name for path in survey(tmp_path).cases[0].case.images] == ["t1.nii", "t2.nii"]


@pytest.mark.parametrize("kind", ["white first in the palette", "alpha", "stray tint"])
def test_a_drawn_mask_is_read_however_the_editor_saved_it(tmp_path, kind):
    disc = samples.ball(flat := Grid.of_picture((1, 40, 40)), samples.middle(flat), 9)[0]
    array = np.dstack([disc * np.uint8(255)] * 4)
    array[..., :3] *= kind != "alpha"
    array[0, 0, 0] = kind == "stray tint"
    mask = PIL.Image.fromarray(array if kind == "alpha" else array[..., :3])
    if "palette" in kind:
        mask = PIL.Image.fromarray(~disc * np.uint8(1))
        mask.putpalette([255, 255, 255, 0, 0, 0])
    mask.save(tmp_path / "a_mask.png")
    samples.save_picture(tmp_path / "a.png", np.eye(40, dtype=np.uint8))
    assert (reference(survey(tmp_path))[0] == disc).all()


@pytest.mark.parametrize(
    "names",
    [
        ("case01_ses-1_T1w", "case01_ses-2_T1w", "case02_ses-1_T1w"),
        ("sub-A01_acq-a_T1w", "sub-A01_acq-b_T1w", "sub-B01_acq-a_T1w"),
        ("case01_visit1_left", "case01_visit2_right", "case02_visit1_left"),
        ("listed-a", "listed-b", "unlisted"),
    ],
)
def test_the_first_two_names_are_one_patients(tmp_path, names):
    for name in names:
        samples.save(tmp_path / f"{name}.nii", IMAGE.array, ON)
        samples.save(tmp_path / f"{name}_gt.nii", LABELS, ON)
    (tmp_path / "dataset.json").write_text(
        json.dumps({"patients": {"Listed-A.nii": "1", "listed-b": "1", "typo": "1"}})
    )
    first, second, third = (facts.case.patient for facts in survey(tmp_path).cases)
    assert first == second != third and "'typo'" in notes(survey(tmp_path))


@pytest.mark.parametrize("files", [("liver", "spleen"), ("liver", "liver", "rib_1", "rib_1")])
def test_a_cases_only_structure_file_keeps_its_name(tmp_path, files):
    for number, name in enumerate(files):
        samples.save(tmp_path / f"p{number}/ct.nii", IMAGE.array, ON)
        samples.save(tmp_path / f"p{number}/segmentations/{name}.nii", LABELS == 1, ON)
    checked = survey(tmp_path)
    assert [checked.labels[reference(checked, n).max() - 1].name for n in range(len(files))] == list(files)


@pytest.mark.parametrize("pattern", ["{}_drawn", "mask", "ct"])
def test_label_files_that_are_named_after_their_cases_are_one_class(tmp_path, pattern):
    for case in ("ann", "bob", "john_doe", "mary-ann", "p7"):
        samples.save(tmp_path / case / "ct.nii", IMAGE.array, ON)
        samples.save(tmp_path / case / "segmentations" / f"{pattern.format(case)}.nii", LABELS == 1, ON)
    assert len((checked := survey(tmp_path)).labels) == 1 and len(checked.cases) == 5


def test_channel_files_are_put_in_one_order_and_other_channels_are_refused(tmp_path):
    for case, names in {"a": ("t1", "t2"), "b": ("b_4_t1", "b_3_t2"), "c": ("t1", "T2"), "d": ("flair", "t1")}.items():
        for name in names:
            samples.save(tmp_path / case / f"{name}.nii", IMAGE.array, ON)
        samples.save(tmp_path / case / "seg.nii", LABELS, ON)
    checked = survey(tmp_path)
    assert [[path.stem[-1] for path in facts.case.images] for facts in checked.cases] == [["2", "1"]] * 3
    with pytest.raises(MsumlpError, match="d/flair: Its files are the channels flair, t1, and most cases' are t2, t1"):
        checked.require_usable()


def test_a_case_number_is_not_taken_for_a_channel_number(tmp_path):
    for case, channels in {"0000": "01", "0001": "01", "0002": "01", "0003": "02"}.items():
        for channel in channels:
            samples.save(tmp_path / f"imagesTr/x_{case}_000{channel}.nii", IMAGE.array, ON)
        samples.save(tmp_path / f"labelsTr/x_{case}.nii", LABELS, ON)
    assert [finding.case for finding in survey(tmp_path).findings if finding.error] == ["x_0003"]


def test_a_cases_only_structure_file_can_be_corrected(tmp_path):
    for name in ("liver", "spleen"):
        samples.save(tmp_path / f"{name}s/ct.nii", IMAGE.array, ON)
        samples.save(tmp_path / f"{name}s/segmentations/{name}.nii", LABELS == 1, ON)
    fixed = Segment(default_label(1, 0, "liver"), LABELS == 2, ON)
    replace_labels(tmp_path, survey(tmp_path).cases[0].case, [fixed], ON)
    assert (checked := survey(tmp_path)).labels[0].name == "liver" and (reference(checked) == (LABELS == 2)).all()
