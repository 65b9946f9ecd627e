"""Placing the crops that a model knows in a whole scan, by the sites that its card declares in a template."""

from collections.abc import Callable, Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from msumlp.errors import NeedsRoiError
from msumlp.imaging.grid import PATIENT_AXES, Box, Grid, covering_grid, slice_sums, transform
from msumlp.imaging.image import Image
from msumlp.imaging.read import finite, read_scan
from msumlp.imaging.resample import resample_image, resample_labels
from msumlp.imaging.segment_algebra import mask_dice
from msumlp.inference.layout import Layout
from msumlp.models.card import ModelCard, Site

TEMPLATES = Path(__file__).parent / "templates"
# Right poses of real heads reach 0.67 to 0.83; the best wrong ones seen, 0.51.
LEAST_CORRELATION = 0.56
USUAL_SCALE = 0.9  # of a real brain against the template
CENTRINGS = 2
MAX_REFINEMENT = 3
THIN_SHARE = 0.15  # of the fullest slice
# A model that is out of its depth draws something else in a crop that lies a few voxels away.
NUDGE = (2, 2, 2)
LEAST_AGREEMENT = 0.8

# A correction needs the places again, for as long as the worker holds the scan.
_poses: WeakKeyDictionary[Image, dict[str, np.ndarray]] = WeakKeyDictionary()


def centred_crop(image: Image, card: ModelCard, site: Site, classify: Callable[[Grid], np.ndarray]) -> Grid:
    """The site's crop, turned and scaled as the body is, and centred on what `classify` finds in it."""
    assert card.expects.roi_mm and card.input.spacing
    pose = _pose(image, card, site.template)
    left, scales, right = np.linalg.svd(pose[:3, :3])
    axes = left @ right * scales.prod() ** (1 / 3) / USUAL_SCALE
    corners = transform(pose, np.array(site.centre_mm)) + np.outer([-0.5, 0.5], axes @ card.expects.roi_mm)
    grid = covering_grid(corners, axes @ PATIENT_AXES * card.input.spacing)
    for _ in range(CENTRINGS):
        middle = image.grid.to_index(grid.corners.mean(0))
        if (middle < 0).any() or (middle > image.grid.shape).any():
            raise _failure(card, f"the scan does not cover the {site.name} site")
        box = _bulk(classify(grid))
        grid = _moved(grid, [(part.start + part.stop - n) // 2 for part, n in zip(box, grid.shape, strict=True)])
    return grid


def place(image: Image, card: ModelCard, site: Site, classify: Callable[[Grid], np.ndarray]) -> Layout:
    """The site's crop, if what `classify` finds in it is whole and steady."""
    grid = centred_crop(image, card, site, classify)
    classes = classify(grid)
    if not _is_whole(classes, resample_image(finite(image.array[0]), image.grid, grid), card, site):
        raise _failure(card, f"no whole structure was found at the {site.name} site")
    nudged = _moved(grid, NUDGE)
    if _agreement(classes, resample_labels(classify(nudged), nudged, grid)) < LEAST_AGREEMENT:
        raise _failure(card, f"what it finds at the {site.name} site changes when the crop is moved a little")
    finer = np.clip((grid.spacing / image.grid.spacing.min()).round(), 1, MAX_REFINEMENT)
    return Layout(grid.resized((finer * grid.shape).astype(int).tolist()), grid)


def _moved(grid: Grid, voxels: Sequence[int]) -> Grid:
    return grid.cropped(tuple(slice(shift, shift + n) for shift, n in zip(voxels, grid.shape, strict=True)))


def _bulk(classes: np.ndarray) -> Box:
    """The box of what was found, less its thin ends, which come and go; the whole crop if nothing was."""
    profiles = [slice_sums(classes > 0, axis) for axis in range(3)]
    stout = [np.flatnonzero(profile >= THIN_SHARE * profile.max()) for profile in profiles]
    return tuple(slice(int(slices[0]), int(slices[-1]) + 1) for slices in stout)


def _is_whole(classes: np.ndarray, voxels: np.ndarray, card: ModelCard, site: Site) -> bool:
    assert card.input.spacing
    if any(part.start == 0 or part.stop == n for part, n in zip(_bulk(classes), classes.shape, strict=True)):
        return False
    # A model of crops expects its structure in each one, and may draw it on blank voxels.
    counts = np.bincount(classes[voxels > voxels.min()], minlength=len(card.labels) + 1)[1:]
    return bool(counts.min() * np.prod(card.input.spacing) / 1000 >= site.smallest_ml / len(card.labels))


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The Dice of the label that agrees least."""
    return min(mask_dice(first == value, second == value) for value in np.unique(first[first > 0]))


def _pose(image: Image, card: ModelCard, template: str) -> np.ndarray:
    from msumlp.imaging.registration import align

    known = _poses.setdefault(image, {})
    if template not in known:
        alignment = align(image, read_scan(TEMPLATES / f"{template}.nii.gz").frames[0])
        if alignment.correlation < LEAST_CORRELATION:
            raise _failure(card, "the scan does not match a whole T1-weighted head")
        known[template] = alignment.to_scan
    return known[template]


def _failure(card: ModelCard, reason: str) -> NeedsRoiError:
    size = " x ".join(f"{length:.0f}" for length in card.expects.roi_mm or ())
    return NeedsRoiError(f"'{card.name}' knows only crops of about {size} mm, and could not place them: {reason}.")
