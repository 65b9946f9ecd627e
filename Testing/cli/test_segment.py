import errno
import json
import os
import subprocess
import sys

import numpy as np
import PIL.Image
import pydicom
import pytest
import SimpleITK as sitk

import msumlp
import samples
from msumlp.imaging.grid import Grid
from msumlp.imaging.read import read_scan
from msumlp.imaging.resample import resample_labels
from msumlp.imaging.seg_nrrd import read_seg_nrrd
from msumlp.imaging.segment_algebra import mask_on
from samples import SCAN_GRID as ON
from samples import array_in, rows_in


def test_the_command_and_python_give_the_same_labels_and_true_volumes(run, scan, bright_model, tmp_path):
    status, out, _ = run("segment", scan, "-m", bright_model, "-o", tmp_path / "out.nrrd")
    mask = samples.ball_scan(ON)[1]
    assert status == 0 and f"bright: {mask.sum() * 8 / 1000:.2f} mL" in out
    assert (array_in(tmp_path / "out.nrrd") == mask).all()
    image = sitk.ReadImage(scan)
    result = msumlp.segment(image, msumlp.load_model(bright_model))
    assert (sitk.GetArrayFromImage(result) == mask).all() and result.GetOrigin() == image.GetOrigin()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"input": "nowhere.nii.gz"}, "nowhere.nii.gz does not exist"),
        ({"-m": "hipocampus"}, "no model called 'hipocampus'"),
        ({"--device": "cuda:7"}, "cuda:7 is not available"),
        ({"--device": "gpu"}, "'gpu' is not a device"),
        ({"-o": "out.jpg"}, "out.jpg has an ending"),
        ({"-o": "out.png"}, "cannot hold a volume"),
        ({"-o": "out.dcm"}, "needs a DICOM input"),
        ({"-o": "scans/../scans/scan.nii.gz"}, "is an input"),
        ({"--roi": "no.mrk.json"}, "no.mrk.json: No such file"),
    ],
)
def test_a_mistake_gives_one_plain_line_and_writes_nothing(
    run, scan, bright_model, tmp_path, monkeypatch, change, cause
):
    monkeypatch.chdir(tmp_path)
    before, options = scan.read_bytes(), {"input": scan, "-m": bright_model, "-o": "out.nii.gz"} | change
    status, _, error = run("segment", options.pop("input"), *(word for pair in options.items() for word in pair))
    assert status == 1 and cause in error and error.count("\n") == 1
    assert os.listdir(tmp_path) == ["scans"] and scan.read_bytes() == before


@pytest.mark.parametrize(("code", "advice"), [(errno.ENOSPC, "Free some disk space"), (errno.EROFS, "Choose a folder")])
def test_a_full_or_read_only_disk_keeps_the_old_result_and_leaves_no_scrap(
    run, scan, bright_model, tmp_path, monkeypatch, code, advice
):
    def fail(descriptor):
        raise OSError(code, os.strerror(code))

    (old := tmp_path / "out" / "old.nii.gz").parent.mkdir()
    old.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    status, _, error = run("segment", scan, "-m", bright_model, "-o", old)
    assert status == 1 and str(old) in error and advice in error
    assert list(old.parent.iterdir()) == [old] and old.read_text() == "old"


def test_a_4d_file_gives_a_result_per_frame(run, bright_model, tmp_path):
    frames = [samples.ball_scan(ON, radius) for radius in (8, 10, 12)]
    cine = samples.save(tmp_path / "cine.nii.gz", [image.array for image, _ in frames], ON)
    for name in ("out.nii.gz", "out.nrrd", "out.seg.nrrd"):
        assert run("segment", cine, "-m", bright_model, "-o", tmp_path / name)[0] == 0
    assert (array_in(tmp_path / "out.nii.gz") == [mask for _, mask in frames]).all()
    assert (array_in(tmp_path / "out.nrrd")[1] == array_in(tmp_path / "out_001.seg.nrrd")).all()


def test_two_channels_come_as_two_files_or_one_4d_file(run, tmp_path):
    model = samples.threshold_model(tmp_path / "two", channels=("T1", "T2"))
    (image, mask), noise = samples.ball_scan(ON), samples.lumpy(ON).array
    files = [
        samples.save(tmp_path / name, array, ON)
        for name, array in (("a.nrrd", noise), ("b.nii", image.array), ("ab.nii", [noise, image.array]))
    ]
    for inputs in (files[:2], files[2:]):
        assert run("segment", *inputs, "-m", model, "-o", tmp_path / "out.mha")[0] == 0
        assert (array_in(tmp_path / "out.mha") == mask).all()
    assert "2 channels (T1, T2)" in run("segment", files[0], "-m", model, "-o", tmp_path / "out.mha")[2]


def test_equal_pictures_give_equal_masks_in_any_mode(run, data, tmp_path):
    grey = PIL.Image.open(data / "formats" / "benign (100).png").convert("L").resize((53, 37))
    deep = PIL.Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    (folder := tmp_path / "in").mkdir()
    for name, picture in {
        "grey.bmp": grey,
        "grey.png": grey,
        "deep.png": deep,
        "tiff.tif": deep,
        **{f"{m}.png": grey.convert(m) for m in ("RGB", "RGBA", "P", "LA")},
    }.items():
        picture.save(folder / name)
    assert run("segment", folder, "-m", "breast-ultrasound", "-o", tmp_path / "out")[0] == 0
    masks = [np.asarray(PIL.Image.open(path)) for path in (tmp_path / "out").glob("*.png")]
    assert len(masks) == 8 and masks[0].shape == (37, 53) and masks[0].max() == 255
    assert all((mask == masks[0]).all() for mask in masks)
    assert {row["unit"] for row in rows_in(tmp_path / "out")} == {"pixels"}
    out = run("segment", folder / "grey.png", "-m", "breast-ultrasound", "-o", tmp_path / "a.png", "--pixel-mm", 0.5)[1]
    assert f"{np.count_nonzero(masks[0]) / 4:.1f} mm²" in out


@pytest.mark.parametrize(
    ("path", "model", "cause"),
    [
        ("formats/abdomen_ct_3mm.nii.gz", "heart-mri", "it is a CT"),
        ("formats/CTChest4.nrrd", "hippocampus-mri", "it is a CT"),
        ("formats/benign (100).png", "heart-mri", "single slice"),
        ("glas/train/images/train_1.jpg", "breast-ultrasound", "in colour"),
        ("hippocampus/val/imagesTr/hippocampus_039.nii.gz", "heart-mri", "field of view"),
        ("acdc/val/patient090/patient090_frame04.nii.gz", "breast-ultrasound", "it is a volume"),
        ("formats/abdomen_ct_3mm_labels.nii.gz", "heart-mri", "label map"),
        ("acdc/val/patient090/patient090_frame04_gt.nii.gz", "heart-mri", "label map"),
    ],
)
def test_a_scan_of_another_kind_is_flagged_before_it_runs(run, data, tmp_path, path, model, cause):
    status, _, error = run("segment", data / path, "-m", model, "-o", tmp_path / "out.nrrd")
    assert status == 1 and cause in error and "--force" in error and not os.listdir(tmp_path)


def test_force_runs_a_flagged_scan(run, data, tmp_path):
    assert (
        run("segment", data / "formats/CTChest4.nrrd", "-m", "breast-ultrasound", "-o", tmp_path / "a.mha", "--force")[
            0
        ]
        == 0
    )
    assert array_in(tmp_path / "a.mha").shape == array_in(data / "formats/CTChest4.nrrd").shape


def test_an_roi_on_a_whole_head_gives_one_hippocampus(run, tmp_path):

    command = ("segment", samples.head_file(), "-m", "hippocampus-mri", "-o", tmp_path / "out.nii.gz")
    for side in (-1, 1):
        roi = samples.markups(tmp_path / "roi.mrk.json", [], "ROI", center=[26 * side, 23, -11], size=[38, 54, 42])
        assert run(*command, "--roi", roi)[0] == 0
        result = read_scan(tmp_path / "out.nii.gz").frames[0]
        anterior, posterior = (result.grid.to_world(np.argwhere(result.array[0] == value)) for value in (1, 2))
        assert 3000 < len(anterior) + len(posterior) < 5500 and anterior[:, 1].mean() > posterior[:, 1].mean() + 10


def test_a_dicom_series_gives_labels_on_its_grid_or_a_dicom_seg(run, bright_model, tmp_path):
    on = samples.grid((12, 40, 24), (3, 1, 2), origin=(0, 0, 0))
    image, mask = samples.ball_scan(on)
    for k in range(12):
        samples.dicom_slice(tmp_path / "series" / f"{k}", image.array[0, k], (0, 0, 3 * k))
    samples.save_picture(tmp_path / "series" / "thumbnail.png", np.eye(4, dtype=np.uint8))
    for name in ("out.nii.gz", "out.dcm"):
        assert run("segment", tmp_path / "series", "-m", bright_model, "-o", tmp_path / name)[0] == 0
    result = read_scan(tmp_path / "out.nii.gz").frames[0]
    assert samples.dice(resample_labels(result.array[0], result.grid, on), mask) > 0.88
    assert pydicom.dcmread(tmp_path / "out.dcm").pixel_array.sum() == result.array.sum()


def test_models_devices_and_demo(run, tmp_path):
    assert [model["name"] for model in json.loads(run("models", "--json")[1])] == [
        "breast-ultrasound",
        "heart-mri",
        "hippocampus-mri",
    ]
    assert "non-commercial" in run("models")[1]
    assert json.loads(run("devices", "--json")[1])[0] | {"name": "", "memory_gb": 0} == {
        "id": "cpu",
        "name": "",
        "memory_gb": 0,
        "problem": None,
    }
    status, said, _ = run("demo", "-o", tmp_path)
    assert status == 0 and "phantom" in said and said.count(" mL") == 3
    assert (
        set(np.unique(array_in(tmp_path / "phantom.seg.nrrd"))) == {0, 1, 2, 3} and (tmp_path / "phantom.png").exists()
    )


def test_a_converted_model_runs_without_torch_and_without_telemetry(run, scan, bright_model, tmp_path):
    arguments = ["segment", str(scan), "-m", str(bright_model), "-o", str(tmp_path / "out.nii.gz"), "--device", "cpu"]
    code = f"import sys; from msumlp.cli.main import main; main({arguments})"
    code += "; print(*(name for name, module in sys.modules.items() if module))"
    for _ in range(2):
        loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
        assert "openvino" in loaded and "openvino_telemetry" not in loaded
        if "torch" not in loaded:
            break
    assert "torch" not in loaded


def test_a_tinted_ultrasound_is_not_flagged(run, data, tmp_path):
    grey = np.asarray(PIL.Image.open(data / "formats" / "benign (100).png").convert("L"))
    sepia = samples.save_picture(tmp_path / "sepia.png", (grey[..., None] * [1, 0.85, 0.6]).astype(np.uint8))
    assert run("segment", sepia, "-m", "breast-ultrasound", "-o", tmp_path / "out.png")[0] == 0


def test_python_gives_its_own_error_for_every_slip(scan, bright_model, tmp_path):
    for image, options in (
        (np.ones((4, 4, 4)), {}),
        ([], {}),
        (scan, {"roi": "no.json"}),
        (scan, {"output": scan / "a.nii"}),
    ):
        with pytest.raises(msumlp.MsumlpError):
            msumlp.segment(image, bright_model, **options)


def test_slicers_files_stay_in_a_pictures_own_units_when_it_is_given_a_pixel_size(run, tmp_path):
    on = Grid.of_picture((1, 90, 120))
    left, right = (samples.ball(on, [x, -45, 0], 12) for x in (-30, -90))
    picture = samples.save_picture(
        tmp_path / "a.png", (50 + 150 * (left | right)[0] + np.arange(120) % 9).astype(np.uint8)
    )
    model, first, fixed = samples.threshold_model(tmp_path / "m"), tmp_path / "a.seg.nrrd", tmp_path / "b.seg.nrrd"
    roi = samples.markups(tmp_path / "roi.mrk.json", [], "ROI", center=[30, 45, 0], size=[58, 88, 1])
    options = ("-m", model, "--pixel-mm", 0.5, "--force")
    assert "mm²" in run("segment", picture, *options, "--roi", roi, "-o", first)[1]
    (stored,) = read_seg_nrrd(first)
    assert samples.dice(mask_on(stored, on), left) > 0.8
    points = samples.markups(tmp_path / "p.mrk.json", [("bright", [-90, -45, 0])])
    assert run("correct", picture, first, *options, "--points", points, "-o", fixed)[0] == 0
    assert samples.dice(mask_on(read_seg_nrrd(fixed)[0], on), left | right) > 0.8
