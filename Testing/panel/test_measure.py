import numpy as np
import pydicom
import pytest
import vtk

import samples
from host.driver import labels_in, slicer
from host.scenes import add_sequence, grid_transform, linear_transform, load_dicom
from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image
from msumlp.imaging.read import read_scan
from MSUMLPSegmentLib.scene import volumes


def export(driver, path, ending):
    controls = driver.panel.measure.export
    driver.choose(controls.kind, ending)
    driver.answer_dialog(path)
    driver.click(controls.save)
    return driver.panel.measure.status.message.text


def cell(table, row, column):
    return table.item(row, column).text() if table.rowCount > row else ""


def test_the_table_follows_edits_and_exports_overlay_the_scans_file(driver, ball, tmp_path):
    (volume, mask), table = ball, driver.panel.measure.table
    volume.SetAndObserveTransformNodeID(linear_transform().GetID())
    node = driver.segment(volume, "bright")
    driver.until(lambda: cell(table, 0, 1) == f"{mask.sum() * 0.008:.2f} mL")
    export(driver, tmp_path / "surface", ".stl")
    reader = vtk.vtkSTLReader()
    reader.SetFileName(str(tmp_path / "surface 1 bright.stl"))
    reader.Update()
    assert np.multiply(reader.GetOutput().GetCenter(), [-1, -1, 1]) == pytest.approx(
        volumes.image_of(volume).grid.to_world(np.argwhere(mask).mean(0)), abs=1
    )
    driver.open(driver.panel.correct)
    driver.editor.host_paint(edge := np.indices(mask.shape)[0] == 0)
    node.GetSegmentation().GetNthSegment(0).SetName("=cmd|<b>")
    driver.until(lambda: cell(table, 0, 1) == f"{(mask | edge).sum() * 0.008:.2f} mL *")
    for ending in (".nii.gz", ".seg.nrrd", ".csv"):
        assert "Wrote" in export(driver, tmp_path / f"out{ending}", ending)
    written = read_scan(tmp_path / "out.nii.gz")
    assert (
        written.grid.matches(read_scan(tmp_path / "scan.nrrd").grid)
        and (written.frames[0].array[0] == mask | edge).all()
    )
    assert "0,'=cmd|<b>," in (tmp_path / "out.csv").read_text()
    volume.SetAndObserveTransformNodeID(None)
    loaded = slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(tmp_path / "out.seg.nrrd"))
    assert (labels_in(loaded, volume)["=cmd|<b>"] == mask | edge).all()
    assert "exists already" in export(driver, tmp_path / "out", ".csv")


def test_overlapping_segments_are_exported_whole(driver, data, tmp_path):
    volume, logic = driver.load(data / "formats/CTChest4.nrrd"), slicer.modules.segmentations.logic()
    driver.pick(
        "Output", node := logic.LoadSegmentationFromFile(str(data / "formats/SegmentationOverlapping.seg.nrrd"))
    )
    export(driver, tmp_path / "out.seg.nrrd", ".seg.nrrd")
    before, after = (
        labels_in(node, volume),
        labels_in(logic.LoadSegmentationFromFile(str(tmp_path / "out.seg.nrrd")), volume),
    )
    assert before.keys() == after.keys() and all((before[name] == after[name]).all() for name in before)


@pytest.mark.parametrize(
    "transform",
    [None, linear_transform, lambda: grid_transform(lambda points: points * 0.1)],
    ids=["plain", "moved", "warped"],
)
def test_a_dicom_seg_has_the_segments_on_the_source_slices(driver, tmp_path, transform):
    image, mask = samples.ball_scan(
        on := samples.grid((12, 40, 24), (3, 1, 2), origin=(0, 0, 0)), 9, samples.middle(on) + 4
    )
    for k in range(12):
        samples.dicom_slice(tmp_path / "series" / f"{k}.dcm", image.array[0, k], (0, 0, 3 * k), InstanceNumber=k)
    volume = load_dicom(tmp_path / "series")
    volume.SetAndObserveTransformNodeID(transform().GetID() if transform else None)
    driver.segment(volume, "bright")
    assert "Wrote" in export(driver, tmp_path / "seg.dcm", ".dcm")
    seg, found = pydicom.dcmread(tmp_path / "seg.dcm"), np.zeros_like(mask)
    for frame, pixels in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        found[round(frame.PlanePositionSequence[0].ImagePositionPatient[2] / 3)] = pixels
    assert samples.dice(found, mask) > 0.85 and seg.SegmentSequence[0].SegmentAlgorithmName == "bright"


def test_a_cine_gets_an_ejection_fraction_that_follows_frames_and_edits(driver, data):
    browser, proxy = add_sequence(read_scan(data / "acdc/val/patient090/patient090_4d.nii.gz").frames[3:11:7])
    truth = [
        (read_scan(data / f"acdc/val/patient090/patient090_frame{n}_gt.nii.gz").frames[0].array == 3).sum()
        for n in ("04", "11")
    ]
    section = driver.panel.measure
    driver.segment(proxy, "heart-mri")
    driver.until(lambda: section.cycle)
    assert (section.diastole.value, section.systole.value) == (0, 1) and section.plot.visible
    assert (before := section.cycle.figures[2].value) == pytest.approx(100 * (1 - truth[1] / truth[0]), abs=8)
    browser.SetSelectedItemNumber(1)
    driver.open(driver.panel.correct)
    driver.editor.setCurrentSegmentID("msumlp-3")
    driver.editor.host_paint(np.indices(volumes.own_grid(proxy).shape)[0] == 3, erase=True)
    driver.until(lambda: section.cycle.figures[2].value > before)
    section.systole.value = 0
    assert cell(section.figures, 2, 1) == "0.0 %"


def test_a_picture_is_measured_in_pixels_until_it_has_a_scale(driver, data):
    picture = read_scan(data / "formats/benign (100).png").frames[0]
    volume = volumes.add_volume(
        Image(picture.array.repeat(3, 0), Grid.of_picture(picture.grid.shape, 25.4 / 96), colour=True), "picture"
    )
    volume.RemoveAttribute(volumes.MODALITY)  # as Slicer loads it: an RGB volume whose spacing is the file's DPI
    volume.AddDefaultStorageNode(str(data / "formats/benign (100).png"))
    volume.GetStorageNode().SetFileName(str(data / "formats/benign (100).png"))
    pixels, section = (
        labels_in(driver.segment(volume, "breast-ultrasound"), volume)["lesion"].sum(),
        driver.panel.measure,
    )
    driver.until(lambda: cell(section.table, 0, 1) == f"{pixels} pixels")
    section.pixel_size.value = 0.1
    driver.until(lambda: cell(section.table, 0, 1) == f"{pixels / 100:.1f} mm²")
