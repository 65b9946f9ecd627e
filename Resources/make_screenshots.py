"""Draws the manual's screenshots on the test host: make_screenshots.py DATA"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import PIL.Image

sys.path.insert(0, str(Path(__file__).parents[1] / "Testing"))
from host.driver import Driver, slicer
from host.scenes import add_sequence
from host.screenshot import SliceView, panel_picture, screenshot
from msumlp.imaging.preview import draw_slice, fullest_slice, side_by_side
from msumlp.imaging.read import read_scan
from msumlp.inference.segmenter import open_segmenter
from MSUMLPSegmentLib.scene import segments

OUT = Path(__file__).with_name("Screenshots")


def centre_of(node: object, name: str) -> np.ndarray:
    segment = next(segment for segment in segments.read_all(node).values() if segment.label.name == name)
    return segment.grid.to_world(np.median(np.argwhere(segment.mask), axis=0).round())


def main(data: Path) -> None:
    driver, view, patient = Driver(), SliceView(), data / "acdc/val/patient090"
    panel = driver.panel
    driver.until(lambda: driver.bench.devices)
    node = driver.segment(driver.load(patient / "patient090_frame04.nii.gz"), "heart-mri")
    driver.until(lambda: panel.measure.table.rowCount)
    screenshot(driver, view, OUT / "heart.png", 190, centre_of(node, "left ventricle"))

    driver.open(panel.correct).doubt.overlay_box.checked = True
    driver.settle()
    driver.click(panel.correct.doubt.next)
    driver.click(panel.correct.include)
    screenshot(driver, view, OUT / "correct.png", 130)

    panel.correct.box.collapsed = True
    slicer.mrmlScene.RemoveNode(node)
    node = driver.segment(add_sequence(read_scan(patient / "patient090_4d.nii.gz").frames)[1], "heart-mri")
    driver.until(lambda: panel.measure.cycle)
    screenshot(driver, view, OUT / "cine.png", 170, centre_of(node, "left ventricle"))

    panel.segment.box.collapsed = panel.measure.box.collapsed = True
    driver.open(panel.dataset).picker.currentPath = os.path.relpath(data / "hippocampus/val")
    driver.click(panel.dataset.check)
    driver.open(panel.train).minutes.value = 1
    driver.click(panel.train.start)
    driver.until(lambda: panel.train.curve and panel.train.status.bar.value > 600)
    PIL.Image.fromarray(panel_picture(driver)).save(OUT / "train.png", optimize=True)
    driver.close()

    views = []
    for model, path, axis in (
        ("heart-mri", "acdc/val/patient090/patient090_frame04.nii.gz", 0),
        ("breast-ultrasound", "busi/val/benign (104).png", 0),
        ("hippocampus-mri", "hippocampus/val/imagesTr/hippocampus_039.nii.gz", 2),
    ):
        image = read_scan(data / path).frames[0]
        labels = open_segmenter(model).segment(image).label_map
        views.append(draw_slice(image, labels, axis, fullest_slice(labels.array, axis)))
    side_by_side(views).save(OUT / "models.png", optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["MSUMLP_HOME"] = home
        (link := Path(home, "data")).symlink_to(Path(sys.argv[1]).resolve())
        OUT = OUT.resolve()
        os.chdir(home)  # so that no path of this computer is pictured
        main(Path(link.name))
