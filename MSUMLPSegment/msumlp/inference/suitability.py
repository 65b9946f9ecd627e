"""Whether a scan looks like the kind that a model was trained on. Ordinary scans of the right kind must pass."""

import numpy as np

from msumlp.errors import NeedsRoiError, UnsuitableScanError
from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image
from msumlp.models.card import ModelCard

MODALITY_NAMES = {"CT": "a CT", "MR": "an MRI", "US": "an ultrasound", "PT": "a PET", "XC": "a photograph"}
UNINFORMATIVE_MODALITIES = (None, "", "OT", "SC")
SIZE_TOLERANCE = 3.0
CROP_TOLERANCE = 1.8
FEW_LABEL_VALUES, MOST_LABEL_VALUES = 8, 128


def sample_of(image: Image) -> np.ndarray:
    """(channels, some voxels)."""
    return image.array[(slice(None), *(slice(None, None, max(n // 64, 1)) for n in image.grid.shape))].reshape(
        len(image.array), -1
    )


def looks_like_ct(image: Image) -> bool:
    """Air at about -1000 beside tissue near 0 marks Hounsfield units."""
    values = sample_of(image)[0]
    air, tissue = np.mean((values > -1100) & (values < -700)), np.mean((values > -200) & (values < 300))
    haze = np.mean((values > -2000) & (values < -1150))  # phase and difference images fill this range; CT does not
    return bool(air > 0.01 and tissue > 0.02 and haze < air / 4)


def looks_like_labels(image: Image) -> bool:
    """Mostly 0, with a few whole values, or some more that each fill whole areas."""
    values = sample_of(image)[0]
    kinds = np.unique(values)
    if not 2 <= len(kinds) <= MOST_LABEL_VALUES or (kinds != kinds.round()).any() or np.mean(values == 0) < 0.5:
        return False
    return len(kinds) <= FEW_LABEL_VALUES or bool(np.mean((values[1:] == values[:-1])[values[1:] != 0]) > 0.5)


def is_colourful(image: Image) -> bool:
    """Mostly colour, unlike a grey scan with marks, a Doppler box or a tint."""
    if not image.colour:
        return False
    values = sample_of(image).astype(np.float32)
    tint = values.mean(1, keepdims=True) / (np.linalg.norm(values.mean(1)) or 1)
    off_tint = np.linalg.norm(values - tint * (tint.T @ values), axis=0)
    return bool(np.mean(off_tint > 0.035 * values.max()) > 0.4)


def outgrows_crops(upright: Grid, card: ModelCard) -> bool:
    largest = card.expects.largest_mm if card.expects.roi_mm and upright.calibrated else None
    return largest is not None and bool((upright.extent > CROP_TOLERANCE * np.array(largest)).any())


def check_suitability(image: Image, upright: Grid, card: ModelCard, has_roi: bool) -> None:
    expects = card.expects
    problem = _kind_problem(image, card)
    if not problem and expects.largest_mm and expects.smallest_mm and not card.input.in_pixels:
        if not upright.calibrated:
            problem = "it is a picture with no scale, and the model works in millimetres"
        elif expects.roi_mm and outgrows_crops(upright, card):
            if card.sites and not has_roi:
                return
            raise NeedsRoiError(
                f"'{card.name}' knows only crops of about {_size(expects.roi_mm)} mm, "
                f"and the {'ROI' if has_roi else 'scan'} is {_size(upright.extent[::-1])} mm."
            )
        else:
            problem = _size_problem(upright, card, has_roi)
    if problem:
        raise UnsuitableScanError(f"The scan does not look like what '{card.name}' was trained on: {problem}.")


def _kind_problem(image: Image, card: ModelCard) -> str | None:
    wanted, given = card.expects.modality, image.modality
    if given in UNINFORMATIVE_MODALITIES:
        given = "CT" if looks_like_ct(image) else None
    if wanted and given and given != wanted:
        return f"it is {MODALITY_NAMES.get(given, given)}, and the model is for {MODALITY_NAMES.get(wanted, wanted)}"
    if wanted and not given and looks_like_labels(image):
        return "it is a label map, not a scan"
    if wanted == "CT" and not given and card.input.channels[0].window and not np.nanmin(sample_of(image)[0]) < -10:
        return "its values are not Hounsfield units, and the model is for a CT"
    if card.input.colour and not image.colour:
        return "it is grey, and the model is for colour"
    if not card.input.colour and is_colourful(image):
        return "it is in colour, and the model is for grey"
    if card.network.patch[0] > 1 and image.grid.is_flat:
        return "it is a single slice, and the model is for volumes"
    if card.input.in_pixels and wanted and not given and image.grid.calibrated and not image.grid.is_flat:
        return "it is a volume, and the model is for pictures"
    return None


def _size_problem(upright: Grid, card: ModelCard, has_roi: bool) -> str | None:
    """Only the slices' size counts: a scan may cover any length of the body."""
    smallest, largest = np.array(card.expects.smallest_mm)[1:], np.array(card.expects.largest_mm)[1:]
    extent = upright.extent[1:]
    if extent.max() > SIZE_TOLERANCE * largest.max() or (
        not has_roi and extent.max() < smallest.min() / SIZE_TOLERANCE
    ):
        return f"its field of view is {_size(extent)} mm, and the model knows {_size(smallest)} to {_size(largest)} mm"
    spacing = card.input.spacing
    if card.input.orientation == "free" and spacing and upright.spacing[0] < spacing[0] / 6:
        return f"its slices are {upright.spacing[0]:.1f} mm apart, and the model is for {spacing[0]:.0f} mm stacks"
    return None


def _size(lengths: np.ndarray | tuple[float, ...]) -> str:
    return " x ".join(f"{length:.0f}" for length in lengths)
