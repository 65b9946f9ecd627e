"""What the slice views show."""

from typing import Any

import numpy as np
import slicer

from msumlp.imaging.image import Image
from MSUMLPSegmentLib.scene import volumes

DOUBT_FROM, DOUBT_TO = 10, 50  # percent


def slice_nodes() -> list[Any]:
    return slicer.util.getNodesByClass("vtkMRMLSliceNode")


def composites() -> list[Any]:
    return slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")


def show_volume(volume: Any) -> None:
    if any(composite.GetBackgroundVolumeID() != volume.GetID() for composite in composites()):
        for composite in composites():
            composite.SetBackgroundVolumeID(volume.GetID())
        slicer.app.applicationLogic().FitSliceToAll()


def jump_to(point: np.ndarray | tuple[float, ...]) -> None:
    for node in slice_nodes():
        node.JumpSliceByOffsetting(*map(float, point))


def centre_on(point: tuple[float, ...]) -> None:
    for node in slice_nodes():
        node.JumpSliceByCentering(*point)


def looked_at(near: np.ndarray) -> np.ndarray:
    """Where the three main views' planes meet; along any direction that they leave open, as at `near`."""
    planes = [
        slicer.util.arrayFromVTKMatrix(n.GetSliceToRAS())
        for n in slice_nodes()
        if n.GetLayoutName() in ("Red", "Yellow", "Green")
    ]
    normals = np.array([plane[:3, 2] for plane in planes]).reshape(-1, 3)
    offsets = np.array([plane[:3, 2] @ (plane[:3, 3] - near) for plane in planes])
    return near + np.linalg.lstsq(normals, offsets, rcond=0.1)[0]


class DoubtOverlay:
    """A scratch foreground volume. Hiding it gives the views their own foreground back."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._before: list[tuple[Any, str | None, float]] = []

    def show(self, percent: Image) -> None:
        self.hide()
        colors, display, volume = (
            slicer.vtkMRMLColorTableNode(),
            slicer.vtkMRMLScalarVolumeDisplayNode(),
            slicer.vtkMRMLScalarVolumeNode(),
        )
        colors.SetTypeToUser()
        colors.SetNumberOfColors(256)
        for level in range(256):
            colors.SetColor(level, 1, 0.2 + 0.8 * level / 255, 1 - level / 255, 1)
        self._nodes = [volume, display, colors]
        for node in self._nodes:
            node.SetName("Doubt")
            node.SetHideFromEditors(True)
            node.SetSaveWithScene(False)
            slicer.mrmlScene.AddNode(node)
        volumes.fill(volume, percent)
        display.SetAndObserveColorNodeID(colors.GetID())
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(DOUBT_FROM, DOUBT_TO)
        display.SetThreshold(DOUBT_FROM, 100)
        display.SetApplyThreshold(True)
        volume.SetAndObserveDisplayNodeID(display.GetID())
        self._before = [(c, c.GetForegroundVolumeID(), c.GetForegroundOpacity()) for c in composites()]
        for composite in composites():
            composite.SetForegroundVolumeID(volume.GetID())
            composite.SetForegroundOpacity(0.7)

    def hide(self) -> None:
        for composite, volume_id, opacity in self._before:
            composite.SetForegroundVolumeID(volume_id)
            composite.SetForegroundOpacity(opacity)
        for node in self._nodes:
            if slicer.mrmlScene.IsNodePresent(node):
                slicer.mrmlScene.RemoveNode(node)
        self._nodes, self._before = [], []
