"""The one path from a scan to a network's input, for training and inference."""

from dataclasses import replace

import numpy as np

from msumlp.errors import MsumlpError
from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image, Scan
from msumlp.imaging.read import finite, stack_channels
from msumlp.imaging.resample import resample_image
from msumlp.models.card import InputSpec, Window

LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)
STATISTICS_VOXELS = 2**20


def frames_for(scan: Scan, spec: InputSpec) -> list[Image]:
    """The images to segment. A file's fourth axis is channels if the model has that many, and otherwise time."""
    first, wanted = scan.frames[0], 1 if spec.colour else len(spec.channels)
    if wanted > 1 and len(first.array) == 1 and len(scan.frames) == wanted:
        return [stack_channels(scan.frames)]
    if wanted == 1 and len(scan.frames) == 1 and len(first.array) > 4:
        return [replace(first, array=frame[None]) for frame in first.array]
    return scan.frames


def prepare(image: Image, spec: InputSpec, grid: Grid) -> np.ndarray:
    """The normalised (channels, *grid.shape) input."""
    check_channels(image, spec)
    channels = [resample_image(finite(channel), image.grid, grid) for channel in image.array]
    array = channels[0][None] if len(channels) == 1 else np.stack(channels)
    if image.colour and len(spec.channels) == 1:
        array = np.tensordot(LUMINANCE, array, 1)[None]
    elif spec.colour and len(array) == 1:
        array = array.repeat(3, axis=0)
    # Colours are normalised together, to keep their balance.
    groups = [(array, None)] if spec.colour else [(a, c.window) for a, c in zip(array, spec.channels, strict=True)]
    windows = [window or _own_window(values) for values, window in groups]
    if not any(windows) or all(values.min() == values.max() for values, _ in groups):
        raise MsumlpError("The scan is blank: every voxel in the region has the same value.")
    for (values, _), window in zip(groups, windows, strict=True):
        if window:
            np.clip(values, window.low, window.high, out=values)
            values -= window.mean
            values /= window.deviation
        else:
            values[:] = 0
    return array


def check_channels(image: Image, spec: InputSpec) -> None:
    given, wanted = len(image.array), len(spec.channels)
    if given != wanted and not (image.colour and wanted == 1) and not (spec.colour and given == 1):
        names = ", ".join(channel.name for channel in spec.channels)
        raise MsumlpError(f"The model takes {wanted} channel{'s' * (wanted > 1)} ({names}), and the input has {given}.")


def _own_window(values: np.ndarray) -> Window | None:
    """A z-score that a few extreme voxels cannot spoil; None for a constant channel."""
    flat = values.reshape(-1)
    sample = flat[:: max(flat.size // STATISTICS_VOXELS, 1) | 1].astype(float)
    low, high = np.quantile(sample, [0.0005, 0.9995]).tolist()
    if high - low <= 1e-5 * abs(high):
        sample, low, high = flat, float(flat.min()), float(flat.max())
    if high - low <= 1e-5 * abs(high):
        return None
    sample = sample.clip(low, high)
    return Window(low, high, float(sample.mean()), float(sample.std()))
