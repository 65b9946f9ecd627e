"""Reading any scan. Each format's library is imported only when its format turns up."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from msumlp.errors import MsumlpError
from msumlp.imaging import formats
from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image, Scan
from msumlp.imaging.resample import resample_image


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever a library raises for a bad file becomes one message that names the file."""
    if not path.exists():
        raise MsumlpError(f"{path} does not exist.")
    try:
        yield
    except MsumlpError as error:
        if str(path) in str(error):
            raise
        raise MsumlpError(f"{path}: {error}") from error
    except (MemoryError, PermissionError, ImportError):
        raise
    except Exception as error:
        detail = (str(error).strip().splitlines() or [type(error).__name__])[-1].strip(" -.")[:200]
        raise MsumlpError(f"{path} cannot be read: it is damaged, cut short or not an image ({detail}).") from error


def read_scan(path: Path, series: int | None = None) -> Scan:
    ending = formats.ending_of(path) if path.is_file() else None
    with reading(path):
        if ending in formats.NIFTI:
            from msumlp.imaging.nifti import read_nifti

            return read_nifti(path)
        if ending in formats.ITK:
            from msumlp.imaging.itk import read_itk

            return read_itk(path)
        if ending in formats.PICTURES:
            from msumlp.imaging.pictures import read_picture

            return read_picture(path)
        from msumlp.imaging.dicom.series import read_dicom

        return read_dicom(path, series)


def with_pixel_size(scan: Scan, pixel_mm: float) -> Scan:
    if not 0 < pixel_mm < 1000:
        raise MsumlpError(f"A pixel size of {pixel_mm} mm is not possible.")
    if scan.grid.calibrated or not scan.grid.is_flat:
        raise MsumlpError("A pixel size is for a single picture that has none of its own.")
    grid = Grid.of_picture(scan.grid.shape, pixel_mm)
    return replace(scan, frames=[replace(frame, grid=grid) for frame in scan.frames], unscaled=scan.grid)


def stack_channels(images: Sequence[Image]) -> Image:
    """One image with the channels of all, aligned in patient space on the first one's grid."""
    first = images[0]
    if len(images) == 1:
        return first
    channels = []
    for number, image in enumerate(images, 1):
        if image.grid.matches(first.grid) or (not first.grid.calibrated and image.grid.shape == first.grid.shape):
            channels += list(image.array)
        elif not (first.grid.calibrated and first.grid.box_around(image.grid.corners)):
            raise MsumlpError(f"Channel {number} does not lie where channel 1 does. Register the two first.")
        else:
            channels += [resample_image(finite(channel), image.grid, first.grid) for channel in image.array]
    return Image(np.stack(channels), first.grid, first.modality)


def finite(array: np.ndarray) -> np.ndarray:
    """`array` with NaN and infinity replaced by the lowest real value, as the outside of a mask would be."""
    if array.dtype.kind != "f" or (good := np.isfinite(array)).all():
        return array
    if not good.any():
        raise MsumlpError("The scan holds no numbers: every voxel is NaN or infinite.")
    return np.where(good, array, array[good].min())
