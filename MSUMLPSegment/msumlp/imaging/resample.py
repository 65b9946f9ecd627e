"""Moving voxels from one grid to another, by the cheapest way that is exact."""

from typing import Any

import numpy as np

from msumlp.imaging.grid import REVERSE_AXES, Box, Grid, bounding_box, refuse_absurd_size
from msumlp.imaging.separable import interpolate, interpolation_matrix

SLAB_VOXELS = 2**22


def axis_positions(target: Grid, source: Grid) -> list[np.ndarray]:
    """Where the target's voxels lie along each source axis, for grids whose axes run alike."""
    matrix = target.index_map(source)
    positions = [matrix[a, a] * np.arange(n) + matrix[a, 3] for a, n in enumerate(target.shape)]
    return [p.round() if np.abs(p - p.round()).max() < 5e-3 else p.round(4) for p in positions]


def _turned_like(array: np.ndarray, source: Grid, target: Grid) -> tuple[np.ndarray, Grid] | None:
    """A view of `array` whose axes run as the target's do, if the two grids are parallel."""
    steps = target.index_map(source)[:3, :3]
    order = np.abs(steps).argmax(0).tolist()
    drift = np.abs(steps) * (np.array(target.shape) - 1)
    drift[order, range(3)] = 0
    if len(set(order)) < 3 or drift.max() > 0.02:
        return None
    flips = (steps[order, range(3)] < 0).tolist()
    return np.flip(array.transpose(order), tuple(np.flatnonzero(flips))), source.reordered(order, flips)


def _inside(positions: np.ndarray, length: int) -> slice:
    hits = np.flatnonzero((positions >= -0.501) & (positions <= length - 0.499))
    return slice(int(hits[0]), int(hits[-1]) + 1) if len(hits) else slice(0, 0)


def resample_image(array: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """One channel as float32, linear and smoothed where it shrinks. Outside the source, its lowest value."""
    refuse_absurd_size(target.shape, "The resampled scan")
    turned = _turned_like(array, source, target)
    if turned is None:
        return _resample_oblique(array, source, target)
    array, source = turned
    positions = axis_positions(target, source)
    box = tuple(map(_inside, positions, source.shape))
    covered = all(part.stop - part.start == n for part, n in zip(box, target.shape, strict=True))
    result = np.empty(target.shape, np.float32) if covered else np.full(target.shape, array.min(), np.float32)
    if not result[box].size:
        return result
    positions = [p[part] for p, part in zip(positions, box, strict=True)]
    widths = np.maximum((target.spacing / source.spacing).round(3), 1).tolist()
    rows, columns = (interpolation_matrix(positions[a][[0, -1]], source.shape[a], widths[a])[1] for a in (1, 2))
    step = max(int(SLAB_VOXELS / max(array[0, rows, columns].size * widths[0], result[0].size)), 1)
    for first in range(0, len(positions[0]), step):
        wanted = positions[0][first : first + step]
        slices = interpolation_matrix(wanted[[0, -1]], source.shape[0], widths[0])[1]
        slab = np.ascontiguousarray(array[slices, rows, columns], np.float32)
        for axis, (along, read) in enumerate(zip((wanted, *positions[1:]), (slices, rows, columns), strict=True)):
            slab = interpolate(slab, axis, along - read.start, widths[axis])
        result[box][first : first + step] = slab
    return result


def _resample_oblique(array: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    import SimpleITK as sitk

    lowest, shrink = float(array.min()), np.linalg.norm(target.index_map(source)[:3, :3], axis=1)
    reached, margin = source.to_index(target.corners), 2 * shrink + 2
    low = np.clip(reached.min(0) - margin, 0, np.array(source.shape) - 1).astype(int)
    box = tuple(map(slice, low.tolist(), np.clip(reached.max(0) + margin, low + 1, source.shape).astype(int).tolist()))
    array, source = array[box], source.cropped(box)
    # Shrink on the source's own axes first, since ITK's interpolation does not smooth.
    if shrink.max() > 1.5:
        smaller = source.resized(np.ceil(np.divide(source.shape, np.maximum(shrink / 1.25, 1))).astype(int).tolist())
        array, source = resample_image(array, source, smaller), smaller
    native = array.astype(np.float32 if array.dtype.kind in "bf" else array.dtype.newbyteorder("="), copy=False)
    return _itk_resample(native, source, target, sitk.sitkLinear, lowest, sitk.sitkFloat32)


def resample_labels(array: np.ndarray, source: Grid, target: Grid, smooth: bool = False) -> np.ndarray:
    """Nearest neighbour or, with `smooth` and between oblique grids, each label's linear vote. Outside lies 0."""
    refuse_absurd_size(target.shape, "The resampled labels")
    turned = _turned_like(array, source, target)
    if turned and turned[1].matches(target):
        return np.ascontiguousarray(turned[0])
    result = np.zeros(target.shape, array.dtype)
    if turned:
        array, source = turned
        positions = axis_positions(target, source)
        box: Box | None = tuple(map(_inside, positions, source.shape))
        for axis, part in enumerate(box or ()):
            array = array.take(np.floor(positions[axis][part] + 0.5).astype(int), axis, mode="clip")
        result[box] = array
    elif (used := bounding_box(array, 1)) and (box := target.box_around(source.cropped(used).corners)):
        import SimpleITK as sitk

        method = sitk.sitkLabelLinear if smooth else sitk.sitkNearestNeighbor
        part_used = array[used].view(np.uint8) if array.dtype == bool else array[used]
        result[box] = _itk_resample(part_used, source.cropped(used), target.cropped(box), method, 0, sitk.sitkUnknown)
    return result


def _itk_resample(array: np.ndarray, source: Grid, target: Grid, method: int, fill: float, pixel: Any) -> np.ndarray:
    """Works between index spaces, since an ITK image's own geometry should not be sheared."""
    import SimpleITK as sitk

    matrix = REVERSE_AXES @ target.index_map(source) @ REVERSE_AXES
    mapping = sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())
    resampler = sitk.ResampleImageFilter()
    resampler.SetSize(target.shape[::-1])
    resampler.SetTransform(mapping)
    resampler.SetInterpolator(method)
    resampler.SetDefaultPixelValue(fill)
    resampler.SetOutputPixelType(pixel)
    return sitk.GetArrayFromImage(resampler.Execute(sitk.GetImageFromArray(array, isVector=False)))
