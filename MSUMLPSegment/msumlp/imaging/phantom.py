"""A drawn short-axis heart MRI, for the demo and the self-test. It shows no patient."""

import numpy as np
from scipy import ndimage

from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image, LabelMap
from msumlp.labels import default_label

NAMES = ("right ventricle", "myocardium", "left ventricle")


def heart_phantom() -> tuple[Image, LabelMap]:
    grid = Grid.from_lps((9, 208, 224), np.diag([1.5, 1.5, 10]), np.array([-168.0, -156.0, -40.0]))
    k, y, x = np.indices(grid.shape, dtype=np.float32)
    y, x = 1.5 * (y - 104), 1.5 * (x - 112)
    taper = np.sqrt(1 - (k / 9.2) ** 2)

    def ellipse(centre_x: float, centre_y: float, width: float | np.ndarray, height: float | np.ndarray) -> np.ndarray:
        return ((x - centre_x) / width) ** 2 + ((y - centre_y) / height) ** 2 < 1

    right = ellipse(-16, -6, 40 * taper, 43 * taper)
    wall, left = ellipse(12, 0, 27 * taper + 7, 28 * taper + 7), ellipse(12, 0, 28 * taper - 1, 29 * taper - 1)
    tissues = [
        (ellipse(0, 10, 158, 128), 210),  # fat under the skin
        (ellipse(0, 10, 148, 118), 55),  # the chest wall
        (ellipse(0, 14, 132, 100), 12),  # lungs
        (ellipse(-35, 85, 95, 42), 75),  # liver
        (ellipse(-4, -2, 55 * taper + 6, 46 * taper + 6), 130),  # fat around the heart
        (ellipse(-16, -6, 40 * taper + 3, 43 * taper + 3), 65),
        (right, 205),
        (wall, 52),
        (left, 225),
    ]
    voxels = np.select([mask for mask, _ in tissues[::-1]], [float(value) for _, value in tissues[::-1]], 4.0)
    rng = np.random.default_rng(0)
    texture = 1 + 0.8 * ndimage.gaussian_filter(rng.standard_normal(grid.shape), (0, 3, 3))
    voxels = np.abs(ndimage.gaussian_filter(voxels * texture, (0, 0.8, 0.8)) + rng.normal(0, 4, grid.shape))
    values = np.select([left, wall, right], [3, 2, 1]).astype(np.uint8)
    labels = [default_label(value, value, name) for value, name in enumerate(NAMES, 1)]
    return Image(voxels.astype(np.int16)[None], grid, "MR"), LabelMap(values, grid, labels)
