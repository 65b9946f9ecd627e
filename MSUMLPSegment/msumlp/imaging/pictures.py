"""PNG, JPEG, TIFF and BMP. A picture's DPI is not a calibration, so its unit is the pixel."""

import warnings
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageSequence

from msumlp.errors import MsumlpError
from msumlp.imaging.grid import Grid, refuse_absurd_size
from msumlp.imaging.image import Scan, colour_or_grey

PLAIN_MODES = ("1", "L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L")
MAX_PIXELS = 2 * 89_478_485  # where Pillow refuses


def read_picture(path: Path, palette_as_values: bool = False) -> Scan:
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
        if any(";16" in str(tile[3]) for tile in file.tile) and file.mode in ("RGB", "RGBA", "LA"):
            array = _read_deep_colour(path, size)
        else:
            plain = PLAIN_MODES + ("P",) * palette_as_values
            pages = (page for _, page in zip(range(count), PIL.ImageSequence.Iterator(file), strict=False))
            array = np.stack(
                [
                    np.atleast_3d(np.asarray(p if p.mode in plain else p.convert("RGBA")))
                    for p in pages
                    if p.size == size
                ]
            )
    if array.dtype == bool:
        array = (array != 0).astype(np.uint8) * np.uint8(255)
    return Scan([colour_or_grey(array, Grid.of_picture(array.shape[:3]))], [path], 2 if len(array) == 1 else 3)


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
