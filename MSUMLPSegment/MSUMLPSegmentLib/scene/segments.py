"""A segmentation node's segments as cropped masks in world space, and back."""

from dataclasses import replace
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from msumlp.errors import MsumlpError
from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Segment, cropped_segment
from msumlp.imaging.segment_algebra import mask_on
from msumlp.labels import Label, label_from_slicer, with_free_value
from MSUMLPSegmentLib.scene import geometry

LABELMAP = "Binary labelmap"
REFERENCE_GEOMETRY = "Reference image geometry"
TERMINOLOGY_TAG = "TerminologyEntry"
# Slicer renumbers label values as it pleases, so the one that exports should carry is kept in a tag.
VALUE_TAG = "MSUMLP.Value"


def tag(segment: Any, name: str) -> str:
    value = vtk.reference("")
    return str(value) if segment.GetTag(name, value) else ""


def ids_of(node: Any) -> list[str]:
    return list(node.GetSegmentation().GetSegmentIDs())


def labels_of(node: Any) -> dict[str, Label]:
    """By segment ID, each with a value of its own. Tagged segments have first choice."""
    segments = {id: node.GetSegmentation().GetSegment(id) for id in ids_of(node)}
    labels: dict[str, Label] = {}
    for id, segment in sorted(segments.items(), key=lambda item: not tag(item[1], VALUE_TAG)):
        value = int(tag(segment, VALUE_TAG) or max(segment.GetLabelValue(), 1))
        label = label_from_slicer(value, segment.GetName() or id, segment.GetColor(), tag(segment, TERMINOLOGY_TAG))
        labels[id] = with_free_value(label, list(labels.values()))
    return {id: labels[id] for id in segments}


def _grid_of(labelmap: Any) -> Grid:
    matrix = vtk.vtkMatrix4x4()
    labelmap.GetImageToWorldMatrix(matrix)
    return Grid.from_ijk_to_ras((1, 1, 1), slicer.util.arrayFromVTKMatrix(matrix)).cropped(
        geometry.extent_box(labelmap)
    )


def read_own(node: Any, id: str, label: Label) -> Segment:
    """In the node's own coordinates."""
    segmentation = node.GetSegmentation()
    if not segmentation.ContainsRepresentation(LABELMAP):
        segmentation.CreateRepresentation(LABELMAP)
    segment = segmentation.GetSegment(id)
    labelmap = segment.GetRepresentation(LABELMAP)
    if not labelmap or labelmap.IsEmpty() or not labelmap.GetPointData().GetScalars():
        return Segment(label, np.zeros((1, 1, 1), bool), Grid((1, 1, 1), np.eye(4)))
    return cropped_segment(label, geometry.voxels_of(labelmap)[..., 0] == segment.GetLabelValue(), _grid_of(labelmap))


def is_stored_as_voxels(node: Any) -> bool:
    return node.GetSegmentation().GetSourceRepresentationName() == LABELMAP


def store_as_voxels(node: Any, volume: Any) -> None:
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    node.GetSegmentation().CreateRepresentation(LABELMAP, True)
    node.GetSegmentation().SetSourceRepresentationName(LABELMAP)


def in_world(segment: Segment, node: Any) -> Segment:
    grid, mask = geometry.world_grid(node, segment.grid), segment.mask
    if geometry.to_world(node) is None:
        mask = (
            geometry.warped(mask[..., None], segment.grid, grid, geometry.transform_of(node).GetInverse(), False)[
                ..., 0
            ]
            > 0
        )
    return Segment(segment.label, mask, grid)


def read_all(node: Any) -> dict[str, Segment]:
    return {id: in_world(read_own(node, id, label), node) for id, label in labels_of(node).items()}


def from_world(node: Any) -> np.ndarray:
    matrix = geometry.to_world(node)
    if matrix is None:
        message = _("'{name}' is under a non-linear transform. Harden that transform on it, then correct it.")
        raise MsumlpError(message.format(name=node.GetName()))
    return np.linalg.inv(matrix)


def seen_from(segment: Segment, matrix: np.ndarray) -> Segment:
    return replace(segment, grid=geometry.moved(segment.grid, matrix))


def reference_grid(node: Any) -> Grid | None:
    """In the node's own coordinates."""
    image = slicer.vtkOrientedImageData()
    text = node.GetSegmentation().GetConversionParameter(REFERENCE_GEOMETRY)
    known = text and slicer.vtkSegmentationConverter.DeserializeImageGeometry(text, image, False)
    return _grid_of(image) if known and not image.IsEmpty() else None


def set_reference_grid(node: Any, grid: Grid) -> None:
    extent = [bound for length in grid.shape[::-1] for bound in (0, length - 1)]
    text = slicer.vtkSegmentationConverter.SerializeImageGeometry(
        slicer.util.vtkMatrixFromArray(grid.ijk_to_ras), extent
    )
    node.GetSegmentation().SetConversionParameter(REFERENCE_GEOMETRY, text)


def _labelmap(segment: Segment, lattice: Grid) -> Any:
    """With the lattice's matrix and an extent within it, as the Segment Editor keeps them, so nothing is resampled."""
    box = lattice.box_around(segment.grid.corners) if segment.mask.any() else None
    labelmap = slicer.vtkOrientedImageData()
    if box:
        geometry.vtk_image(mask_on(segment, lattice.cropped(box))[..., None], labelmap)
        labelmap.SetExtent(*(bound for part in box[::-1] for bound in (part.start, part.stop - 1)))
    else:
        geometry.vtk_image(np.zeros((1, 1, 1, 1), np.uint8), labelmap)
    labelmap.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(lattice.ijk_to_ras))
    return labelmap


def add_segment(node: Any, segment: Segment, lattice: Grid) -> str:
    """`segment` and `lattice` are in the node's own coordinates. Returns the segment's ID."""
    label, stored = segment.label, slicer.vtkSegment()
    stored.SetName(label.name)
    stored.SetColor(*(part / 255 for part in label.color))
    stored.SetNameAutoGenerated(False)
    stored.SetColorAutoGenerated(False)
    stored.SetTag(TERMINOLOGY_TAG, label.terminology_entry)
    stored.SetTag(VALUE_TAG, str(label.value))
    stored.AddRepresentation(LABELMAP, _labelmap(segment, lattice))
    id = f"msumlp-{label.value}"  # the same in every frame, so that one display node serves a sequence
    node.GetSegmentation().AddSegment(stored, id)
    return id


def replace_mask(node: Any, id: str, segment: Segment, lattice: Grid) -> None:
    """The segment gets a layer of its own first: in a shared one it would overwrite what it overlaps."""
    segmentation, logic = node.GetSegmentation(), slicer.vtkSlicerSegmentationsModuleLogic
    if segmentation.IsSharedBinaryLabelmap(id):
        segmentation.SeparateSegmentLabelmap(id)
    logic.SetBinaryLabelmapToSegment(_labelmap(segment, lattice), node, id, logic.MODE_REPLACE)
