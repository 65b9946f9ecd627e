"""Which way a scan is turned for a model, and the grid that the network sees."""

import itertools
from dataclasses import dataclass

import numpy as np

from msumlp.errors import MsumlpError
from msumlp.imaging.grid import PATIENT_AXES, Box, Grid, covering_grid, slice_sums
from msumlp.imaging.image import Image
from msumlp.imaging.resample import resample_image
from msumlp.models.card import InputSpec, ModelCard, Orientation

# Training turns scans further than this, so a smaller tilt is not worth a second interpolation.
HARMLESS_TILT = np.cos(np.radians(12))
SLICE_TOLERANCE = 2.2


@dataclass(frozen=True)
class Layout:
    upright: Grid  # unsheared, in the model's axis order, at the scan's own resolution
    network: Grid  # the same field of view at the model's spacing

    def cropped(self, box: Box) -> "Layout":
        """To a box of the network's grid."""
        network = self.network.cropped(box)
        return Layout(self.upright.cropped(self.upright.box_around(network.corners) or box), network)


def lay_out(image: Image, card: ModelCard, roi: Grid | None = None) -> Layout:
    upright = upright_grid(image, card.input.orientation, roi)
    return Layout(upright, upright.resized(network_shape(upright, card.input, card.network.patch)))


def network_shape(upright: Grid, spec: InputSpec, patch: tuple[int, int, int]) -> list[int]:
    if spec.spacing is None:
        return [upright.shape[0], *patch[1:]]
    zoom = (np.ones(3) if spec.in_pixels else upright.spacing) / spec.spacing
    if patch[0] == 1 or upright.shape[0] == 1 or (spec.keep_slices and 1 / SLICE_TOLERANCE < zoom[0] < SLICE_TOLERANCE):
        zoom[0] = 1
    return np.maximum(np.floor((zoom * upright.shape).round(3) + 0.5), 1).astype(int).tolist()


def upright_grid(image: Image, orientation: Orientation, roi: Grid | None = None) -> Grid:
    grid = nearest_patient_order(image.grid, orientation != "anatomical")
    tilted = orientation == "anatomical" and np.diag(PATIENT_AXES.T @ grid.directions).min() < HARMLESS_TILT
    if tilted and not grid.is_flat:
        grid = covering_grid(grid.corners, PATIENT_AXES * grid.spacing.min(), grid.calibrated)
    elif grid.is_sheared:
        # Orthogonal axes that keep the slices' planes.
        q, r = np.linalg.qr(grid.affine[:3, 2::-1])
        grid = covering_grid(grid.corners, (q * np.diag(r))[:, ::-1], grid.calibrated)
    if roi:
        box = grid.box_around(roi.corners)
        if box is None:
            raise MsumlpError("The ROI lies outside the scan. Move it over the anatomy.")
        grid = grid.cropped(box)
    return _ordered_by_content(image, grid) if orientation == "free" else grid


def nearest_patient_order(grid: Grid, slices_first: bool) -> Grid:
    # The slightly unequal weights break the ties of a scan turned by exactly 45 degrees.
    cosines = (PATIENT_AXES * [1.002, 1.001, 1]).T @ grid.directions  # (patient axis, array axis)
    order = list(max(itertools.permutations(range(3)), key=lambda order: np.abs(cosines[range(3), order]).sum()))
    flips = {axis: bool(cosines[patient, axis] < 0) for patient, axis in enumerate(order)}
    if slices_first or grid.is_flat:
        order.sort(key=lambda axis: axis != grid.slice_axis)
    return grid.reordered(order, [flips[axis] for axis in order])


def _ordered_by_content(image: Image, grid: Grid) -> Grid:
    """For a model that knows no patient directions, the voxels alone decide the order.

    So neither the storage order nor the stack's direction in the scanner can change the result.
    """
    coarse = grid.resized([min(length, 24) for length in grid.shape])
    mass = np.nan_to_num(resample_image(image.array[0], image.grid, coarse).astype(float), posinf=0, neginf=0)
    mass -= mass.min()
    offsets = [float(slice_sums(mass, axis) @ np.linspace(-1, 1, length)) for axis, length in enumerate(coarse.shape)]
    order = [0, *sorted((1, 2), key=lambda axis: (grid.shape[axis], abs(offsets[axis])))]
    return grid.reordered(order, [offsets[axis] < 0 for axis in order])
