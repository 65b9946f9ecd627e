"""Voxels with their geometry."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from msumlp.errors import MsumlpError
from msumlp.imaging.grid import Grid, bounding_box
from msumlp.labels import Label


@dataclass(frozen=True, eq=False)
class Image:
    array: np.ndarray  # (channels, k, j, i)
    grid: Grid
    modality: str | None = None
    colour: bool = False

    def __post_init__(self) -> None:
        if self.array.dtype.kind not in "buif":
            raise MsumlpError(f"Voxels of type {self.array.dtype} are not intensities. Use a magnitude image.")


def colour_or_grey(components: np.ndarray, grid: Grid, modality: str | None = None) -> Image:
    """From (k, j, i, components): grey, grey with alpha, RGB or RGBA. Alpha is dropped."""
    channels = np.moveaxis(components, -1, 0)
    colour = len(channels) >= 3 and not (channels[1:3] == channels[0]).all()
    return Image(channels[:3] if colour else channels[:1], grid, modality, colour)


@dataclass(frozen=True, eq=False)
class Scan:
    """What one file or DICOM series holds: an image per frame, and what a writer needs to match the source."""

    frames: list[Image]
    files: list[Path] = field(default_factory=list)
    dimensions: int = 3
    nifti_header: Any = None
    dicom_planes: list[list[Any]] = field(default_factory=list)  # per frame
    notes: list[str] = field(default_factory=list)
    unscaled: Grid | None = None  # of a picture that was given a pixel size; Slicer and its files do not know that size

    @property
    def grid(self) -> Grid:
        return self.frames[0].grid

    @property
    def slicer_grid(self) -> Grid:
        return self.unscaled or self.grid

    def from_slicer(self, part: Grid) -> Grid:
        return part.carried(self.unscaled, self.grid) if self.unscaled else part

    def to_slicer(self, part: Grid) -> Grid:
        return part.carried(self.grid, self.unscaled) if self.unscaled else part


@dataclass(frozen=True, eq=False)
class Segment:
    """One label's voxels, usually on a grid that is cropped to them."""

    label: Label
    mask: np.ndarray
    grid: Grid


def cropped_segment(label: Label, mask: np.ndarray, grid: Grid) -> Segment:
    box = bounding_box(mask) or (slice(0, 1),) * 3
    return Segment(label, np.ascontiguousarray(mask[box]), grid.cropped(box))


@dataclass(frozen=True, eq=False)
class LabelMap:
    array: np.ndarray  # (k, j, i), holding each label's value
    grid: Grid
    labels: list[Label]

    def segments(self) -> list[Segment]:
        return list(self.each_segment())

    def each_segment(self) -> Iterator[Segment]:
        """One at a time, since scattered labels each need a mask of the whole scan."""
        from scipy import ndimage

        used = bounding_box(self.array) or (slice(0, 1),) * 3
        array, grid = self.array[used], self.grid.cropped(used)
        boxes = ndimage.find_objects(array, max((label.value for label in self.labels), default=1))
        parts = [(label, boxes[label.value - 1] or (slice(0, 1),) * 3) for label in self.labels]
        return (Segment(label, array[box] == label.value, grid.cropped(box)) for label, box in parts)


def label_dtype(labels: list[Label]) -> type[np.integer]:
    return np.uint8 if all(label.value < 256 for label in labels) else np.uint16


def roi_grid(centre: np.ndarray, axes: np.ndarray, size: np.ndarray) -> Grid:
    """A box in RAS, as a grid of one voxel. `axes` has the box's directions as columns."""
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = axes * np.maximum(size, 1e-3), centre
    return Grid((1, 1, 1), affine)
