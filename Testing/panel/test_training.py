import json

import numpy as np
import pytest

import msumlp
import samples
from host.driver import labels_in, slicer
from msumlp.datasets.survey import survey
from msumlp.imaging.read import read_scan
from MSUMLPSegmentLib.scene import volumes

ON = samples.two_balls(0)[0].grid


def train(driver, until_step, resume=False):
    """Trains until it has taken enough steps, then clicks Stop."""
    section = driver.open(driver.panel.train)
    driver.click(section.resume if resume else section.start)
    driver.until(lambda: not driver.bench.training.busy or (section.curve and section.curve[-1].step >= until_step))
    assert section.plot.visible and "left" in section.status.message.text
    driver.click(section.status.cancel)
    driver.until(lambda: not driver.bench.training.busy)
    return driver.bench.model


def test_label_three_train_correct_the_rest_and_train_again(driver, tmp_path):
    dataset, section = driver.open(driver.panel.dataset), driver.panel.train
    dataset.picker.currentPath = str(tmp_path / "my cases")
    for seed in range(3):
        image, labels = samples.two_balls(seed)
        volume = volumes.add_volume(image, "scan")
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
        slicer.util.updateSegmentBinaryLabelmapFromArray(
            (labels == 1).view(np.uint8), node, node.GetSegmentation().AddEmptySegment("", "ball"), volume
        )
        driver.pick("Input0", volume)
        driver.pick("Output", node)
        driver.click(dataset.add)
    assert sorted(dataset.names) == ["scan", "scan-2", "scan-3"] and "Ready for training" in dataset.status.message.text
    section.minutes.value = 1
    first = train(driver, 5)
    assert (
        driver.bench.model_name == "my-model-1"
        and section.preview.visible
        and "Patch:" in section.log.plainText
        and section.resume.enabled
    )

    folder = driver.open(driver.panel.folder)
    for seed in range(3, 6):
        samples.save(tmp_path / "rest" / f"{seed}.nii.gz", samples.two_balls(seed)[0].array, ON)
    folder.source.currentPath, folder.target.currentPath = str(tmp_path / "rest"), str(tmp_path / "results")
    driver.click(folder.start)
    driver.open(driver.panel.correct)
    driver.click(folder.next)
    for _ in range(3):
        truth = samples.two_balls(int(driver.bench.volume.GetName()))[1] == 1
        driver.editor.host_paint(~truth, erase=True)
        driver.editor.host_paint(truth)
        driver.click(folder.save)
    assert (
        len(survey(tmp_path / "my cases").cases) == 6
        and len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")) == 4
    )

    section.name.text = "second"
    driver.choose(section.origin, "my-model-1")
    second, unseen = train(driver, 70), samples.ball_dataset(tmp_path / "unseen", 3, (1, 0), first_seed=50)
    assert "starting model" in section.status.message.text
    assert msumlp.evaluate(unseen, second).dice > max(msumlp.evaluate(unseen, first).dice, 0.8)
    image, labels = samples.two_balls(60)
    volume = volumes.add_volume(image, "new")
    assert samples.dice(labels_in(driver.segment(volume, "second"), volume)["ball"], labels == 1) > 0.75
    assert train(driver, second.card.training.steps + 5, resume=True).card.training.steps > second.card.training.steps


def test_a_case_is_named_reopened_fixed_and_removed_and_nothing_is_lost(driver, tmp_path):
    folder, section = samples.ball_dataset(tmp_path / "set", 3, (7, 850)), driver.open(driver.panel.dataset)
    section.picker.currentPath = str(folder)
    driver.click(section.check)
    section.label_names.text = "bright, Läsion"
    driver.click(section.name)
    assert (
        section.table.item(0, 1).text() == "bright, Läsion"
        and json.loads((folder / "dataset.json").read_bytes())["labels"]["850"] == "Läsion"
    )
    section.table.selectRow(1)
    driver.click(section.open)
    driver.open(driver.panel.correct)
    driver.editor.host_paint(stroke := np.indices(ON.shape)[0] == 0)
    driver.click(section.add)
    assert (
        read_scan(folder / "labels/case1.nii.gz").frames[0].array[0]
        == np.where(stroke, 7, samples.two_balls(1, (7, 850))[1])
    ).all()
    section.table.selectRow(2)
    driver.click(section.remove)
    assert section.names == ["case0", "case1"] and len(list(folder.glob(".removed/*/*/*.nii.gz"))) == 3
    driver.choose(driver.panel.segment.model, "bright")
    driver.click(driver.open(driver.panel.train).evaluate)
    driver.until(lambda: not driver.bench.training.busy)
    assert (
        "Mean Dice" in driver.panel.train.status.message.text
        and driver.panel.train.status.remedy.text == "Open the report"
    )


def test_a_model_is_exported_removed_and_added(driver, tmp_path):
    section = driver.open(driver.panel.settings)
    assert not section.remove.enabled
    driver.choose(driver.panel.segment.model, "bright")
    driver.answer_dialog(tmp_path / "m.zip")
    driver.click(section.export)
    section.checksum.text = section.status.message.text.split()[-1]
    driver.click(section.remove)
    assert "bright" in driver.bench.models
    driver.click(section.status.remedy)
    assert "bright" not in driver.bench.models
    section.source.text = str(tmp_path / "m.zip")
    driver.click(section.add)
    assert driver.panel.segment.model.currentData == "bright"


@pytest.mark.slow
def test_a_compact_acc_unet_trained_on_glas_segments_an_rgb_volume(driver, data, home):
    model = msumlp.train(data / "glas/train", home / "models/glas", minutes=3)
    driver.bench.reload_models()
    scores = []
    for path in sorted((data / "glas/val/images").iterdir()):
        volume = volumes.add_volume(read_scan(path).frames[0], path.stem)
        (found,) = labels_in(driver.segment(volume, "glas"), volume).values()
        scores.append(
            samples.dice(found, read_scan(next((data / "glas/val/masks").glob(f"{path.stem}.*"))).frames[0].array[0])
        )
    print(f"GlaS through the panel: Dice {np.mean(scores):.3f}; {model.card.network}")
    assert volume.IsA("vtkMRMLVectorVolumeNode") and model.card.network.name == "acc-unet" and np.mean(scores) > 0.75
