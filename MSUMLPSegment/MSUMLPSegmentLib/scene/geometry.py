"""A node's place in the world, through whatever transforms it is under."""

import itertools
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from msumlp.imaging.grid import Box, Grid, covering_grid, refuse_absurd_size


def to_world(node: Any) -> np.ndarray | None:
    """The matrix from the node's own coordinates to the world's; None under a non-linear transform."""
    parent, matrix = node.GetParentTransformNode(), vtk.vtkMatrix4x4()
    if parent and not parent.IsTransformToWorldLinear():
        return None
    if parent:
        parent.GetMatrixTransformToWorld(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def place_of(node: Any) -> object:
    """Changes whenever the node's transform to the world does."""
    parent = node.GetParentTransformNode()
    return parent and (parent.GetID(), parent.GetTransformToWorldMTime())


def moved(grid: Grid, matrix: np.ndarray) -> Grid:
    return Grid(grid.shape, matrix @ grid.affine, grid.calibrated)


def transform_of(node: Any) -> Any:
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node.GetParentTransformNode(), None, transform)
    return transform


def world_grid(node: Any, own: Grid) -> Grid:
    """Where the node's grid lies in the world. If it is bent there, a straight grid that covers it."""
    if (matrix := to_world(node)) is not None:
        return moved(own, matrix)
    transform = transform_of(node)
    indices = np.array(list(itertools.product(*(np.linspace(0, length - 1, 9) for length in own.shape))))
    points = np.array([transform.TransformPoint(point.tolist()) for point in own.to_world(indices)])
    steps = np.linalg.lstsq(indices - indices.mean(0), points - points.mean(0), rcond=None)[0].T
    steps = np.where(np.array(own.shape) > 1, steps, own.affine[:3, :3])
    half = steps.sum(1) / 2
    return covering_grid(np.concatenate([points - half, points + half]), steps, own.calibrated)


def vtk_image(array: np.ndarray, image: Any = None) -> Any:
    """A copy of (k, j, i, components)."""
    image = vtk.vtkImageData() if image is None else image
    image.SetDimensions(*array.shape[2::-1])
    array = array.view(np.uint8) if array.dtype == bool else array.astype(array.dtype.newbyteorder("="), copy=False)
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(array.reshape(-1, array.shape[3]), deep=True))
    return image


def voxels_of(image: Any) -> np.ndarray:
    """A (k, j, i, components) view."""
    return numpy_support.vtk_to_numpy(image.GetPointData().GetScalars()).reshape(*image.GetDimensions()[::-1], -1)


def warped(array: np.ndarray, source: Grid, target: Grid, target_to_source: Any, smooth: bool) -> np.ndarray:
    """(k, j, i, components) on `target`, through a VTK transform between the two grids' spaces."""
    refuse_absurd_size(target.shape, "The scan under its transform")
    chain = vtk.vtkGeneralTransform()
    chain.PostMultiply()
    chain.Concatenate(slicer.util.vtkMatrixFromArray(target.ijk_to_ras))
    chain.Concatenate(target_to_source)
    chain.Concatenate(slicer.util.vtkMatrixFromArray(np.linalg.inv(source.ijk_to_ras)))
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(vtk_image(array))
    reslice.SetResliceTransform(chain)
    reslice.SetInterpolationMode(vtk.VTK_RESLICE_LINEAR if smooth else vtk.VTK_RESLICE_NEAREST)
    reslice.SetBackgroundLevel(float(np.nanmin(array)) if smooth else 0)
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent(*(bound for length in target.shape[::-1] for bound in (0, length - 1)))
    reslice.Update()
    return voxels_of(reslice.GetOutput()).copy()


def extent_box(image: Any) -> Box:
    extent = image.GetExtent()
    return tuple(slice(extent[2 * axis], extent[2 * axis + 1] + 1) for axis in (2, 1, 0))
