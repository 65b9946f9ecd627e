"""A model's Dice when its validation scans are changed as other scanners and protocols would change them."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from clicks import dice
from msumlp.datasets.cases import read_reference
from msumlp.datasets.survey import survey
from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image
from msumlp.imaging.resample import resample_image, resample_labels
from msumlp.inference.segmenter import Options, open_segmenter

rng = np.random.default_rng(0)
Change = Callable[[Image], tuple[Image, Grid]]  # the changed scan, and where its voxels truly lie


def regridded(image: Image, grid: Grid) -> Image:
    return replace(image, array=resample_image(image.array[0], image.grid, grid)[None], grid=grid)


def spaced(*factors: float) -> Change:
    def change(image: Image) -> tuple[Image, Grid]:
        grid = image.grid.resized(np.maximum(np.divide(image.grid.shape, factors).round(), 1).astype(int).tolist())
        return regridded(image, grid), grid

    return change


def restacked(factor: float) -> Change:
    """Thick slices are dropped or repeated. One interpolated between two of them would have no true reference."""

    def change(image: Image) -> tuple[Image, Grid]:
        grid = image.grid.resized((round(image.grid.shape[0] / factor), *image.grid.shape[1:]))
        return replace(image, array=resample_labels(image.array[0], image.grid, grid)[None], grid=grid), grid

    return change


def turned(degrees: float) -> Change:
    """The anatomy turns in the slices' plane, and the header does not say so."""

    def change(image: Image) -> tuple[Image, Grid]:
        grid, matrix = image.grid, np.eye(4)
        matrix[:3, :3] = Rotation.from_rotvec(
            grid.directions[:, 0] * degrees * rng.uniform(-1, 1), degrees=True
        ).as_matrix()
        matrix[:3, 3] = grid.corners.mean(0) - matrix[:3, :3] @ grid.corners.mean(0)
        truly = replace(grid, affine=matrix @ grid.affine)
        return replace(regridded(image, truly), grid=grid), truly

    return change


def intensity(function: Callable[[np.ndarray], np.ndarray]) -> Change:
    return lambda image: (replace(image, array=function(image.array / np.float32(image.array.max()))), image.grid)


def biased(array: np.ndarray) -> np.ndarray:
    knots = rng.uniform(0.7, 1.3, (1, 2, 3, 3))
    return array * ndimage.zoom(knots, np.divide(array.shape, knots.shape), order=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("model")
    arguments = parser.parse_args()
    segmenter, checked = open_segmenter(arguments.model), survey(arguments.dataset)
    card = segmenter.card
    degrees = 180 if card.input.orientation == "free" else 15
    apart = restacked if card.input.keep_slices else lambda factor: spaced(factor, 1, 1)
    slices = {
        "slices 0.5x as far apart": apart(0.5),
        "slices 1.3x as far apart": apart(1.3),
        "slices 1.5x as thick": intensity(lambda a: ndimage.correlate1d(a, np.array([1, 4, 1]) / 6, 1)),
    }
    changes = {
        "as it is": spaced(1, 1, 1),
        f"turned by up to {degrees} degrees": turned(degrees),
        "pixels 0.6x": spaced(1, 0.6, 0.6),
        "pixels 1.3x": spaced(1, 1.3, 1.3),
        **(slices if card.network.patch[0] > 1 else {}),
        "noise of 0.2 deviations": intensity(lambda a: a + rng.normal(0, 0.2 * a.std(), a.shape)),
        "bias field of 30%": intensity(biased),
        "gamma 0.6": intensity(lambda a: a.clip(0) ** 0.6),
        "gamma 1.6": intensity(lambda a: a.clip(0) ** 1.6),
    }
    values = [label.value for label in card.labels]
    cases = [read_reference(facts.case, checked.classes, False) for facts in checked.cases]
    for name, change, options in [
        *((n, c, Options()) for n, c in changes.items()),
        ("every tile", spaced(1, 1, 1), Options(shortcuts=False)),
    ]:
        scores = []
        for image, classes in cases:
            changed, truly = change(image)
            found = segmenter.segment(changed, options).label_map.array
            wanted = resample_labels(np.array([0, *values], np.uint8)[classes], image.grid, truly, smooth=True)
            scores.append(dice(found, wanted, values))
        print(f"{name}: {np.mean(scores):.3f}", flush=True)


if __name__ == "__main__":
    main()
