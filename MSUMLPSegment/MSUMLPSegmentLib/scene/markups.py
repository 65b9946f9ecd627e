"""ROIs, and the markups that carry clicks and scribbles."""

from typing import Any

import numpy as np
import slicer

from msumlp.imaging.grid import Grid
from msumlp.imaging.image import roi_grid

POINTS = "vtkMRMLMarkupsFiducialNode"
CURVE = "vtkMRMLMarkupsCurveNode"


def roi_of(node: Any) -> Grid:
    """In world space."""
    matrix = slicer.util.arrayFromVTKMatrix(node.GetObjectToWorldMatrix())
    return roi_grid(matrix[:3, 3], matrix[:3, :3], np.array(node.GetSize()))


def add_roi(name: str, centre: np.ndarray, size: tuple[float, float, float]) -> Any:
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode", slicer.mrmlScene.GenerateUniqueName(name))
    node.CreateDefaultDisplayNodes()
    node.SetCenter(*centre.tolist())
    node.SetSize(*size)
    display = node.GetDisplayNode()
    display.SetFillVisibility(False)
    display.SetHandlesInteractive(True)
    display.SetTranslationHandleVisibility(True)
    return node


def start_placing(kind: str, color: tuple[float, float, float]) -> Any:
    """A scratch markups node that the next clicks in any view go to."""
    scene = slicer.mrmlScene
    node = scene.AddNewNodeByClass(kind, "MSUMLPSegment clicks")
    node.SetSaveWithScene(False)
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetSaveWithScene(False)
    display.SetSelectedColor(*color)
    display.SetActiveColor(*color)
    display.SetPointLabelsVisibility(False)
    display.SetPropertiesLabelVisibility(False)
    resume_placing(node)
    return node


def resume_placing(node: Any) -> None:
    selection = slicer.app.applicationLogic().GetSelectionNode()
    selection.SetReferenceActivePlaceNodeClassName(node.GetClassName())
    selection.SetActivePlaceNodeID(node.GetID())
    interaction().SetPlaceModePersistence(1)
    interaction().SetCurrentInteractionMode(interaction().Place)


def stop_placing(node: Any) -> None:
    if is_placing(node):
        interaction().SwitchToViewTransformMode()
    interaction().SetPlaceModePersistence(0)
    if slicer.mrmlScene.IsNodePresent(node):
        slicer.mrmlScene.RemoveNode(node)


def interaction() -> Any:
    return slicer.app.applicationLogic().GetInteractionNode()


def is_placing(node: Any) -> bool:
    active = slicer.app.applicationLogic().GetSelectionNode().GetActivePlaceNodeID()
    return interaction().GetCurrentInteractionMode() == interaction().Place and active == node.GetID()


def take_strokes(node: Any) -> list[np.ndarray]:
    """Removes the placed points and returns them in world space: each click alone, a curve as one stroke.

    The point that follows the mouse is only a preview, and stays.
    """
    placed = [
        n
        for n in range(node.GetNumberOfControlPoints())
        if node.GetNthControlPointPositionStatus(n) == node.PositionDefined
    ]
    points = np.array([node.GetNthControlPointPositionWorld(n) for n in placed])
    if node.IsA(CURVE) and len(placed) == node.GetNumberOfControlPoints() > 1:
        points = np.array(slicer.util.arrayFromMarkupsCurvePoints(node, world=True), float)
    for index in reversed(placed):
        node.RemoveNthControlPoint(index)
    return [points] if placed and node.IsA(CURVE) else [point[None] for point in points]
