"""Voxel grids. The one module that knows LPS from RAS, and array order from ITK's.

Arrays are indexed (k, j, i), the slowest axis first. An affine maps that same order to RAS millimetres.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from msumlp.errors import MsumlpError

MAX_VOXELS = 2**31
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
REVERSE_AXES = np.eye(4)[[2, 1, 0, 3]]
# The columns point to Superior, Posterior and Left: an axial DICOM series as it is stored.
PATIENT_AXES = LPS_TO_RAS[:3, :3] @ REVERSE_AXES[:3, :3]

Box = tuple[slice, ...]


def refuse_absurd_size(sizes: Sequence[int], source: object) -> None:
    if min(sizes) < 1:
        raise MsumlpError(f"{source} holds no voxels.")
    if math.prod(map(int, sizes)) > MAX_VOXELS:
        raise MsumlpError(f"{source} would be {' x '.join(map(str, sizes))} values; the limit is {MAX_VOXELS:,}.")


def transform(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.asarray(points, float) @ affine[:3, :3].T + affine[:3, 3]


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, ...]
    affine: np.ndarray
    calibrated: bool = True  # False for a picture: its unit is the pixel

    def __post_init__(self) -> None:
        with np.errstate(all="ignore"):
            if not (np.isfinite(self.affine).all() and abs(np.linalg.det(self.directions)) > 1e-3):
                raise MsumlpError("The geometry is not valid: a spacing is zero or two axes are parallel.")

    @classmethod
    def from_ijk_to_ras(cls, shape: Sequence[int], ijk_to_ras: np.ndarray, calibrated: bool = True) -> "Grid":
        return cls(tuple(map(int, shape)), np.asarray(ijk_to_ras, float) @ REVERSE_AXES, calibrated)

    @classmethod
    def from_lps(cls, shape: Sequence[int], steps: np.ndarray, origin: np.ndarray, calibrated: bool = True) -> "Grid":
        """`steps` has one column for each of i, j and k."""
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = steps, origin
        return cls.from_ijk_to_ras(shape, LPS_TO_RAS @ matrix, calibrated)

    @classmethod
    def of_picture(cls, shape: Sequence[int], pixel_mm: float | None = None) -> "Grid":
        return cls.from_lps(shape, np.diag([pixel_mm or 1, pixel_mm or 1, 1]), np.zeros(3), pixel_mm is not None)

    @property
    def ijk_to_ras(self) -> np.ndarray:
        return self.affine @ REVERSE_AXES

    @property
    def ijk_to_lps(self) -> np.ndarray:
        return LPS_TO_RAS @ self.ijk_to_ras

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def directions(self) -> np.ndarray:
        return self.affine[:3, :3] / self.spacing

    @property
    def extent(self) -> np.ndarray:
        return self.spacing * self.shape

    @property
    def is_flat(self) -> bool:
        return 1 in self.shape

    @property
    def is_sheared(self) -> bool:
        return bool(np.abs(self.directions.T @ self.directions - np.eye(3)).max() > 2e-3)

    @property
    def voxel_size(self) -> float:
        """A voxel's volume or, on a single slice, its area."""
        steps = np.delete(self.affine[:3, :3], self.shape.index(1), axis=1) if self.is_flat else self.affine[:3, :3]
        return float(np.sqrt(np.linalg.det(steps.T @ steps)))

    @property
    def corners(self) -> np.ndarray:
        return self.to_world(np.array(list(itertools.product(*((-0.5, n - 0.5) for n in self.shape)))))

    @property
    def slice_axis(self) -> int:
        """The axis that the slices were acquired along, whatever the storage order."""
        if self.is_flat:
            return self.shape.index(1)
        spacing = self.spacing
        if spacing.max() < 1.5 * np.median(spacing):
            for axis in range(3):  # pixels are square, so an odd one out is the slice distance
                a, b = np.delete(spacing, axis)
                if math.isclose(a, b, rel_tol=1e-3) and not math.isclose(a, spacing[axis], rel_tol=1e-2):
                    return axis
            return int(np.abs(self.directions[2]).argmax())
        return int(spacing.argmax())

    def to_world(self, indices: np.ndarray) -> np.ndarray:
        return transform(self.affine, indices)

    def to_index(self, points: np.ndarray) -> np.ndarray:
        return transform(np.linalg.inv(self.affine), points)

    def index_map(self, other: "Grid") -> np.ndarray:
        """The matrix from this grid's indices to those of `other`."""
        return np.linalg.solve(other.affine, self.affine)

    def carried(self, old: "Grid", new: "Grid") -> "Grid":
        """This grid, lying on the voxels of `new` as it lay on those of `old`."""
        return replace(new, shape=self.shape, affine=new.affine @ self.index_map(old))

    def matches(self, other: "Grid") -> bool:
        return self.shape == other.shape and np.allclose(
            other.to_index(self.corners), self.to_index(self.corners), atol=0.02
        )

    def _reindexed(self, shape: Sequence[int], steps: np.ndarray, first: Sequence[float] | np.ndarray) -> "Grid":
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = steps, first
        return replace(self, shape=tuple(map(int, shape)), affine=self.affine @ matrix)

    def reordered(self, order: Sequence[int], flips: Sequence[bool] = (False,) * 3) -> "Grid":
        """The grid of `array.transpose(order)`, then flipped along the new axes that `flips` marks."""
        steps = np.eye(3)[:, list(order)] * np.where(flips, -1, 1)
        return self._reindexed([self.shape[a] for a in order], steps, (steps.sum(1) < 0) * (np.array(self.shape) - 1))

    def cropped(self, box: Box) -> "Grid":
        return self._reindexed([part.stop - part.start for part in box], np.eye(3), [part.start for part in box])

    def resized(self, shape: Sequence[int]) -> "Grid":
        """The same field of view with another number of voxels."""
        scale = np.divide(self.shape, shape)
        return self._reindexed(shape, np.diag(scale), (scale - 1) / 2)

    def box_around(self, points: np.ndarray) -> Box | None:
        """The voxels whose centres lie within the points' bounds, if any do."""
        indices = self.to_index(points).round(3)
        low = np.maximum(np.ceil(indices.min(0)), 0).astype(int)
        high = np.minimum(np.ceil(indices.max(0)), self.shape).astype(int)
        return tuple(map(slice, low.tolist(), high.tolist())) if (high > low).all() else None


def covering_grid(points: np.ndarray, steps: np.ndarray, calibrated: bool = True) -> Grid:
    """The grid with these step vectors, as columns, that is centred on the points and covers them."""
    coordinates = np.linalg.solve(steps, points.T)
    low, high = coordinates.min(1), coordinates.max(1)
    shape = np.maximum(np.ceil((high - low).round(3)), 1).astype(int)
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = steps, steps @ ((low + high) / 2 - (shape - 1) / 2)
    return Grid(tuple(shape.tolist()), affine, calibrated)


def slice_sums(array: np.ndarray, axis: int) -> np.ndarray:
    """The sum of each slice along `axis`: for a mask, its voxels."""
    return np.asarray(array.sum(tuple(a for a in range(array.ndim) if a != axis)))


def bounding_box(mask: np.ndarray, margin: int | Sequence[int] = 0) -> Box | None:
    box: list[slice] = []
    for axis, extra in enumerate(np.broadcast_to(margin, mask.ndim).tolist()):
        hits = np.flatnonzero(mask[tuple(box)].any(axis=tuple(a for a in range(mask.ndim) if a != axis)))
        if not len(hits):
            return None
        box.append(slice(max(int(hits[0]) - extra, 0), min(int(hits[-1]) + 1 + extra, mask.shape[axis])))
    return tuple(box)
