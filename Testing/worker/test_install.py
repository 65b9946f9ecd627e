import os
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import samples
from host.driver import Driver, labels_in, slicer
from msumlp.worker.requirements import PACKAGES, choose_build
from MSUMLPSegmentLib.interpreter import interpreter
from MSUMLPSegmentLib.scene import volumes

ROOT = Path(__file__).parents[2]
BUNDLED = [
    "numpy==2.4.6",
    "scipy==1.17.1",
    "SimpleITK==2.5.5",
    "pydicom==3.0.2",
    "highdicom==0.27.0",
    "pillow",
    "requests",
    "packaging",
]


@pytest.mark.parametrize(
    ("machine", "build"),
    [
        (("linux", "x86_64", 0, 0), "CPU"),
        (("win32", "AMD64", 13.1, 12.0), "CUDA 13.0"),
        (("win32", "AMD64", 13.0, 6.1), "CUDA 12.6"),
        (("linux", "x86_64", 12.2, 8.6), "CUDA 12.6"),
        (("linux", "x86_64", 11.4, 3.5), "CPU"),
        (("darwin", "x86_64", 0, 0), "Intel Macs"),
        (("darwin", "arm64", 0, 0), "Apple silicon"),
    ],
)
def test_the_build_of_torch_fits_the_machine(machine, build):
    assert choose_build(*machine).name.endswith(build)


def call(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.fixture
def bare(tmp_path):
    """A panel whose worker runs in a new, empty environment, and installs from a folder of wheels."""
    call(sys.executable, "-m", "venv", tmp_path / "python")
    (tmp_path / "wheels").mkdir()
    slicer.mrmlScene.Clear(0)
    driver, python = Driver(), tmp_path / "python/bin/python"
    driver.panel.settings.python.currentPath, driver.panel.settings.wheels.currentPath = (
        str(python),
        str(tmp_path / "wheels"),
    )
    driver.bench.jobs.restart()
    yield driver, python
    driver.panel.settings.python.currentPath = driver.panel.settings.wheels.currentPath = ""
    driver.close()


def toy_wheel(folder, name, version, files, needs=()):
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n" + "".join(
            f"Requires-Dist: {n}\n" for n in needs
        )
        records = {
            "METADATA": about,
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        for path, text in (
            files | {f"{name}-{version}.dist-info/{key}": text for key, text in records.items()}
        ).items():
            wheel.writestr(path, text)


def test_an_install_cannot_touch_what_is_bundled_and_an_interrupted_one_is_repaired(bare, tmp_path):
    (driver, python), wheels = bare, tmp_path / "wheels"
    toy_wheel(wheels, "numpy", "1.0", {"numpy_toy.py": ""})
    call(python, "-m", "pip", "install", "-q", "--no-index", next(wheels.iterdir()))
    toy_wheel(wheels, "numpy", "9.0", {"numpy_toy.py": "newer = True"})
    for module, requirement in PACKAGES.items():
        toy_wheel(wheels, requirement.split(">")[0], "9999", {f"{module}_toy.py": ""}, ["numpy>=9"])
    # The worker itself needs a real numpy, scipy and so on; pip does not see these.
    (real := tmp_path / "real").mkdir()
    for name in ("numpy", "numpy.libs"):
        (real / name).symlink_to(Path(samples.np.__file__).parents[1] / name)
    usual = interpreter(str(python))
    driver.bench.jobs.client.choose_interpreter = lambda: replace(
        usual, environment={"PYTHONPATH": str(real), "PIP_CONFIG_FILE": os.devnull}
    )
    before, section = snapshot(tmp_path / "python"), driver.open(driver.panel.settings)
    driver.click(section.install)
    assert "Choosing packages failed" in section.status.message.text and "torch" in section.status.message.text
    torch = "from unittest.mock import Mock\n__version__, ones = '2.9', Mock()"
    toy_wheel(wheels, "torch", "2.13.0", {"torch.py": torch, "safetensors/torch.py": "", "nibabel.py": ""})
    driver.click(section.install, wait=False)
    driver.until(lambda: "Choosing" in section.status.message.text)
    children = psutil.Process(driver.bench.jobs.client.process.processId()).children(recursive=True)
    driver.click(section.status.cancel)
    assert not usual.packages.exists() and not psutil.wait_procs(children, 5)[1]
    (leftover := usual.packages.with_name(f"partial-{usual.packages.name}-power-cut")).mkdir()
    driver.click(section.install)
    assert "ready" in section.status.message.text and "newer" in (usual.packages / "numpy_toy.py").read_text()
    assert snapshot(tmp_path / "python") == before and not leftover.exists()


@pytest.mark.slow
def test_the_first_click_in_a_bare_slicer_installs_and_segments(bare, tmp_path):
    driver, python = bare
    call(python, "-m", "pip", "install", "-q", *BUNDLED)
    call(python, "-m", "pip", "download", "-q", "--dest", tmp_path / "wheels", "torch==2.13.0", *PACKAGES.values())
    before, status = snapshot(tmp_path / "python"), driver.panel.segment.status
    from msumlp.imaging.phantom import heart_phantom

    volume = volumes.add_volume(heart_phantom()[0], "heart")
    assert driver.segment(volume, "heart-mri") is None and "MB" in status.remedy.text
    driver.click(status.remedy, wait=False)
    driver.until(lambda: not driver.bench.jobs.busy, 900)
    assert all(mask.any() for mask in labels_in(driver.bench.output, volume).values()), driver.message
    packages = interpreter(str(python)).packages
    assert (
        snapshot(tmp_path / "python") == before and (packages / "torch").is_dir() and not (packages / "numpy").exists()
    )


@pytest.mark.slow
def test_the_engine_passes_on_torch_2_2_with_a_private_numpy_1_26(tmp_path):
    """As on an Intel Mac, where OpenVINO also stops at 2025.4."""
    old = ["torch==2.2.2", "numpy==1.26.4", "openvino==2025.4.1"]
    call(sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path, *old)
    cuda = [
        n
        for n in (tmp_path / "torch-2.2.2.dist-info/METADATA").read_text().splitlines()
        if n.startswith("Requires-Dist: nvidia")
    ]
    needed = [line.split(":", 1)[1].split(";")[0].replace("(", "").replace(")", "").replace(" ", "") for line in cuda]
    call(
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--target",
        tmp_path,
        "--upgrade",
        *needed,
        "nvidia-nvjitlink-cu12",
    )
    folders = ["networks", "imaging", "inference", "datasets", "training", "correction", "cli", "models"]
    call(
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-n",
        "2",
        *folders,
        cwd=ROOT / "Testing",
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
    )
