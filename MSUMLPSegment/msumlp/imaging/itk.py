"""NRRD, MetaImage and SimpleITK images."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from msumlp.errors import MsumlpError
from msumlp.imaging.grid import Grid, refuse_absurd_size
from msumlp.imaging.image import Image, Scan, colour_or_grey


def _header_of(path: Path) -> sitk.ImageFileReader:
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("MetaImageIO" if path.suffix.lower() in (".mha", ".mhd") else "")  # ITK minds their case
    reader.ReadImageInformation()
    return reader


def header_field(path: Path, key: str) -> str | None:
    """None also for a file that cannot be read."""
    with suppress(RuntimeError):
        return _header_of(path).GetMetaData(key)
    return None


def read_itk_image(path: Path) -> sitk.Image:
    reader = _header_of(path)
    refuse_absurd_size([*reader.GetSize(), reader.GetNumberOfComponents()], path)
    return reader.Execute()


def read_itk(path: Path) -> Scan:
    image = read_itk_image(path)
    with path.open("rb") as stream:  # ITK reads a sequence and a colour image alike, as vectors
        is_sequence = re.search(rb"\nkinds:[^\n]*\b(list|time)\b", stream.read(4096)) is not None
    return scan_from_itk(image, [path], is_sequence)


def grid_of(image: sitk.Image) -> Grid:
    dimensions = image.GetDimension()
    spatial = min(dimensions, 3)
    steps, origin = np.eye(3), np.zeros(3)
    steps[:spatial, :spatial] = (np.reshape(image.GetDirection(), (dimensions, -1)) * image.GetSpacing())[:3, :3]
    origin[:spatial] = image.GetOrigin()[:3]
    calibrated = dimensions > 2 or image.GetSpacing() != (1, 1)
    return Grid.from_lps((*image.GetSize(), 1)[2::-1], steps, origin, calibrated)


def scan_from_itk(image: sitk.Image, files: list[Path] | None = None, is_sequence: bool = False) -> Scan:
    if image.GetDimension() > 4:
        raise MsumlpError(f"The image has {image.GetDimension()} dimensions; at most space and time are read.")
    grid, components = grid_of(image), image.GetNumberOfComponentsPerPixel()
    array = sitk.GetArrayFromImage(image).reshape(-1, *grid.shape, components)
    if is_sequence and len(array) == 1:
        frames = [Image(frame[None], grid) for frame in np.moveaxis(array[0], -1, 0)]
    elif components in (3, 4) and (array.dtype == np.uint8 or grid.is_flat):
        frames = [colour_or_grey(frame, grid) for frame in array]
    else:
        frames = [Image(np.moveaxis(frame, -1, 0), grid) for frame in array]
    return Scan(frames, files or [], min(image.GetDimension(), 3))


def to_itk(frames: np.ndarray, grid: Grid, dimensions: int = 3) -> sitk.Image:
    """From (frames, k, j, i). Several frames make a 4D image."""
    dimensions = 4 if len(frames) > 1 else dimensions
    image = sitk.GetImageFromArray(frames.reshape(frames.shape[-dimensions:]), isVector=False)
    matrix, spacing = grid.ijk_to_lps, [*grid.spacing[::-1].tolist(), 1.0]
    directions = np.eye(4)
    directions[:3, :3] = matrix[:3, :3] / spacing[:3]
    image.SetSpacing(spacing[:dimensions])
    image.SetOrigin([*matrix[:3, 3].tolist(), 0.0][:dimensions])
    image.SetDirection(directions[:dimensions, :dimensions].ravel().tolist())
    return image


def image_to_itk(image: Image) -> sitk.Image:
    """A picture with no scale stays 2D, which is how it is known as one when it is read again."""
    dimensions = 3 if image.grid.calibrated or image.grid.shape[0] > 1 else 2
    channels = [to_itk(channel[None], image.grid, dimensions) for channel in image.array]
    return channels[0] if len(channels) == 1 else sitk.Compose(channels)


def write_itk(path: Path, image: sitk.Image) -> None:
    try:
        sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        raise OSError(f"Could not be written; is the disk full? ({str(error).splitlines()[-1]})") from error
