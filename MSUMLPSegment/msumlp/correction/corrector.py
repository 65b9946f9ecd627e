"""Applying clicks, scribbles and carried fixes to a segmentation as it is now."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np
from scipy import ndimage

from msumlp.correction.spread import Decide, spread
from msumlp.correction.window import Situation, Window, crop_around
from msumlp.errors import MsumlpError
from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image, Segment, cropped_segment
from msumlp.imaging.segment_algebra import combined, emptied, mask_on, without
from msumlp.inference.layout import nearest_patient_order
from msumlp.inference.segmenter import open_segmenter
from msumlp.models.card import ModelCard

CLICK_MODELS = Path(__file__).parent / "bundled"
# A window's side: so many times the click's distance from the present border, within these many units.
SIDE_PER_DEPTH = 12
SMALLEST_SIDE, USUAL_SIDE = 56, 128
UNITS_PER_IMAGE = 160
SMALLEST_CARRIED_FIX = 4  # voxels; fewer are a click's pin, not a stroke


class Margins(Protocol):
    @property
    def unit(self) -> float: ...

    def margin(self, name: str, point: np.ndarray) -> Image | None: ...


@dataclass(frozen=True, eq=False)
class Edits:
    """Segments and, for each, the voxels that the user has put in or taken out, which no later fix may undo."""

    segments: list[Segment]
    pinned: list[Segment]

    @classmethod
    def fresh(cls, segments: list[Segment]) -> "Edits":
        return cls(segments, [emptied(segment) for segment in segments])


def click_network(card: ModelCard | None) -> Decide:
    runtime = open_segmenter(CLICK_MODELS / (card.clicks if card else "general"), "cpu").runtime

    def decide(window: Window, index: int, inputs: np.ndarray) -> np.ndarray:
        logits = runtime.run(inputs[None])[0, :, 0]
        return logits[1] - logits[0]

    return decide


@dataclass(frozen=True)
class Corrector:
    image: Image
    lattice: Grid  # the segmentation's, usually the image's
    decide: Decide
    evidence: Margins | None = None

    def click(self, edits: Edits, target: int, points: np.ndarray, including: bool) -> Edits:
        """`points` are one click, or the vertices of a scribble, in RAS."""
        lattice = nearest_patient_order(self.lattice, slices_first=True)
        seeds = voxels_along(lattice, points)
        segment = edits.segments[target]
        box = tuple(map(slice, seeds.min(0).tolist(), (seeds.max(0) + 1).tolist()))
        wrong = mask_on(segment, lattice.cropped(box))[tuple((seeds - seeds.min(0)).T)] != including
        pin = np.zeros(lattice.cropped(box).shape, bool)
        pin[tuple((seeds - seeds.min(0)).T)] = True
        if wrong.any():
            edits = self._fixed(edits, target, lattice, seeds[wrong], including)
        pinned = list(edits.pinned)
        pinned[target] = combined(pinned[target], Segment(segment.label, pin, lattice.cropped(box)), np.logical_or)
        return replace(edits, pinned=pinned)

    def carry(self, edits: Edits, target: int) -> Edits:
        """Carry each hand-made fix of the segment that lies in one slice to the slices beside it."""
        pinned, carried = edits.pinned[target], False
        inside = mask_on(edits.segments[target], pinned.grid)
        for including in (True, False):
            islands, _ = ndimage.label(pinned.mask & (inside == including), np.ones((3, 3, 3)))
            for number, box in enumerate(ndimage.find_objects(islands), 1):
                patch = Segment(pinned.label, islands[box] == number, pinned.grid.cropped(box))
                if np.count_nonzero(patch.mask) >= SMALLEST_CARRIED_FIX:
                    edits, carried = self._carried(edits, target, patch, including), True
        if not carried or self.lattice.is_flat:
            raise MsumlpError("There is no fix to carry. First paint or erase this segment on one slice of a volume.")
        return edits

    def _carried(self, edits: Edits, target: int, patch: Segment, including: bool) -> Edits:
        lattice = nearest_patient_order(self.lattice, slices_first=True)
        voxels = lattice.to_index(patch.grid.to_world(np.argwhere(patch.mask)))
        across = int(np.ptp(voxels, axis=0).round().argmin())
        lattice = lattice.reordered([across, *(axis for axis in range(3) if axis != across)])
        box = lattice.box_around(patch.grid.corners)
        if box is None:
            return edits
        mask = mask_on(patch, lattice.cropped(box))
        fullest = int(mask.sum((1, 2)).argmax())
        depth = ndimage.distance_transform_edt(np.pad(mask[fullest], 1), lattice.spacing[1:])
        seed = (
            np.array([fullest + 1, *np.unravel_index(depth.argmax(), depth.shape)]) - 1 + [part.start for part in box]
        )
        return self._fixed(edits, target, lattice, seed[None], including, patch)

    def _fixed(
        self, edits: Edits, target: int, lattice: Grid, seeds: np.ndarray, including: bool, given: Segment | None = None
    ) -> Edits:
        segment = edits.segments[target]
        grid, stride = crop_around(lattice, seeds, self._side(segment, lattice, seeds, including, given))
        seeds = grid.to_index(lattice.to_world(seeds)).round().astype(int)
        own, others = mask_on(segment, grid), np.zeros(grid.shape, bool)
        held_back = (mask_on(edits.pinned[target], grid) & (own != including)) | ~mask_on(
            _whole(segment, lattice), grid
        )
        rivals = {}
        for index, other in enumerate(edits.segments):
            if index != target and grid.box_around(other.grid.corners) and (mask := mask_on(other, grid)).any():
                others |= mask
                if including and not (mask & own).any():  # segments that overlap already are meant to
                    rivals[index] = mask
                    held_back |= mask & mask_on(edits.pinned[index], grid)
        margin = self.evidence.margin(segment.label.name, grid.to_world(seeds.mean(0))) if self.evidence else None
        if margin and not including:
            margin = replace(margin, array=-margin.array)
        settled = own == including
        by_hand = mask_on(given, grid)[seeds[0, 0]] if given else None
        if by_hand is not None:
            settled[seeds[0, 0]] &= ~by_hand  # the network was taught on the slice as it was before its fix
        window = Window(self.image, Situation(grid, seeds, settled, others, held_back, including, margin), stride)
        fix = cropped_segment(segment.label, spread(window, self.decide, by_hand), grid)
        segments, pinned = list(edits.segments), list(edits.pinned)
        segments[target] = combined(segment, fix, np.logical_or if including else without)
        for index, mask in rivals.items():
            if (mask & mask_on(fix, grid)).any():
                segments[index], pinned[index] = (combined(each[index], fix, without) for each in (segments, pinned))
        return Edits(segments, pinned)

    def _side(
        self, segment: Segment, lattice: Grid, seeds: np.ndarray, including: bool, given: Segment | None
    ) -> float:
        """The deeper a click lies in the wrong region, the larger that region is."""
        in_plane = lattice.extent[1:].max()
        unit = (
            self.evidence.unit if self.evidence else max(in_plane / UNITS_PER_IMAGE, 0.75 * lattice.spacing[1:].min())
        )
        middle = seeds[len(seeds) // 2]
        plane = lattice.cropped((slice(middle[0], middle[0] + 1), *(slice(0, n) for n in lattice.shape[1:])))
        settled = mask_on(segment, plane)[0] == including
        side = USUAL_SIDE * unit
        if given:
            side = 2.5 * np.ptp(lattice.to_index(given.grid.corners), axis=0)[1:] @ lattice.spacing[1:] / 2
        elif settled.any():
            rim = np.argwhere(settled & ~ndimage.binary_erosion(settled))
            side = min(
                SIDE_PER_DEPTH * np.linalg.norm((rim - middle[1:]) * lattice.spacing[1:], axis=1).min(), 2 * side
            )
        stroke = 1.5 * (np.ptp(seeds, axis=0) * lattice.spacing)[1:].max()
        return float(max(min(side, 1.2 * in_plane), SMALLEST_SIDE * unit, stroke))


def _whole(segment: Segment, lattice: Grid) -> Segment:
    return Segment(segment.label, np.ones((1, 1, 1), bool), lattice.resized((1, 1, 1)))


def voxels_along(lattice: Grid, points: np.ndarray) -> np.ndarray:
    """The voxels that a click hits or a scribble crosses."""
    vertices = lattice.to_index(points)
    if lattice.shape[0] == 1:
        vertices[:, 0] = np.where(np.abs(vertices[:, 0]) <= 1, 0, vertices[:, 0])
    vertices = vertices.clip(-max(lattice.shape), 2 * max(lattice.shape))
    lengths = np.concatenate([[0], np.abs(np.diff(vertices, axis=0)).max(1, initial=0).cumsum()])
    steps = np.union1d(np.linspace(0, lengths[-1], min(int(2 * lengths[-1]) + 1, 10**5)), lengths)
    voxels = np.floor(np.column_stack([np.interp(steps, lengths, along) for along in vertices.T]) + 0.5).astype(int)
    voxels = np.unique(voxels[((voxels >= 0) & (voxels < lattice.shape)).all(1)], axis=0)
    if not len(voxels):
        raise MsumlpError(f"The point at RAS {np.round(points[0], 1).tolist()} lies outside the scan.")
    return voxels
