"""Times the panel on the test host, in a process that has loaded only what Slicer has by then: panel.py DATA"""

import statistics
import sys
import time
from pathlib import Path

import numpy as np
import vtk  # noqa: F401  Slicer imports it as it starts

from timing import report, seconds

sys.path.insert(0, str(Path(__file__).parents[1] / "Testing"))
from host.driver import Driver


def time_clicks(driver: Driver, volume: object, model: str) -> None:
    """From placing a point to the fix being in the scene. Each click takes a bite out of the first segment."""
    from MSUMLPSegmentLib.scene import segments

    node = driver.segment(volume, model)
    driver.open(driver.panel.correct)
    driver.click(driver.panel.correct.exclude)
    first = next(iter(segments.read_all(node).values()))
    driver.bench.devices = []
    driver.bench.wake()
    driver.until(lambda: driver.bench.devices)  # the worker has warmed up, as it has by the time a hand has moved
    times = []
    for voxel in np.random.default_rng(0).choice(np.argwhere(first.mask), 8):
        times.append(seconds(lambda voxel=voxel: driver.click_in_view(first.grid.to_world(voxel))))
        driver.editor.undo()
    driver.click(driver.panel.correct.exclude)
    report(
        f"A correcting click with {model} (the slowest of {len(times)}: {max(times):.3f} s)", statistics.median(times)
    )


def main(data: Path) -> None:
    began = time.perf_counter()
    driver = Driver()
    report("Opening the panel", time.perf_counter() - began)
    from msumlp.imaging.grid import Grid
    from msumlp.imaging.image import Image, Segment
    from msumlp.imaging.read import read_scan
    from msumlp.labels import default_label
    from MSUMLPSegmentLib.scene import results, volumes

    for model, path in {
        "heart-mri": "acdc/val/patient090/patient090_frame04.nii.gz",
        "breast-ultrasound": "formats/benign (100).png",
        "hippocampus-mri": "hippocampus/val/imagesTr/hippocampus_039.nii.gz",
    }.items():
        time_clicks(driver, volumes.add_volume(read_scan(data / path).frames[0], model), model)
    grid = Grid.from_lps((300, 512, 512), np.eye(3), np.zeros(3))
    placement = results.Placement.of(volumes.add_volume(Image(np.zeros((1, *grid.shape), np.int16), grid), "CT"))
    ball, corners = np.linalg.norm(np.indices((70,) * 3) - 35, axis=0) < 34, 70 * np.argwhere(np.ones((4, 5, 5)))
    found = [
        Segment(default_label(n, n), ball, grid.cropped(tuple(map(slice, c, c + 70)))) for n, c in enumerate(corners, 1)
    ]
    report(
        "100 segments into the scene, on a 512 x 512 x 300 scan",
        seconds(lambda: results.put_result(None, [found], placement, results.Origin())),
    )
    driver.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
