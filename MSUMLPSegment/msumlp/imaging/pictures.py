"""PNG, JPEG, TIFF and BMP. A picture's DPI is not a calibration, so it is measured in pixels."""

import itertools
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageSequence

from msumlp.errors import MsumlpError
from msumlp.imaging.grid import Grid, refuse_absurd_size
from msumlp.imaging.image import Scan, colour_or_grey

PLAIN_MODES = ("1", "L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L")
MAX_PIXELS = 2 * 89_478_485  # where Pillow refuses


def read_picture(path: Path, as_mask: bool = False) -> Scan:
    """A TIFF's pages become slices."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            file = PIL.Image.open(path)
    except PIL.Image.DecompressionBombError as error:
        raise MsumlpError(f"{path} is larger than the limit of {MAX_PIXELS:,} pixels.") from error
    with file:
        size, count = file.size, getattr(file, "n_frames", 1) if file.format == "TIFF" else 1
        refuse_absurd_size([*size, count], path)
        has_dpi = file.format != "PNG" and "dpi" in file.info  # ITK passes over a PNG's
        if any(";16" in str(tile[3]) for tile in file.tile) and file.mode in ("RGB", "RGBA", "LA"):
            array = _read_deep_colour(path, size)
        else:
            pages = itertools.islice(PIL.ImageSequence.Iterator(file), count)
            array = np.stack([_pixels(page, as_mask) for page in pages if page.size == size])
    grid = Grid.of_picture(array.shape[:3])
    if has_dpi and len(array) == 1:
        grid = replace(grid, affine=np.diag([*_itk_spacing(path), 1, 1]) @ grid.affine)
    return Scan([colour_or_grey(array, grid)], [path], 2 if len(array) == 1 else 3)


def _pixels(page: PIL.Image.Image, as_mask: bool) -> np.ndarray:
    # A mask's palette indices are its values, but only if index 0 is its black background.
    indexed = as_mask and page.mode == "P" and not any((page.getpalette() or [])[:3])
    array = np.atleast_3d(np.asarray(page if indexed or page.mode in PLAIN_MODES else page.convert("RGBA")))
    if as_mask and array.shape[2] in (2, 4) and np.ptp(array[..., -1]) > 0:  # drawn on a transparent sheet
        drawn, alpha = array[array[..., -1] > 127][:, :-1], array[..., -1:]
        return alpha if (drawn == drawn[:1]).all() else array * (alpha > 127)
    return (array != 0) * np.uint8(255) if array.dtype == bool else array


def _itk_spacing(path: Path) -> tuple[float, ...]:
    """Slicer shows the picture at this spacing, so its markups and segmentations are in these units."""
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
    except RuntimeError:  # then Slicer cannot show it either
        return 1, 1
    return tuple(step if 0 < step < 1e4 else 1 for step in reader.GetSpacing()[:2])


def _read_deep_colour(path: Path, size: tuple[int, int]) -> np.ndarray:
    """Pillow would keep only the upper 8 of 16 bits."""
    import SimpleITK as sitk

    image = sitk.ReadImage(str(path))
    return sitk.GetArrayFromImage(image).reshape(-1, size[1], size[0], image.GetNumberOfComponentsPerPixel())


def write_picture(path: Path, array: np.ndarray) -> None:
    """Write (slices, rows, columns); only a TIFF holds more than one slice."""
    first, *rest = map(PIL.Image.fromarray, array)
    if rest:
        first.save(path, save_all=True, append_images=rest, compression="tiff_adobe_deflate")
    else:
        first.save(path)
