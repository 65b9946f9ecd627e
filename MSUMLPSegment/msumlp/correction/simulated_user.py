"""A user who clicks at the deepest point of the largest error. It teaches the click network, and measures it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from msumlp.imaging.grid import Box, Grid, bounding_box


@dataclass(frozen=True, eq=False)
class Mistake:
    """A connected region that has one wrong value and should have one right value."""

    value: int  # of the segment to click for
    including: bool
    box: Box
    depth: np.ndarray  # of each voxel of the box within the region

    @property
    def deepest(self) -> np.ndarray:
        return np.array(np.unravel_index(self.depth.argmax(), self.depth.shape)) + [part.start for part in self.box]


def largest_mistake(found: np.ndarray, wanted: np.ndarray, grid: Grid) -> Mistake | None:
    wrong = found != wanted
    outer = bounding_box(wrong)
    if outer is None:
        return None
    # Missed voxels are told by the segment that lacks them, surplus ones by the segment that has them.
    kinds = np.where(wanted[outer] > 0, wanted[outer].astype(int), -found[outer].astype(int)) * wrong[outer]
    candidates = []
    for kind in np.unique(kinds[wrong[outer]]).tolist():
        islands, _ = ndimage.label(kinds == kind)
        sizes = np.bincount(islands[islands > 0])
        candidates.append((sizes.max(), kind, islands == sizes.argmax()))
    _, kind, region = max(candidates, key=lambda candidate: candidate[:2])
    inner = bounding_box(region)
    assert inner is not None
    rim = [(int(length > 1),) * 2 for length in grid.shape]
    depth = ndimage.distance_transform_edt(np.pad(region[inner], rim), grid.spacing)
    depth = depth[tuple(slice(before, length - before) for (before, _), length in zip(rim, depth.shape, strict=True))]
    box = tuple(slice(o.start + i.start, o.start + i.stop) for o, i in zip(outer, inner, strict=True))
    # Among equally deep voxels, as in a thick slice, the one with most of the region around it.
    return Mistake(
        abs(kind), kind > 0, box, depth + 1e-3 * (depth > 0) * ndimage.uniform_filter(depth, 9, mode="constant")
    )
