import shutil

import pytest

from host.driver import Driver, slicer


@pytest.fixture
def driver(home, bright_model):
    import qt

    qt.QSettings().clear()
    shutil.copytree(bright_model, home / "models" / "bright")
    slicer.mrmlScene.Clear(0)
    slicer.dicomDatabase = None
    opened = Driver()
    yield opened
    opened.close()


@pytest.fixture
def ball(driver, tmp_path):
    """A loaded, oblique scan of a bright ball, and the ball."""
    import samples

    on = samples.grid((20, 30, 34), (2, 2, 2), (10, 20, 30))
    image, mask = samples.ball_scan(on, 11, samples.middle(on) + 3)
    return driver.load(samples.save(tmp_path / "scan.nrrd", image.array, on)), mask
