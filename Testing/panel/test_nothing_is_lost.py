"""Several scans, frames and sittings: a user's work stays whole, and with the scan that it belongs to."""

import csv

import numpy as np
import vtk

import samples
from host.driver import labels_in, slicer
from host.scenes import add_sequence, linear_transform
from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image
from msumlp.imaging.masks import read_segments
from msumlp.imaging.read import read_scan
from MSUMLPSegmentLib.scene import results, volumes

ON = samples.grid((20, 30, 34), (2, 2, 2), (10, 20, 30))
FIRST_SLICE = np.indices(ON.shape)[0] == 0


def cine():
    return add_sequence([samples.ball_scan(ON, radius, samples.middle(ON))[0] for radius in (12, 10, 8)])


def voxels(node, volume):
    return {name: int(mask.sum()) for name, mask in labels_in(node, volume).items()}


def load_another(driver, tmp_path):
    """As Slicer's readers do, which also make it the active volume."""
    volume = driver.load(samples.save(tmp_path / "other.nrrd", samples.ball_scan(ON, 6)[0].array, ON))
    slicer.app.applicationLogic().GetSelectionNode().SetActiveVolumeID(volume.GetID())
    driver.settle()
    return volume


def add_case(driver, folder):
    section = driver.open(driver.panel.dataset)
    section.picker.currentPath = str(folder)
    driver.click(section.add)
    return {
        path.stem: read_segments(folder / f"labels/{path.stem}.seg.nrrd", read_scan(path).grid, [])[0].mask.sum()
        for path in (folder / "images").iterdir()
    }


def test_the_input_follows_a_loaded_scan_and_each_scan_keeps_its_own_result(driver, ball, tmp_path):
    first = driver.segment(ball[0], "bright")
    other = load_another(driver, tmp_path)
    assert driver.bench.volume is other and driver.bench.output is None
    driver.click(driver.panel.segment.start)
    second = driver.bench.output
    assert second.GetDisplayVisibility() and not first.GetDisplayVisibility()
    driver.pick("Input0", ball[0])
    driver.settle()
    assert driver.bench.output is first and first.GetDisplayVisibility() and not second.GetDisplayVisibility()
    slicer.mrmlScene.RemoveNode(second)
    slicer.mrmlScene.RemoveNode(ball[0])
    driver.settle()
    assert driver.bench.volume is other and driver.bench.output is None


def test_a_case_is_known_by_its_voxels_wherever_a_transform_has_moved_them(driver, ball, tmp_path):
    (volume, mask), transform = ball, linear_transform()
    volume.SetAndObserveTransformNodeID(transform.GetID())
    node = driver.segment(volume, "bright")
    assert add_case(driver, tmp_path / "set") == {"scan": mask.sum()}
    transform.SetMatrixTransformToParent(vtk.vtkMatrix4x4())
    volume.SetName("renamed")
    assert add_case(driver, tmp_path / "set") == {"scan": mask.sum()}
    node.GetSegmentation().RemoveAllSegments()
    (other := load_another(driver, tmp_path)).SetName("scan")
    driver.pick("Output", node)
    found = voxels(driver.segment(other, "bright"), other)["bright"]
    assert add_case(driver, tmp_path / "set") == {"scan": mask.sum(), "scan-2": found}


def test_frames_share_names_and_surfaces_and_keep_their_own_edits(driver, tmp_path):
    browser, volume = cine()
    node = driver.segment(volume, "bright")
    driver.open(driver.panel.correct)
    driver.editor.host_paint(FIRST_SLICE)
    node.GetSegmentation().GetNthSegment(0).SetName("ball")
    driver.click(driver.panel.segment.show_3d)
    painted = voxels(node, volume)
    browser.SetSelectedItemNumber(1)
    assert list(voxels(node, volume)) == ["ball"] and node.GetSegmentation().ContainsRepresentation("Closed surface")
    add_case(driver, tmp_path / "set")
    node.GetSegmentation().RemoveAllSegments()
    driver.click(driver.panel.correct.include)
    assert voxels(node, volume) == {"ball": 0}
    browser.SetSelectedItemNumber(0)
    assert voxels(node, volume) == painted
    for frame in (0, 2, 0):
        browser.SetSelectedItemNumber(frame)
        cases = add_case(driver, tmp_path / "set")
    assert len(cases) == 3


def test_a_typed_pixel_size_holds_for_every_frame(driver):
    pictures = [Image(np.full((1, 1, 40, 40), n, np.uint8), Grid.of_picture((1, 40, 40))) for n in range(2)]
    browser, volume = add_sequence(pictures)
    driver.click(driver.open(driver.panel.correct).include)
    driver.until(lambda: driver.panel.measure.pixel_row.visible)
    driver.panel.measure.pixel_size.value = 0.1
    for frame in (1, 0):
        browser.SetSelectedItemNumber(frame)
        assert volumes.pixel_mm(volume) == 0.1


def test_hand_edits_and_only_those_stay_pinned_when_a_transform_is_hardened(driver, ball):
    node, transform = driver.segment(ball[0], "bright"), linear_transform()
    driver.open(driver.panel.correct)
    driver.editor.host_paint(FIRST_SLICE)
    for each in (ball[0], node):
        each.SetAndObserveTransformNodeID(transform.GetID())
        each.HardenTransform()
    assert results.Snapshot.of(node, ball[0]).pinned[0].mask.sum() == FIRST_SLICE.sum()


def test_surfaces_are_converted_before_a_click_and_only_when_asked(driver, ball, tmp_path):
    node, section = driver.segment(ball[0], "bright"), driver.panel.correct
    node.CreateClosedSurfaceRepresentation()
    node.SetSourceRepresentationToClosedSurface()
    driver.click(driver.open(section).exclude)
    assert "stored as surfaces" in section.status.message.text and not section.exclude.checked
    driver.click(section.status.remedy)
    driver.click(section.exclude)
    driver.click_in_view(ON.to_world(np.argwhere(ball[1]).mean(0)))
    corrected = voxels(node, ball[0])
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    assert voxels(driver.bench.output, driver.bench.volume) == corrected and corrected["bright"] < 0.9 * ball[1].sum()


def test_a_review_stores_corrections_and_goes_on_where_it_ended(driver, tmp_path):
    for seed in range(2):
        samples.save(tmp_path / "in" / f"{seed}.nrrd", samples.ball_scan(ON, 8 + seed, seed=seed)[0].array, ON)
    driver.choose(driver.panel.segment.model, "bright")
    section = driver.open(driver.panel.folder)
    section.source.currentPath, section.target.currentPath = str(tmp_path / "in"), str(tmp_path / "out")
    driver.click(section.start)
    driver.click(section.next)
    driver.open(driver.panel.correct)
    driver.editor.host_paint(FIRST_SLICE)
    name, node = f"{driver.bench.volume.GetName()}.nrrd", driver.bench.output
    corrected = voxels(node, driver.bench.volume)["bright"]
    driver.click(section.next)
    assert read_scan(tmp_path / "out" / name).frames[0].array.sum() == corrected and not node.GetDisplayVisibility()
    second = driver.bench.volume.GetName()
    driver.panel.cases.forget()  # as after a restart
    driver.click(section.start)
    with (tmp_path / "out/volumes.csv").open(encoding="utf-8-sig") as table:
        row = next(row for row in csv.DictReader(table) if row["case"] == name)
    assert abs(float(row["size"]) - corrected * 0.008) < 1e-3 and row["note"] == "Corrected."
    driver.click(section.next)
    assert driver.bench.volume.GetName() == second
    driver.click(section.next)
    assert "last scan" in section.status.message.text


def test_surfaces_are_never_written_over_earlier_ones(driver, ball, tmp_path):
    driver.segment(ball[0], "bright")
    section = driver.panel.measure
    driver.choose(section.export.kind, ".stl")
    for expected in ("Wrote", "exists already"):
        driver.answer_dialog(tmp_path / "ball.stl")
        driver.click(section.export.save)
        assert expected in section.status.message.text
