import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import samples
from msumlp.errors import MsumlpError
from msumlp.imaging.dicom.planes import read_pixels
from msumlp.imaging.image import LabelMap
from msumlp.imaging.itk import grid_of
from msumlp.imaging.read import read_scan
from msumlp.imaging.resample import resample_image, resample_labels
from msumlp.imaging.write import write_labels
from msumlp.labels import default_label


@pytest.mark.parametrize("name", ["mr_oblique", "ct_jpeg2000"])
def test_a_regular_series_is_read_as_itk_reads_it_despite_stray_files(dicom, name):
    folder = dicom(name)
    files = sorted(folder.iterdir(), key=lambda path: pydicom.dcmread(path).ImagePositionPatient[2])
    theirs = sitk.ReadImage([str(path) for path in files])
    shutil.copy(files[3], folder / "a copy")
    (folder / "notes.txt").write_text("not an image")
    for path in files:
        path.rename(path.with_suffix(""))
    scan = read_scan(folder)
    assert scan.grid.matches(grid_of(theirs)) and (scan.frames[0].array[0] == sitk.GetArrayFromImage(theirs)).all()


@pytest.mark.parametrize("name", ["ct_tilt_uneven", "mr_missing_slice"])
def test_each_slice_of_an_uneven_stack_lies_where_its_header_says(dicom, name):
    scan = read_scan(dicom(name))
    assert "uneven" in scan.notes[0] and scan.grid.is_sheared == ("tilt" in name)
    for plane, pixels in list(read_pixels(scan.dicom_planes[0]))[::3]:
        there = resample_image(scan.frames[0].array[0], scan.grid, plane.grid)
        assert np.corrcoef(there[0, 60:-60].ravel(), pixels[60:-60].ravel())[0, 1] > 0.98


def test_a_ball_in_a_tilted_uneven_stack_has_its_true_volume(tmp_path):
    y, x = np.indices((60, 30)) * np.array([1, 2])[:, None, None]
    for number, z in enumerate(np.cumsum([0] + [1] * 18 + [3] * 8)):
        inside = (x - 30) ** 2 + (y * 0.8 - 24) ** 2 + (z - y * 0.6 - 3) ** 2 < 15**2
        samples.dicom_slice(
            tmp_path / f"{number}", 1000 * inside, (0, 0, float(z)), ImageOrientationPatient=[1, 0, 0, 0, 0.8, -0.6]
        )
    scan = read_scan(tmp_path)
    assert scan.frames[0].array.sum() / 1000 * scan.grid.voxel_size == pytest.approx(4 / 3 * np.pi * 15**3, rel=0.02)


def test_a_localizer_is_refused_as_one(dicom):
    with pytest.raises(MsumlpError, match=r"3 orientations.*localizer"):
        read_scan(dicom("mr_localizer"))


def test_enhanced_files_give_a_frame_each_and_one_alone_gives_a_volume(dicom):
    folder = dicom("mr_multiframe")
    scan, single = read_scan(folder), read_scan(folder / "0003.dcm")
    assert len(scan.frames) == 4 and scan.grid.shape[0] == 6 and single.grid.matches(scan.grid)
    assert (single.frames[0].array == scan.frames[3].array).all()
    theirs = sitk.ReadImage(folder / "0003.dcm")
    assert (
        resample_labels(sitk.GetArrayFromImage(theirs), grid_of(theirs), single.grid) == single.frames[0].array
    ).all()


def test_several_series_are_named_and_one_can_be_chosen(tmp_path):
    for series in (3, 4):
        for k in range(series):
            samples.dicom_slice(
                tmp_path / f"{series}-{k}", np.eye(4), (0, 0, k), SeriesNumber=series, SeriesInstanceUID=f"1.{series}"
            )
    with pytest.raises(MsumlpError, match=r"series 3 .*series 4 .*--series"):
        read_scan(tmp_path)
    assert read_scan(tmp_path, series=4).grid.shape == (4, 4, 4)


def test_a_cine_with_one_series_per_slice_is_assembled_by_position_and_trigger_time(tmp_path):
    for k in range(3):
        for frame in range(4):
            fields = {
                "SeriesNumber": 9 - k,
                "SeriesInstanceUID": f"1.{k}",
                "TriggerTime": 40 * frame + k,
                "InstanceNumber": 9 - frame,
            }
            samples.dicom_slice(
                tmp_path / f"s{k}" / f"{3 - frame}", np.full((4, 4), 10 * frame + k), (0, 0, 8 * k), **fields
            )
    scan = read_scan(tmp_path)
    assert [frame.array[0, :, 0, 0].tolist() for frame in scan.frames] == [
        [10 * f + k for k in range(3)] for f in range(4)
    ]
    (tmp_path / "s1" / "2").unlink()
    with pytest.raises(MsumlpError, match="images missing"):
        read_scan(tmp_path)


def test_a_large_hole_in_a_stack_is_refused(tmp_path):
    for z in (0, 2, 4, 6, 30, 32):
        samples.dicom_slice(tmp_path / f"{z}", np.eye(4), (0, 0, z))
    with pytest.raises(MsumlpError, match=r"gap of 24\.0 mm"):
        read_scan(tmp_path)


def test_an_ultrasound_has_its_regions_spacing_or_none(tmp_path):
    region = pydicom.Dataset()
    region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = 3
    region.PhysicalDeltaX, region.PhysicalDeltaY = 0.01, 0.02
    with_region = samples.dicom_slice(
        tmp_path / "a.dcm", np.eye(4), None, Modality="US", SequenceOfUltrasoundRegions=[region]
    )
    assert read_scan(with_region).grid.spacing[1:] == pytest.approx([0.2, 0.1])
    assert not read_scan(samples.dicom_slice(tmp_path / "b.dcm", np.eye(4), None, Modality="US")).grid.calibrated


def two_labels(scan):
    on = scan.grid
    array = np.select([samples.ball(on, samples.middle(on) + shift, 12) for shift in ([9, 0, 0], [-14, 5, 3])], [1, 2])
    return LabelMap(array.astype(np.uint8), on, [default_label(1, 0, "Drüse"), default_label(2, 1)])


def test_a_dicom_seg_reads_back_voxel_for_voxel_in_dcmqi(dicom, tmp_path):
    scan = read_scan(dicom("mr_oblique"))
    labels = two_labels(scan)
    write_labels(tmp_path / "seg.dcm", [labels], scan, "my-model")
    reader = Path(sys.executable).with_name("segimage2itkimage")
    subprocess.run(
        [reader, "--inputDICOM", tmp_path / "seg.dcm", "--outputDirectory", tmp_path], check=True, capture_output=True
    )
    for value in (1, 2):
        theirs = sitk.ReadImage(tmp_path / f"{value}.nrrd")
        assert (
            (resample_labels(sitk.GetArrayFromImage(theirs), grid_of(theirs), scan.grid) > 0) == (labels.array == value)
        ).all()
    first = json.loads((tmp_path / "meta.json").read_bytes())["segmentAttributes"][0][0]
    assert first["SegmentAlgorithmName"] == "my-model"
    written = pydicom.dcmread(tmp_path / "seg.dcm")
    assert written.SegmentSequence[0].SegmentLabel == "Drüse"
    assert written.ReferencedSeriesSequence[0].SeriesInstanceUID == scan.dicom_planes[0][0].header.SeriesInstanceUID


@pytest.mark.parametrize("name", ["ct_tilt_uneven", "ct_jpeg2000", "mr_missing_slice", "mr_multiframe"])
def test_any_readable_series_can_be_the_source_of_a_seg(dicom, tmp_path, name):
    scan = read_scan(dicom(name))
    labels = two_labels(scan)
    written = pydicom.dcmread(write_labels(tmp_path / "seg.dcm", [labels] * len(scan.frames), scan, "m")[0])
    expected = sum(
        np.count_nonzero(resample_labels(labels.array, scan.grid, plane.grid)) for plane in scan.dicom_planes[0]
    )
    assert np.count_nonzero(written.pixel_array) == expected > 0


@pytest.mark.parametrize("length", [153, 400, -10])
def test_a_slice_that_is_cut_short_is_never_skipped_silently(tmp_path, length):
    last = [samples.dicom_slice(tmp_path / f"{z}", np.eye(4), (0, 0, z)) for z in range(4)][-1]
    last.write_bytes(last.read_bytes()[:length])
    with pytest.raises(MsumlpError, match="cut short"):
        read_scan(tmp_path)
