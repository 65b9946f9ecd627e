import numpy as np
import pytest

import samples
from host import pythonqt
from host.driver import labels_in, slicer
from host.scenes import linear_transform
from host.screenshot import SliceView
from MSUMLPSegmentLib.scene import views, volumes


@pytest.fixture
def flawed(driver, ball):
    """A segmentation from elsewhere that lacks half of the ball, under a transform. Gives the world's grid too."""
    volume, mask = ball
    volume.SetAndObserveTransformNodeID(linear_transform().GetID())
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    missing = mask & (np.indices(mask.shape)[2] > np.argwhere(mask)[:, 2].mean())
    id = node.GetSegmentation().AddEmptySegment("", "bright")
    slicer.util.updateSegmentBinaryLabelmapFromArray((mask & ~missing).astype(np.uint8), node, id, volume)
    driver.choose(driver.panel.segment.model, "bright")
    driver.pick("Input0", volume)
    driver.pick("Output", node)
    driver.open(driver.panel.correct)
    return lambda: labels_in(node, volume)["bright"], mask, missing, volumes.image_of(volume).grid


def test_paint_click_undo_undo_under_a_transform(driver, flawed):
    now, mask, missing, world = flawed
    start, erased = now(), missing & False
    erased[tuple(np.argwhere(mask & ~missing)[:30].T)] = True
    driver.editor.host_paint(erased, erase=True)
    painted = now()
    driver.click(driver.panel.correct.include)
    driver.click_in_view(world.to_world(np.argwhere(missing).mean(0)))
    fixed = now()
    assert fixed[missing].mean() > 0.5 and (fixed & ~mask).sum() < 0.15 * mask.sum()
    assert not fixed[erased].any()
    for expected in (painted, start):
        driver.editor.undo()
        assert (now() == expected).all()
    driver.editor.redo()
    driver.click_in_view(
        world.to_world(np.argwhere(missing).mean(0))
    )  # the undone click must not count as erased by hand
    assert (now() == fixed).all()


def test_hand_edits_survive_clicks_also_after_the_scene_is_reopened(driver, flawed, tmp_path):
    _, mask, missing, world = flawed
    k, j, i = np.argwhere(missing).mean(0).round().astype(int)
    hole = np.zeros_like(mask)
    hole[k, j - 1 : j + 2, i - 5 : i - 3] = True
    driver.editor.host_paint(hole, erase=True)
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    driver.settle()
    driver.click(driver.panel.correct.include)
    driver.click_in_view(world.to_world([k, j, i]))
    found = labels_in(driver.bench.output, driver.bench.volume)["bright"]
    assert found[missing].mean() > 0.4 and not found[hole & ~missing].any()


def test_quick_clicks_and_a_scribble_are_all_obeyed(driver, flawed):
    now, mask, missing, world = flawed
    section, voxels = driver.panel.correct, np.argwhere(mask & ~missing)[[40, 150, 260]]
    pythonqt.unwrap(section.shortcuts[1]).activated.emit()  # the X key
    driver.click_in_view(*world.to_world(voxels))
    assert not now()[tuple(voxels.T)].any()
    driver.click(section.include)
    section.scribble.checked = True
    driver.click_in_view(*world.to_world([[2, 3, 3], [2, 3, 20]]))
    driver.right_click_in_view()
    assert now()[2, 3, 3:21].all() and section.include.checked
    driver.right_click_in_view()
    assert not section.include.checked and not slicer.util.getNodesByClass("vtkMRMLMarkupsNode")


def test_a_painted_slice_is_carried_to_its_neighbours(driver, flawed):
    now, mask, missing, _ = flawed
    driver.click(driver.panel.correct.carry)
    assert "no fix to carry" in driver.panel.correct.status.message.text
    k = int(np.argwhere(mask)[:, 0].mean())
    driver.editor.host_paint(missing & (np.indices(mask.shape)[0] == k))
    driver.click(driver.panel.correct.carry)
    assert now()[[k - 1, k + 1]][missing[[k - 1, k + 1]]].mean() > 0.7


def test_with_no_fitting_model_clicks_start_a_segmentation(driver, ball):
    volume, mask = ball
    driver.open(driver.panel.correct)
    driver.click(driver.panel.correct.include)
    driver.click_in_view(volumes.own_grid(volume).to_world(np.argwhere(mask).mean(0)))
    assert samples.dice(labels_in(driver.bench.output, volume)["Segment_1"], mask) > 0.7


def test_doubt_is_shown_visited_and_taken_away(driver, data):
    view, volume = SliceView(), driver.load(data / "acdc/val/patient090/patient090_frame11.nii.gz")
    driver.segment(volume, "heart-mri")
    doubt = driver.open(driver.panel.correct).doubt
    doubt.overlay_box.checked = True
    driver.settle()
    overlay = slicer.mrmlScene.GetNodeByID(views.composites()[0].GetForegroundVolumeID())
    assert 40 <= slicer.util.arrayFromVolume(overlay).max() <= 50 and driver.bench.volume is volume
    for number in range(2):
        driver.click(doubt.next)
        assert slicer.util.arrayFromVTKMatrix(view.node.GetSliceToRAS())[:3, 3] == pytest.approx(doubt.spots[number])
    driver.module.exit()
    assert views.composites()[0].GetForegroundVolumeID() is None and not driver.editor.host_shortcuts
    view.close()
