"""A segmentation in the coordinates of its scan's own file, and as surfaces."""

import errno
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from msumlp.errors import MsumlpError
from msumlp.files import replacing, safe_name
from msumlp.imaging.grid import LPS_TO_RAS
from msumlp.imaging.image import Segment, cropped_segment
from MSUMLPSegmentLib.scene import geometry, segments, volumes

SURFACE = "Closed surface"


def on_scan(node: Any, volume: Any) -> list[Segment]:
    """The segments with the volume's transform undone, so that they overlay the file it came from."""
    matrix, found = geometry.to_world(volume), list(segments.read_all(node).values())
    if matrix is not None:
        return [segments.seen_from(segment, np.linalg.inv(matrix)) for segment in found]
    grid, transform = volumes.own_grid(volume), geometry.transform_of(volume)
    return [
        cropped_segment(s.label, geometry.warped(s.mask[..., None], s.grid, grid, transform, False)[..., 0] > 0, grid)
        for s in found
    ]


def write_surfaces(node: Any, path: Path) -> list[Path]:
    """One STL file per segment that has voxels, named after `path` and the segment, in LPS world millimetres."""
    labels = segments.labels_of(node)
    paths = {id: path.with_name(f"{path.stem} {x.value} {safe_name(x.name)}.stl") for id, x in labels.items()}
    if taken := [each for each in paths.values() if each.exists()]:  # the dialog has asked about `path` only
        raise MsumlpError(_("{path} exists already. Choose another name, or remove it.").format(path=taken[0]))
    had_surfaces, written = node.GetSegmentation().ContainsRepresentation(SURFACE), list[Path]()
    node.CreateClosedSurfaceRepresentation()
    to_lps = vtk.vtkGeneralTransform()
    to_lps.Concatenate(slicer.util.vtkMatrixFromArray(LPS_TO_RAS))
    to_lps.Concatenate(geometry.transform_of(node))
    try:
        for id in labels:
            surface = node.GetClosedSurfaceInternalRepresentation(id)
            if surface and surface.GetNumberOfPoints():
                moved, writer = vtk.vtkTransformPolyDataFilter(), vtk.vtkSTLWriter()
                moved.SetInputData(surface)
                moved.SetTransform(to_lps)
                writer.SetInputConnection(moved.GetOutputPort())
                writer.SetFileTypeToBinary()
                writer.SetHeader("MSUMLPSegment output. SPACE=LPS")
                written.append(paths[id])
                with replacing(written[-1]) as draft:
                    writer.SetFileName(str(draft))
                    if not writer.Write() or writer.GetErrorCode():
                        raise OSError(errno.EIO, "Could not be written; is the disk full?")
    finally:
        if not had_surfaces:
            node.RemoveClosedSurfaceRepresentation()
    return written
