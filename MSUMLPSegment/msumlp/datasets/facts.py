"""What the check and the planner need to know about one case, so that its voxels need not be kept."""

from dataclasses import dataclass

import numpy as np

from msumlp.datasets.cases import LabelKey, as_classes, fingerprint, keys_of, read_case
from msumlp.datasets.discover import Case
from msumlp.errors import MsumlpError
from msumlp.imaging.grid import Grid, bounding_box, slice_sums
from msumlp.imaging.read import finite
from msumlp.inference.cleanup import islands
from msumlp.inference.layout import upright_grid
from msumlp.inference.suitability import looks_like_ct
from msumlp.labels import MAX_LABELS, Label

INTENSITY_SAMPLES = 2000
# Specks that a brush leaves behind are not structures.
SPECK_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Structure:
    voxels: int
    centre: np.ndarray  # RAS
    island_shares: list[float]  # of each further island, against the largest


@dataclass(frozen=True, eq=False)
class CaseFacts:
    case: Case
    fingerprint: str
    grid: Grid
    uprights: dict[str, Grid]
    colour: bool
    modality: str | None
    intensities: np.ndarray  # (channels, some labelled voxels)
    named: list[Label]
    structures: dict[LabelKey, Structure]
    foreground: Structure | None
    foreground_corners: np.ndarray | None
    labelled_slices: int
    slice_gaps: int  # unlabelled slices between labelled ones
    notes: list[str]


def study_case(case: Case, ignore_value: int | None) -> CaseFacts:
    from scipy import ndimage

    image, masks = read_case(case)
    voxels = finite(image.array)
    if voxels.min() == voxels.max():
        raise MsumlpError("The image is blank: every voxel has the same value.")
    keys = [key for key in dict.fromkeys(key for m in masks for key in keys_of(m).values()) if key != ignore_value]
    if len(keys) > MAX_LABELS:
        raise MsumlpError(f"It has more than the limit of {MAX_LABELS} labels.")
    classes = as_classes(masks, {key: number for number, key in enumerate(keys, 1)})
    structures = {
        key: _structure(classes[part] == number, image.grid.cropped(part))
        for number, (key, part) in enumerate(zip(keys, ndimage.find_objects(classes), strict=False), 1)
        if part
    }
    box = bounding_box(classes)
    labelled = classes[box] > 0 if box else np.zeros((0, 0, 0), bool)
    intensities = np.stack([channel[box][labelled] for channel in voxels]) if box else voxels[:, 0, 0, :0]
    in_slice = labelled.any(tuple(axis for axis in range(3) if axis != image.grid.slice_axis))
    return CaseFacts(
        case=case,
        fingerprint=fingerprint(image),
        grid=image.grid,
        uprights={"anatomical": upright_grid(image, "anatomical"), "stack": upright_grid(image, "stack")},
        colour=image.colour,
        modality=image.modality or ("CT" if looks_like_ct(image) else None),
        intensities=intensities[:, :: intensities.shape[1] // INTENSITY_SAMPLES + 1].astype(np.float32),
        named=[label for mask in masks for label in mask.named],
        structures=structures,
        foreground=_structure(labelled, image.grid.cropped(box)) if box else None,
        foreground_corners=image.grid.cropped(box).corners if box else None,
        labelled_slices=int(in_slice.sum()),
        slice_gaps=int((~in_slice).sum()),
        notes=[note for mask in masks for note in mask.notes],
    )


def _structure(mask: np.ndarray, grid: Grid) -> Structure:
    sizes = np.sort(islands(mask)[1][1:])[::-1]
    profiles = [slice_sums(mask, axis) for axis in range(3)]
    centre = np.array([profile @ np.arange(len(profile)) for profile in profiles]) / sizes.sum()
    shares = sizes[1:] / sizes[0]
    return Structure(int(sizes.sum()), grid.to_world(centre), shares[shares > SPECK_SHARE].tolist())
