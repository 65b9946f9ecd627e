"""Reading a case's image and labels."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from msumlp.datasets.discover import Case, structure_of
from msumlp.errors import MsumlpError
from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image
from msumlp.imaging.masks import Mask, read_mask, value_counts
from msumlp.imaging.read import finite, read_scan, stack_channels
from msumlp.imaging.resample import resample_image, resample_labels
from msumlp.labels import MAX_LABEL_VALUE, default_label, name_key

IGNORED = 255
MAX_CHANNELS = 16

# A label file tells its classes by name or, having no names, by value.
LabelKey = str | int


def read_case(case: Case) -> tuple[Image, list[Mask]]:
    """A training image's fourth axis is its channels, as in the Decathlon."""
    frames = [frame for path in case.images for frame in read_scan(path).frames]
    if len(frames) > MAX_CHANNELS:
        raise MsumlpError(f"{case.images[0]} has {len(frames)} frames. Give each labelled frame a file of its own.")
    image = stack_channels(frames)
    masks = [read_mask(path, image.grid) for path in case.labels]
    if case.by_structure and (len(masks) > 1 or len(value_counts(masks[0].array)) <= 1):
        masks = [_named_after(path, mask, n) for n, (path, mask) in enumerate(zip(case.labels, masks, strict=True))]
        masks.sort(key=lambda mask: -np.count_nonzero(mask.array))  # the smaller wins an overlap
    if case.crop:
        masks = [replace(mask, array=resample_labels(mask.array, image.grid, case.crop[0])) for mask in masks]
        image = _cropped(image, *case.crop)
    return image, masks


def _cropped(image: Image, part: Grid, shown_on: Grid) -> Image:
    return replace(
        image, array=np.stack([resample_image(finite(c), image.grid, part) for c in image.array]), grid=shown_on
    )


def _named_after(path: Path, mask: Mask, index: int) -> Mask:
    if mask.named:
        return mask
    if len(value_counts(mask.array)) > 1:
        raise MsumlpError(f"{path} has several values, though each label file of this case should be one structure.")
    return Mask(
        (mask.array > 0) * np.uint8(index + 1), [default_label(index + 1, index, structure_of(path))], mask.notes
    )


def keys_of(mask: Mask) -> dict[int, LabelKey]:
    named: dict[int, LabelKey] = {label.value: name_key(label.name) for label in mask.named}
    return named or {value: value for value in value_counts(mask.array)}


def as_classes(masks: list[Mask], classes: dict[LabelKey, int]) -> np.ndarray:
    """The union of the masks, numbered as `classes` says. Whatever it leaves out is background."""
    merged = None
    for mask in masks:
        table = np.zeros(MAX_LABEL_VALUE + 1, np.uint8)
        for value, key in keys_of(mask).items():
            table[value] = classes.get(key, 0)
        numbered = table[mask.array]
        merged = numbered if merged is None else np.where(numbered, numbered, merged)
    assert merged is not None
    return merged


def read_reference(case: Case, classes: dict[LabelKey, int], sparse: bool) -> tuple[Image, np.ndarray]:
    image, masks = read_case(replace(case, crop=None))  # unlabelled slices are the scan's, not a turned crop's
    numbered = as_classes(masks, classes)
    if sparse and not image.grid.is_flat:
        slices = np.moveaxis(numbered, image.grid.slice_axis, 0)
        slices[~slices.any((1, 2))] = IGNORED
    if case.crop:
        return _cropped(image, *case.crop), resample_labels(numbered, image.grid, case.crop[0], smooth=not sparse)
    return image, numbered


def fingerprint(image: Image) -> str:
    """Equal for equal voxels, whatever the file's name, type or format."""
    sample = image.array[0, :: max(image.grid.shape[0] // 16, 1)]
    return hashlib.sha256(np.ascontiguousarray(sample, np.float32).data).hexdigest()[:12]
