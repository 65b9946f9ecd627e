"""Size, longest diameter and mean intensity of a segment, in world space. The panel imports this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image, Segment
from msumlp.imaging.resample import resample_labels

CSV_HEADER = ("segment", "size", "unit", "longest diameter", "diameter unit", "mean intensity", "partial")
FEW_POINTS = 400


@dataclass(frozen=True)
class Measurement:
    name: str
    size: float
    unit: str
    diameter: float | None
    diameter_unit: str
    mean_intensity: float | None
    partial: bool  # cut by the scan's edge or the ROI, so the true size may be larger

    def row(self) -> list[object]:
        diameter, mean = (None if value is None else round(value, 2) for value in (self.diameter, self.mean_intensity))
        return [
            self.name,
            round(self.size, 4),
            self.unit,
            diameter,
            self.diameter_unit,
            mean,
            "yes" if self.partial else "no",
        ]

    def scaled(self, pixel_mm: float) -> "Measurement":
        """A picture's figures, once its pixel size is known."""
        if self.unit != "pixels" or not pixel_mm:
            return self
        diameter = self.diameter and self.diameter * pixel_mm
        return replace(self, size=self.size * pixel_mm**2, unit="mm²", diameter=diameter, diameter_unit="mm")

    @property
    def size_text(self) -> str:
        return f"{self.size:.{2 if self.unit == 'mL' else 1 if self.unit == 'mm²' else 0}f} {self.unit}"


def measure(segment: Segment, image: Image, roi: Grid | None = None) -> Measurement:
    scan = image.grid
    voxels = int(np.count_nonzero(segment.mask)) * abs(np.linalg.det(segment.grid.index_map(scan)))
    if not scan.calibrated:
        size, unit = voxels, "pixels" if scan.is_flat else "voxels"
    else:
        size, unit = (voxels * scan.voxel_size, "mm²") if scan.is_flat else (voxels * scan.voxel_size / 1000, "mL")
    length_unit = "mm" if scan.calibrated else "pixels"
    if not voxels:
        return Measurement(segment.label.name, 0.0, unit, None, length_unit, None, False)
    rim = _outermost_points(segment)
    diameter = _diameter(rim if scan.calibrated else scan.to_index(rim))
    partial = _is_cut(rim, scan, [scan, roi] if roi else [scan])
    return Measurement(segment.label.name, float(size), unit, diameter, length_unit, _mean(segment, image), partial)


def _outermost_points(segment: Segment) -> np.ndarray:
    """Voxels that end their line along all three axes: every corner of the convex hull is among them."""
    mask = segment.mask.astype(bool, copy=False)
    k, j = np.nonzero(mask.any(2))
    ends = [mask.argmax(2)[k, j], mask.shape[2] - 1 - mask[:, :, ::-1].argmax(2)[k, j]]
    points = np.concatenate([np.column_stack([k, j, i]) for i in ends])
    for axis in (0, 1):
        step, last = np.eye(3, dtype=int)[axis], mask.shape[axis] - 1
        before, after = (mask[tuple(np.clip(points + way * step, 0, np.array(mask.shape) - 1).T)] for way in (-1, 1))
        points = points[~(before & after) | (points[:, axis] == 0) | (points[:, axis] == last)]
    return segment.grid.to_world(points)


def _diameter(points: np.ndarray) -> float:
    """Between voxel centres."""
    if len(points) > FEW_POINTS:
        from scipy.spatial import ConvexHull

        points = points[ConvexHull(points, qhull_options="QJ").vertices]  # QJ copes with a flat set
    points = points - points.mean(0)
    squares = (points**2).sum(1)
    blocks = (slice(first, first + FEW_POINTS) for first in range(0, len(points), FEW_POINTS))
    return float(np.sqrt(max((squares[b, None] + squares - 2 * points[b] @ points.T).max() for b in blocks).clip(0)))


def _is_cut(rim: np.ndarray, scan: Grid, limits: Sequence[Grid]) -> bool:
    steps = scan.affine[:3, :3].T[np.array(scan.shape) > 1]
    neighbours = (rim[:, None] + np.concatenate([steps, -steps])).reshape(-1, 3)
    return any((np.abs((limit.to_index(neighbours) + 0.5) / limit.shape - 0.5) > 0.5).any() for limit in limits)


def _mean(segment: Segment, image: Image) -> float | None:
    """Of the first channel; of all three in a colour picture."""
    box = image.grid.box_around(segment.grid.corners)
    if box is None:
        return None
    inside = resample_labels(segment.mask, segment.grid, image.grid.cropped(box)).astype(bool, copy=False)
    # A mask alone as the index is much faster than one beside a slice, which numpy turns into coordinates.
    values = np.concatenate([channel[box][inside] for channel in image.array[: 3 if image.colour else 1]])
    values = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    return float(values.mean(dtype=float)) if values.size else None
