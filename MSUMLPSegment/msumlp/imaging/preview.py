"""A picture of a scan with its segments, through the slices where they are largest."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageFilter

from msumlp.files import replacing
from msumlp.imaging.grid import PATIENT_AXES, bounding_box, slice_sums
from msumlp.imaging.image import Image, LabelMap
from msumlp.imaging.read import finite

SIDE = 320
FILL_OPACITY = 0.3


def write_preview(path: Path, image: Image, label_map: LabelMap, axes: Sequence[int] | None = None) -> None:
    axes = axes or ([image.grid.slice_axis] if image.grid.is_flat else range(3))
    views = [draw_slice(image, label_map, axis, fullest_slice(label_map.array, axis)) for axis in axes]
    with replacing(path) as draft:
        side_by_side(views).save(draft, compress_level=1)


def fullest_slice(mask: np.ndarray, axis: int) -> int:
    box = bounding_box(mask)
    if box is None:
        return mask.shape[axis] // 2
    return box[axis].start + int(slice_sums(mask[box] != 0, axis).argmax())


def side_by_side(views: Sequence[PIL.Image.Image]) -> PIL.Image.Image:
    sheet = PIL.Image.new("RGB", (sum(view.width + 4 for view in views) - 4, max(view.height for view in views)))
    left = 0
    for view in views:
        sheet.paste(view, (left, (sheet.height - view.height) // 2))
        left += view.width + 4
    return sheet


def draw_slice(image: Image, label_map: LabelMap, axis: int, index: int) -> PIL.Image.Image:
    """Head or front up and the patient's left on the right, as radiologists view scans."""
    voxels = finite(image.array[: 3 if image.colour else 1].take(index, axis + 1)).astype(np.float32)
    values, lengths = label_map.array.take(index, axis), np.delete(image.grid.extent, axis)
    cosines = np.delete(PATIENT_AXES.T @ image.grid.directions, axis, 1) * [[-1], [1], [1]]
    nearest = np.abs(cosines).argmax(0)
    flips = tuple(np.flatnonzero(cosines[nearest, [0, 1]] < 0).tolist())
    voxels, values = np.flip(voxels, tuple(axis + 1 for axis in flips)), np.flip(values, flips)
    if nearest[0] > nearest[1]:
        voxels, values, lengths = voxels.swapaxes(1, 2), values.T, lengths[::-1]
    height, width = np.maximum((SIDE * lengths / lengths.max()).round(), 1).astype(int).tolist()
    low, high = np.percentile(voxels, [0.5, 99.5])
    grey = (255 * ((voxels - low) / max(high - low, 1e-9)).clip(0, 1)).astype(np.uint8)
    view = PIL.Image.fromarray(np.moveaxis(grey, 0, -1) if image.colour else grey[0]).convert("RGB")
    view = view.resize((width, height), PIL.Image.Resampling.BICUBIC)
    for label in label_map.labels:
        if (inside := values == label.value).any():
            mask = PIL.Image.fromarray(inside * np.uint8(255)).resize(view.size, PIL.Image.Resampling.NEAREST)
            interior = np.asarray(mask.filter(PIL.ImageFilter.MinFilter(3)))
            view.paste(
                label.color,
                mask=PIL.Image.fromarray(np.where(interior, np.uint8(255 * FILL_OPACITY), np.asarray(mask))),
            )
    return view
