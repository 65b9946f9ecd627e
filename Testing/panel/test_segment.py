import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import msumlp
import samples
from host.driver import Driver, labels_in, slicer
from host.scenes import add_sequence, grid_transform, linear_transform
from host.screenshot import SliceView, screenshot
from msumlp.imaging.read import read_scan
from msumlp.imaging.segment_algebra import mask_on
from MSUMLPSegmentLib.scene import markups, segments, sequences, volumes

ROOT = Path(__file__).parents[2]


def test_a_click_segments_a_real_scan_and_the_scene_keeps_it(driver, data, tmp_path):
    view, case = SliceView("Yellow", "Sagittal"), data / "hippocampus/val/imagesTr/hippocampus_039.nii.gz"
    truth, volume = read_scan(Path(str(case).replace("imagesTr", "labelsTr"))).frames[0], driver.load(case)
    driver.settle()
    assert driver.bench.volume is volume
    node = driver.segment(volume, "hippocampus-mri")
    found = labels_in(node, volume)
    assert (
        samples.dice(found["anterior"], truth.array[0] == 1) > 0.88
        and samples.dice(found["posterior"], truth.array[0] == 2) > 0.88
    )
    assert segments.reference_grid(node).matches(truth.grid)
    driver.click(driver.panel.segment.show_3d)
    assert node.GetClosedSurfaceInternalRepresentation(segments.ids_of(node)[0]).GetNumberOfPoints() > 100
    driver.until(lambda: driver.panel.measure.table.rowCount == 2)
    pixels = screenshot(driver, view, ROOT / "build" / "click-test.png", 56, samples.middle(truth.grid)).astype(int)
    assert (pixels[..., 0] > pixels[..., 2] + 40).mean() > 0.01 < (pixels[..., 2] > pixels[..., 0] + 40).mean()
    view.close()

    driver.choose(driver.panel.segment.device, "cpu")
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    driver.settle()
    assert not driver.panel.segment.start.enabled and driver.panel.segment.model.currentData == "heart-mri"
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    driver.settle()
    section, node = driver.panel.segment, driver.bench.output
    assert (section.model.currentData, section.device.currentData) == ("hippocampus-mri", "cpu") and section.pickers[
        "Output"
    ].currentNode() is node
    assert all((mask == found[name]).all() for name, mask in labels_in(node, driver.bench.volume).items())
    assert list(segments.labels_of(node).values()) == msumlp.load_model("hippocampus-mri").card.labels
    driver.click(section.start)
    assert driver.bench.output is node  # it is still known to be unedited


def test_the_panel_opens_with_only_what_slicer_bundles():
    code = """
import sys
class Bundled:
    def find_spec(self, name, path=None, target=None):
        top = name.partition(".")[0]
        if top in "torch safetensors nibabel openvino psutil filelock matplotlib pandas yaml pydantic".split():
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Bundled())
from host.driver import Driver
driver = Driver()
for section in driver.panel.sections:
    driver.open(section)
    assert not section.status.message.text
print(driver.panel.segment.model.count)
driver.close()
"""
    opened = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT / "Testing", capture_output=True, text=True, check=False
    )
    assert (opened.returncode, opened.stdout.strip()) == (0, "3"), opened.stderr


def test_running_again_replaces_only_an_untouched_result(driver, ball):
    volume, mask = ball
    first = driver.segment(volume, "bright")
    assert driver.segment(volume, "bright") is first and (labels_in(first, volume)["bright"] == mask).all()
    driver.open(driver.panel.correct)
    driver.editor.host_paint(stroke := np.indices(mask.shape)[0] == 0)
    second = driver.segment(volume, "bright")
    assert (
        second is not first
        and "is kept" in driver.message
        and (labels_in(first, volume)["bright"] == mask | stroke).all()
    )
    second.GetSegmentation().GetNthSegment(0).SetName("mine")
    assert driver.segment(volume, "bright") is not second


def test_under_a_linear_transform_the_result_follows_and_the_roi_goes_through(driver, ball):
    volume, mask = ball
    volume.SetAndObserveTransformNodeID(linear_transform(scale=1.2).GetID())
    world = volumes.image_of(volume).grid
    driver.pick("Roi", markups.add_roi("ROI", world.to_world(np.argwhere(mask).mean(0)), (60, 60, 60)))
    node = driver.segment(volume, "bright")
    assert (
        node.GetTransformNodeID() == volume.GetTransformNodeID()
        and samples.dice(labels_in(node, volume)["bright"], mask) > 0.9
    )
    driver.until(lambda: driver.panel.measure.measurer.frames)
    assert driver.panel.measure.measurer.frames[0][0].size == pytest.approx(
        labels_in(node, volume)["bright"].sum() * 8e-3 * 1.2**3
    )


def test_under_a_grid_transform_the_model_sees_the_world_and_volumes_are_true(driver, ball):
    volume, mask = ball
    centre = volumes.own_grid(volume).to_world(np.argwhere(mask).mean(0))
    volume.SetAndObserveTransformNodeID(
        grid_transform(lambda points: (points - centre) * [0.3, 0, 0] + [40, 0, 0]).GetID()
    )
    (found,) = segments.read_all(driver.segment(volume, "bright")).values()
    points = found.grid.to_world(np.argwhere(found.mask))
    assert points.mean(0) == pytest.approx(centre + np.array([40, 0, 0]), abs=0.5) and points[:, 0].std() / points[
        :, 1
    ].std() == pytest.approx(1.3, abs=0.08)
    driver.until(lambda: driver.panel.measure.measurer.frames)
    assert driver.panel.measure.measurer.frames[0][0].size == pytest.approx(mask.sum() * 8e-3 * 1.3, rel=0.2)


def test_a_sequence_scrubbed_during_the_run_gets_a_result_per_frame(driver):
    on = samples.grid((20, 30, 30), (2, 2, 2))
    frames = [samples.ball_scan(on, radius) for radius in (8, 10, 12)]
    browser, proxy = add_sequence([image for image, _ in frames])
    driver.choose(driver.panel.segment.model, "bright")
    driver.pick("Input0", proxy)
    driver.click(driver.panel.segment.start, wait=False)
    browser.SetSelectedItemNumber(2)
    driver.settle()
    for number in (2, 0, 1):
        browser.SetSelectedItemNumber(number)
        assert (labels_in(driver.bench.output, proxy)["bright"] == frames[number][1]).all()
    node = driver.bench.output
    assert driver.segment(proxy, "bright") is node and len(sequences.frames_of(node).nodes) == 3
    driver.open(driver.panel.correct)
    driver.editor.host_paint(stroke := np.indices(on.shape)[0] == 0)
    browser.SetSelectedItemNumber(0)
    driver.editor.undo()
    assert (labels_in(node, proxy)["bright"] == frames[0][1]).all()
    assert driver.segment(proxy, "bright") is not node
    browser.SetSelectedItemNumber(1)
    assert (labels_in(node, proxy)["bright"] == frames[1][1] | stroke).all()


def test_a_model_with_two_channels_has_a_picker_for_each(driver, ball, home):
    volume, mask = ball
    samples.threshold_model(home / "models" / "two", channels=("T1", "T2"))
    driver.bench.reload_models()
    first = volumes.add_volume(samples.lumpy(volumes.own_grid(volume).reordered((1, 2, 0))), "first")
    assert driver.segment(first, "two") is None and driver.message == "Choose a volume for T2."
    driver.pick("Input1", volume)
    (found,) = segments.read_all(driver.segment(first, "two")).values()
    assert (mask_on(found, volumes.own_grid(volume)) == mask).all()


def test_a_head_that_cannot_be_placed_is_offered_an_roi_and_a_ct_an_override(driver, data):

    head, status = driver.load(samples.head_file()), driver.panel.segment.status
    slicer.util.arrayFromVolume(head)[85:] = 0
    assert driver.segment(head, "hippocampus-mri") is None and "could not place" in driver.message
    driver.click(status.remedy)
    roi = driver.bench.choices.node_in("Roi")
    assert roi.GetSize() == driver.bench.model.card.expects.roi_mm
    roi.SetCenter(26, -23, -11)
    assert 3000 < sum(mask.sum() for mask in labels_in(driver.segment(head, "hippocampus-mri"), head).values()) < 5500
    right = driver.bench.output
    roi.SetCenter(-26, -23, -11)
    assert driver.segment(head, "hippocampus-mri") is not right and "is kept" in driver.message
    slicer.mrmlScene.RemoveNode(roi)
    driver.segment(driver.load(data / "formats/CTChest4.nrrd"), "heart-mri")
    assert "it is a CT" in driver.message and status.remedy.text == "Segment anyway"
    driver.click(status.remedy)
    assert "right ventricle" in [label.name for label in segments.labels_of(driver.bench.output).values()]


def test_the_self_test_really_segments_and_leaves_the_scene_as_it_was(driver, ball):
    import MSUMLPSegment

    driver.settle()
    MSUMLPSegment.MSUMLPSegmentTest().runTest()
    driver.settle()
    assert driver.bench.volume is ball[0] and not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_a_reload_mid_run_gives_a_panel_that_works(driver, ball):
    driver.choose(driver.panel.segment.model, "bright")
    driver.settle()
    driver.click(driver.panel.segment.start, wait=False)
    driver.close()
    reloaded = Driver()
    assert (labels_in(reloaded.segment(ball[0], "bright"), ball[0])["bright"] == ball[1]).all()
    reloaded.close()
