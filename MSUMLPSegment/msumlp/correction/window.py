"""The neighbourhood of a click, at the scale that the click network sees it."""

from dataclasses import dataclass

import numpy as np

from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image
from msumlp.imaging.read import finite
from msumlp.imaging.resample import resample_image

SIDE = 64
MAX_STEPS = 10  # across slices, to either side
CHANNELS = (
    *("image", "image less the seeds' mean", "margin", "margin known", "settled", "other segments", "held back"),
    *(
        "seeds",
        "distance to the seeds",
        "including",
        "slice step",
        "previous image",
        "previous settled",
        "previous fix",
    ),
)


@dataclass(frozen=True, eq=False)
class Situation:
    """What is known around a click, on a crop of the segmentation's own lattice whose first axis crosses the slices."""

    grid: Grid
    seeds: np.ndarray  # (points, 3) indices
    settled: np.ndarray  # voxels that already are as the click wants
    others: np.ndarray  # other segments
    held_back: np.ndarray  # voxels that the user has decided the other way
    including: bool
    margin: Image | None  # how much more the model favours what the click wants than anything else


def crop_around(lattice: Grid, seeds: np.ndarray, side: float) -> tuple[Grid, int]:
    """A crop `side` long in the plane and centred on the seeds, and how many slices one step of the spread crosses."""
    stride = max(round(side / 24 / lattice.spacing[0]), 1)
    half = np.ceil(side / 2 / lattice.spacing).astype(int)
    half[0] = stride * np.clip(round(0.4 * side / lattice.spacing[0] / stride), 2, MAX_STEPS) + np.ptp(seeds[:, 0]) // 2
    centre = (seeds.min(0) + seeds.max(0)) // 2
    low, high = centre - half, centre + half + 1
    low[0], high[0] = max(low[0], 0), min(high[0], lattice.shape[0])
    return lattice.cropped(tuple(map(slice, low.tolist(), high.tolist()))), stride


class Window:
    def __init__(self, image: Image, situation: Situation, stride: int) -> None:
        native = situation.grid
        self.situation = situation
        self.start = int(np.bincount(situation.seeds[:, 0]).argmax())
        self.grid = native.resized((native.shape[0], SIDE, SIDE))
        self.stride, self.side = stride, float(native.extent[1:].mean())
        self.seeds = self.grid.to_index(native.to_world(situation.seeds))
        self._image, self._planes = image, dict[int, np.ndarray]()
        grey, inside = self._grey(self.start), self._covered(image.grid, self.start)
        self._mean, self._deviation = float(grey[inside].mean()), float(grey[inside].std()) or 1.0
        self._seed_grey = float((grey * self._dots(self.start)).sum() / self._dots(self.start).sum())

    def shrink(self, mask: np.ndarray) -> np.ndarray:
        """One native slice at the window's size."""
        return resample_image(mask[None], self._slice_of(self.situation.grid, 0), self._slice_of(self.grid, 0))[0]

    def enlarge(self, plane: np.ndarray) -> np.ndarray:
        return resample_image(plane[None], self._slice_of(self.grid, 0), self._slice_of(self.situation.grid, 0))[0]

    def inputs(self, index: int, previous: int | None, previous_fix: np.ndarray | None) -> np.ndarray:
        """The network's (channels, 1, SIDE, SIDE) input for a slice, given the one that the fix comes from."""
        planes = self._plane(index)
        link = np.zeros((4, SIDE, SIDE), np.float32)
        if previous is not None and previous_fix is not None:
            link[0] = np.sqrt(abs(index - previous) * self.grid.spacing[0] / self.side) * 4
            link[1:3], link[3] = self._plane(previous)[[0, 4]], self.shrink(previous_fix)
        return np.concatenate([planes, link])[:, None]

    def _plane(self, index: int) -> np.ndarray:
        if index not in self._planes:
            known, inside = self.situation, self._covered(self._image.grid, index)
            grey = self._grey(index)
            margin = sure = np.zeros((SIDE, SIDE))
            if known.margin:
                sure = self._covered(known.margin.grid, index)
                margin = sure * np.tanh(
                    resample_image(known.margin.array[0], known.margin.grid, self._slice_of(self.grid, index))[0] / 6
                )
            held = self.shrink(known.held_back[index])
            planes = [
                *(((grey - level) / self._deviation).clip(-4, 4) * inside for level in (self._mean, self._seed_grey)),
                *(margin, sure, self.shrink(known.settled[index]), self.shrink(known.others[index])),
                np.maximum(4.0 * (held > 0) if held.sum() < 30 else held > 0, ~inside),
                4 * self._dots(index),
                2 * np.exp(-6 * self._distances(self.seeds, index) / SIDE),
                np.full((SIDE, SIDE), known.including),
            ]
            self._planes[index] = np.array(planes, np.float32)
        return self._planes[index]

    def _grey(self, index: int) -> np.ndarray:
        target, image = self._slice_of(self.grid, index), self._image
        box = image.grid.box_around(target.cropped((slice(-1, 2), *[slice(-2, SIDE + 2)] * 2)).corners)
        if box is None:
            return np.zeros((SIDE, SIDE), np.float32)
        channels = image.array[(slice(3 if image.colour else 1), *box)]
        return resample_image(finite(channels).mean(0, dtype=np.float32), image.grid.cropped(box), target)[0]

    def _dots(self, index: int) -> np.ndarray:
        near = self.seeds[np.abs(self.seeds[:, 0] - index) <= self.stride / 2]
        return np.exp(-(self._distances(near * [0, 1, 1], 0) ** 2) / 4) if len(near) else np.zeros((SIDE, SIDE))

    def _distances(self, points: np.ndarray, index: int) -> np.ndarray:
        """To the nearest of `points`, in the window's pixels."""
        points, pixels = points[:: len(points) // 100 + 1, :, None, None], np.arange(SIDE)
        across = (points[:, 0] - index) * self.grid.spacing[0] * SIDE / self.side
        return np.sqrt((across**2 + (points[:, 1] - pixels[:, None]) ** 2 + (points[:, 2] - pixels) ** 2).min(0))

    def _covered(self, grid: Grid, index: int) -> np.ndarray:
        matrix, pixels = self.grid.index_map(grid)[:3, :, None, None], np.arange(SIDE)
        places = matrix[:, 0] * index + matrix[:, 1] * pixels[:, None] + matrix[:, 2] * pixels + matrix[:, 3]
        return (np.abs((places + 0.5) / np.reshape(grid.shape, (3, 1, 1)) - 0.5) <= 0.5).all(0)

    @staticmethod
    def _slice_of(grid: Grid, index: int) -> Grid:
        return grid.cropped((slice(index, index + 1), slice(0, grid.shape[1]), slice(0, grid.shape[2])))
