import os
import tempfile
import zipfile
from pathlib import Path

import pytest

# Tests run two at a time on two cores, and converted models are shared between them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
if "PYTEST_XDIST_WORKER" not in os.environ:
    _home = tempfile.TemporaryDirectory()
    os.environ["MSUMLP_TEST_CACHE"] = os.environ["MSUMLP_HOME"] = _home.name

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Each test has its own installed models."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "cache").symlink_to(os.environ["MSUMLP_TEST_CACHE"], target_is_directory=True)
    monkeypatch.setenv("MSUMLP_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def data():
    """The public datasets. MSUMLP_DATA says where they are, if not beside the checkout."""
    folder = Path(os.environ.get("MSUMLP_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"The datasets are not in {folder}.")
    return folder


@pytest.fixture(scope="session")
def dicom(data, tmp_path_factory):
    def unpacked(name):
        folder = tmp_path_factory.mktemp("dicom")
        zipfile.ZipFile(data / "formats" / f"dicom_{name}.zip").extractall(folder)
        return folder / f"dicom_{name}"

    return unpacked


@pytest.fixture
def run(capsys):
    """The command line, in this process. Returns its status, stdout and stderr."""
    from msumlp.cli.main import main

    def command(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return command


@pytest.fixture(scope="session")
def bright_model(tmp_path_factory):
    """A real model folder whose network marks bright voxels."""
    from samples import threshold_model

    return threshold_model(tmp_path_factory.mktemp("models") / "bright")
