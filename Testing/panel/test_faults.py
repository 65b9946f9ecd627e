import os
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import samples
from host.driver import Driver, labels_in, slicer
from MSUMLPSegmentLib.interpreter import interpreter
from MSUMLPSegmentLib.scene import volumes


def works(driver, ball):
    return (labels_in(driver.segment(ball[0], "bright"), ball[0])["bright"] == ball[1]).all()


def worker(driver):
    return psutil.Process(driver.bench.jobs.client.process.processId())


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def start_long_run(driver):
    volume = volumes.add_volume(samples.lumpy(samples.grid((60, 60, 60), (8, 8, 8))), "Müller, Hans")
    driver.choose(driver.panel.segment.model, "bright")
    driver.pick("Input0", volume)
    driver.click(driver.panel.segment.start, wait=False)
    driver.until(lambda: driver.panel.segment.status.bar.value > 0)
    return volume


def with_startup_code(driver, folder, code):
    """Runs `code` in each worker before it starts."""
    (folder / "sitecustomize.py").write_text(code)
    usual = interpreter()
    driver.bench.jobs.client.choose_interpreter = lambda: replace(
        usual, environment=usual.environment | {"PYTHONPATH": str(folder)}
    )
    driver.bench.jobs.restart()


def test_a_killed_worker_is_noticed_and_the_next_click_works(driver, ball):
    start_long_run(driver)
    folder = driver.bench.jobs.client.exchange.folder
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    worker(driver).kill()
    driver.settle()
    assert "lack of memory" in driver.message and not folder.exists() and works(driver, ball)


def test_cancel_a_closed_scene_and_a_deleted_input_leave_nothing(driver):
    start_long_run(driver)
    driver.until(lambda: "left" in driver.message)
    driver.click(driver.panel.segment.status.cancel)
    assert driver.message == "Cancelled."
    start_long_run(driver)
    slicer.mrmlScene.Clear(0)
    driver.settle()
    volume = volumes.add_volume(samples.ball_scan(samples.grid((20, 20, 20), (2, 2, 2)))[0], "scan")
    driver.choose(driver.panel.segment.model, "bright")
    driver.pick("Input0", volume)
    driver.click(driver.panel.segment.start, wait=False)
    slicer.mrmlScene.RemoveNode(volume)
    driver.settle()
    assert "removed meanwhile" in driver.message
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode") and not os.listdir(
        driver.bench.jobs.client.exchange.folder
    )


def test_a_double_click_runs_once_and_two_slicers_run_side_by_side(driver, ball):
    other = Driver()
    driver.choose(driver.panel.segment.model, "bright")
    driver.settle()
    for each in (driver, driver, other):
        each.panel.segment.start.click()
    driver.settle()
    other.settle()
    assert worker(other).pid != worker(driver).pid and len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")) == 2
    other.close()


def test_a_wrong_model_an_unusable_device_and_a_missing_python_each_say_so(driver, ball, tmp_path):
    section = driver.panel.segment
    driver.bench.choices.set_text("Model", "from-another-computer")
    driver.settle()
    driver.click(section.start)
    assert "no model called 'from-another-computer'" in driver.message
    driver.bench.choices.set_text("Device", "cuda:7")
    assert driver.segment(ball[0], "bright") is None and "cuda:7 is not available" in driver.message
    driver.click(section.status.remedy)
    assert driver.bench.output and section.device.currentData == "cpu"
    for path in (tmp_path / "no-python", sys.executable):
        driver.panel.settings.python.currentPath = str(path)
        driver.bench.jobs.restart()
        driver.click(section.start)
        assert ("could not be started" in driver.message) == (path != sys.executable)


def test_noise_on_the_pipes_harms_neither_the_protocol_nor_the_real_error(driver, ball, tmp_path):
    with_startup_code(
        driver,
        tmp_path,
        """
import os, threading, time
def shout():
    while True:
        os.write(1, b"M\\xfcller \\xe8\\x82")
        os.write(2, b"M\\xfcller \\xe8\\x82\\n")
        time.sleep(0.01)
threading.Thread(target=shout, daemon=True).start()
""",
    )
    assert works(driver, ball)
    driver.segment(volumes.add_volume(replace(volumes.image_of(ball[0]), array=ball[1][None] * 0), "blank"), "bright")
    assert "The scan is blank" in driver.message
    driver.click(driver.open(driver.panel.settings).diagnostics)
    copied = sys.modules["qt"].QApplication.clipboard().text()
    assert "torch 2." in copied and "Slicer 5.12" in copied and "ller" not in copied


@pytest.mark.parametrize(
    ("code", "button"),
    [
        ("import sys; sys.modules['torch'] = None", "Download about"),
        ("import sys; sys.modules['torch._C'] = None", "Repair"),
    ],
    ids=["absent", "broken"],
)
def test_without_a_working_torch_the_panel_offers_an_install_and_does_nothing_unasked(
    driver, ball, home, tmp_path, code, button
):
    samples.threshold_model(home / "models" / "unconverted", patch=(16, 16, 16))
    driver.bench.reload_models()
    with_startup_code(driver, tmp_path, code)
    assert driver.segment(ball[0], "unconverted") is None
    assert driver.panel.segment.status.remedy.text.startswith(button) and not (home / "packages").exists()


def test_when_slicer_crashes_the_worker_and_its_scans_go_too(tmp_path):
    code = """
from host.driver import Driver
driver = Driver()
driver.until(lambda: driver.bench.jobs.environment)
client = driver.bench.jobs.client
(client.exchange.folder / "scan.npy").touch()
print(client.process.processId(), client.exchange.folder, flush=True)
input()
"""
    with subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parents[1],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as host:
        pid, folder = host.stdout.readline().split()
        process = psutil.Process(int(pid))
        host.kill()
    for _ in range(200):
        if not is_gone(process):
            psutil.wait_procs([process], 0.1)
    assert is_gone(process) and not Path(folder).exists()


def test_memory_is_flat_over_200_runs(driver, ball):
    sizes = []
    for run in range(200):
        slicer.util.arrayFromVolumeModified(ball[0])  # so that the voxels travel each time
        driver.segment(ball[0], "bright")
        if run == 0:
            driver.until(lambda: driver.bench.devices)
        if run in (20, 199):
            sizes.append(
                (
                    psutil.Process().memory_info().rss,
                    worker(driver).memory_info().rss,
                    slicer.mrmlScene.GetNumberOfNodes(),
                )
            )
    assert all(after - before < 8e6 for before, after in zip(*sizes, strict=True)) and sizes[0][2] == sizes[1][2]
