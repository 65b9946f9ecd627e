"""Putting the worker's segments into the scene."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer

from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Segment
from msumlp.imaging.segment_algebra import combined, emptied
from msumlp.labels import default_label
from MSUMLPSegmentLib.scene import edits, geometry, segments, sequences, volumes

MODEL = "MSUMLP.Model"
FORCED = "MSUMLP.Forced"
ROI = "MSUMLP.Roi"


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a scan lay when its run began. A transform that moves meanwhile then takes the result along."""

    volume: Any
    from_world: np.ndarray
    lattice: Grid  # in the result's own coordinates
    transform_id: str | None  # None also under a non-linear transform: the result then lies in the world itself
    index_values: list[str]

    @classmethod
    def of(cls, volume: Any) -> "Placement":
        matrix, own, frames = geometry.to_world(volume), volumes.own_grid(volume), sequences.frames_of(volume)
        index_values = frames.index_values if frames else []
        if matrix is None:
            return cls(volume, np.eye(4), geometry.world_grid(volume, own), None, index_values)
        return cls(volume, np.linalg.inv(matrix), own, volume.GetTransformNodeID(), index_values)


@dataclass(frozen=True, eq=False)
class Origin:
    """What made a result."""

    model: str = ""
    roi: Grid | None = None
    forced: bool = False


def source_of(node: Any) -> Any:
    return node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())


def is_ours(node: Any) -> bool:
    return node.GetAttribute(edits.ORIGINAL) is not None


def made_of(volume: Any) -> list[Any]:
    return [n for n in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if volume and source_of(n) is volume]


def may_replace(node: Any, volume: Any, origin: Origin) -> bool:
    """Only an empty node, or what this model made of this part of this scan and nobody has touched since."""
    if not node or not slicer.mrmlScene.IsNodePresent(node):
        return False
    frames = sequences.as_they_are(node)
    if not any(segments.ids_of(frame) for frame in frames):
        return True
    if source_of(node) is not volume or node.GetAttribute(MODEL) != origin.model:
        return False
    centres = (s.grid.corners.mean(0) for s in segments.read_all(node).values() if s.mask.any())
    elsewhere = origin.roi and any(np.abs(origin.roi.to_index(centre)).max() > 0.5 for centre in centres)
    return not elsewhere and not any(map(edits.holds_users_work, frames))


def put_result(node: Any, frames: list[list[Segment]], placement: Placement, origin: Origin) -> Any:
    """Fills `node`, or a new one if that is None, and returns it."""
    if node is None:
        name = slicer.mrmlScene.GenerateUniqueName(f"{placement.volume.GetName()} {origin.model or 'segments'}")
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    node.SetAndObserveTransformNodeID(placement.transform_id)
    if placement.index_values and (scans := sequences.frames_of(placement.volume)):
        nodes = [_filled(slicer.vtkMRMLSegmentationNode(), frame, placement, origin) for frame in frames]
        sequences.play_along(node, nodes, placement.index_values, scans)
    else:
        _filled(node, frames[0], placement, origin)
    node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), placement.volume.GetID())
    return node


def _filled(node: Any, found: list[Segment], placement: Placement, origin: Origin) -> Any:
    modifying = node.StartModify()
    try:
        node.GetSegmentation().RemoveAllSegments()
        node.GetSegmentation().SetSourceRepresentationName(segments.LABELMAP)
        segments.set_reference_grid(node, placement.lattice)
        for segment in found:
            segments.add_segment(node, segments.seen_from(segment, placement.from_world), placement.lattice)
        node.SetAttribute(MODEL, origin.model)
        node.SetAttribute(FORCED, "1" if origin.forced else "")
        to_voxels = np.linalg.solve(placement.lattice.affine, placement.from_world)
        node.SetAttribute(ROI, json.dumps((to_voxels @ origin.roi.affine).tolist()) if origin.roi else "")
        edits.mark_as_ours(node)
    finally:
        node.EndModify(modifying)
    return node


def add_first_segment(node: Any, volume: Any) -> Any:
    """Gives `node`, or a new node, an empty segment to click into. Other frames that have segments keep them."""
    placement, frames = Placement.of(volume), sequences.as_they_are(node) if node else []
    known = [label for frame in frames for label in segments.labels_of(frame).values()]
    label = known[0] if known else default_label(1, 0, "Segment_1")
    first = Segment(label, np.zeros((1, 1, 1), bool), placement.lattice.cropped((slice(0, 1),) * 3))
    if not known:
        return put_result(node, [[first]] * max(len(placement.index_values), 1), placement, Origin())
    segments.add_segment(node, first, placement.lattice)
    return node


def origin_of(node: Any) -> Origin:
    """The ROI is kept in the scan's voxels, so it follows the scan, also when a transform is hardened."""
    text, volume, roi = node.GetAttribute(ROI), source_of(node), None
    if text and volume and volume.GetImageData():
        roi = Grid((1, 1, 1), geometry.world_grid(volume, volumes.own_grid(volume)).affine @ np.array(json.loads(text)))
    return Origin(node.GetAttribute(MODEL) or "", roi, bool(node.GetAttribute(FORCED)))


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A segmentation as a correction starts from it, in world space."""

    node: Any
    ids: list[str]
    segments: list[Segment]
    pinned: list[Segment]
    lattice: Grid
    from_world: np.ndarray
    state: str

    @classmethod
    def of(cls, node: Any, volume: Any) -> "Snapshot":
        from_world = segments.from_world(node)
        edits.watch(node)
        scan = geometry.moved(geometry.world_grid(volume, volumes.own_grid(volume)), from_world)
        reference = segments.reference_grid(node) or scan
        # The segmentation's own lattice, which may be finer than the scan's, grown to cover both.
        indices = reference.to_index(np.concatenate([reference.corners, scan.corners])).round(2)
        lattice = reference.cropped(tuple(map(slice, *np.ceil([indices.min(0), indices.max(0)]).astype(int).tolist())))
        own = {id: segments.read_own(node, id, label) for id, label in segments.labels_of(node).items()}
        pins = [edits.pinned(node, id, segment) for id, segment in own.items()]

        def in_world(each: list[Segment]) -> list[Segment]:
            on_lattice = (combined(emptied(Segment(s.label, s.mask, lattice)), s, np.logical_or) for s in each)
            return [segments.in_world(segment, node) for segment in on_lattice]

        world = geometry.world_grid(node, lattice)
        return cls(node, list(own), in_world(list(own.values())), in_world(pins), world, from_world, state_of(node))

    def apply(self, changed: list[int], fixed: list[Segment], pinned: list[Segment]) -> None:
        lattice = geometry.moved(self.lattice, self.from_world)
        for index, segment, pins in zip(changed, fixed, pinned, strict=True):
            segment, pins = (segments.seen_from(each, self.from_world) for each in (segment, pins))
            edits.set_baseline(self.node, self.ids[index], combined(segment, pins, np.logical_xor))
            segments.replace_mask(self.node, self.ids[index], segment, lattice)
        edits.forget_old_baselines(self.node)


def state_of(node: Any) -> str:
    """Changes whenever a mask, a name or the node's place in the world does."""
    stamps = [(label, mask_stamp(node, id)) for id, label in segments.labels_of(node).items()]
    return f"{stamps} {geometry.place_of(node)}"


def mask_stamp(node: Any, id: str) -> object:
    segment = node.GetSegmentation().GetSegment(id)
    labelmap = segment.GetRepresentation(segments.LABELMAP)
    return labelmap and (labelmap.GetMTime(), segment.GetLabelValue())
