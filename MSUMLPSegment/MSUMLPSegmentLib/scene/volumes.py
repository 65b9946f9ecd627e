"""Volume nodes as images in world space, and back."""

from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from msumlp.errors import MsumlpError
from msumlp.imaging import formats
from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image, colour_or_grey
from MSUMLPSegmentLib.scene import geometry

# Present on a picture with no scale of its own: the pixel size in mm that is known for it, or 0.
PIXEL_MM = "MSUMLP.PixelMm"
MODALITY = "MSUMLP.Modality"


def dicom_files(volume: Any) -> list[Path]:
    uids, database = (volume.GetAttribute("DICOM.instanceUIDs") or "").split(), getattr(slicer, "dicomDatabase", None)
    files = [database.fileForInstance(uid) for uid in uids] if database else []
    return [Path(file) for file in files] if all(file and Path(file).is_file() for file in files) else []


def stored_files(node: Any) -> list[Path]:
    storage = node.GetStorageNode()
    return [Path(storage.GetFullNameFromFileName())] if storage and storage.GetFileName() else []


def first_plane(volume: Any) -> Any:
    """The first DICOM image that the volume was loaded from, if any."""
    if not (files := dicom_files(volume)):
        return None
    from msumlp.imaging.dicom.planes import read_planes

    return next(iter(read_planes(files[:1])), None)


def _learn_origin(volume: Any) -> None:
    """Kept in attributes, since saving the scene turns every source into a NRRD file with a spacing."""
    if volume.GetAttribute(MODALITY) is not None:
        return
    plane = first_plane(volume)
    volume.SetAttribute(MODALITY, str(plane.header.get("Modality", "")) if plane else "")
    from_picture = any(formats.ending_of(path) in formats.PICTURES for path in stored_files(volume))
    flat = volume.GetImageData().GetDimensions()[2] == 1
    if flat and (from_picture or volume.GetSpacing()[:2] == (1, 1)):
        known = plane.pixel_mm if plane else None
        volume.SetAttribute(PIXEL_MM, str(np.sqrt(np.prod(known)) if known else 0))


def pixel_mm(volume: Any) -> float | None:
    """None for a volume whose spacing is true."""
    own_grid(volume)
    return None if volume.GetAttribute(PIXEL_MM) is None else float(volume.GetAttribute(PIXEL_MM))


def own_grid(volume: Any) -> Grid:
    """Before any transform."""
    image = volume.GetImageData()
    if not image or not image.GetPointData().GetScalars():
        raise MsumlpError(_("'{name}' is empty. Load a scan first.").format(name=volume.GetName()))
    _learn_origin(volume)
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    calibrated = volume.GetAttribute(PIXEL_MM) is None
    whole = Grid.from_ijk_to_ras((1, 1, 1), slicer.util.arrayFromVTKMatrix(matrix), calibrated)
    return whole.cropped(geometry.extent_box(image))


def image_of(volume: Any, frame: Any = None) -> Image:
    """The volume as it lies in the world. `frame` is the node of its sequence to show in its place."""
    source = frame or volume
    own = own_grid(source)
    own = Grid(own.shape, own.affine, own_grid(volume).calibrated)
    grid, voxels = geometry.world_grid(volume, own), geometry.voxels_of(source.GetImageData())
    if geometry.to_world(volume) is None:
        voxels = geometry.warped(voxels, own, grid, geometry.transform_of(volume).GetInverse(), smooth=True)
    modality = volume.GetAttribute(MODALITY) or None
    if voxels.shape[3] in (2, 3, 4) and (grid.is_flat or voxels.dtype == np.uint8):
        return colour_or_grey(voxels, grid, modality)
    return Image(np.moveaxis(voxels, -1, 0), grid, modality)


def state_of(volume: Any, frame: Any = None) -> str:
    """Changes whenever the volume's voxels or its place in the world do."""
    grid, image = own_grid(frame or volume), (frame or volume).GetImageData()
    return f"{volume.GetID()} {image.GetMTime()} {grid.affine.tolist()} {geometry.place_of(volume)}"


def add_volume(image: Image, name: str) -> Any:
    kind = "vtkMRMLVectorVolumeNode" if image.colour else "vtkMRMLScalarVolumeNode"
    volume = slicer.mrmlScene.AddNewNodeByClass(kind, name)
    fill(volume, image)
    volume.CreateDefaultDisplayNodes()
    return volume


def fill(volume: Any, image: Image) -> None:
    volume.SetAttribute(MODALITY, image.modality or "")
    if not image.grid.calibrated:
        volume.SetAttribute(PIXEL_MM, "0")
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(image.grid.ijk_to_ras))
    volume.SetAndObserveImageData(geometry.vtk_image(np.moveaxis(image.array, 0, -1)))
