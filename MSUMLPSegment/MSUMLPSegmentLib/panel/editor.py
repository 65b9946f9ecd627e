"""Slicer's Segment Editor, embedded. Its undo history is also the one that clicks go into."""

from typing import Any

import slicer

from MSUMLPSegmentLib.scene import edits, segments, sequences

SINGLETON_TAG = "MSUMLPSegment"
EFFECTS = ["Paint", "Erase", "Draw", "Scissors", "Smoothing", "Islands"]


class Editor:
    def __init__(self) -> None:
        self.widget = slicer.qMRMLSegmentEditorWidget()
        self.widget.segmentationNodeSelectorVisible = False
        self.widget.sourceVolumeNodeSelectorVisible = False
        self.widget.switchToSegmentationsButtonVisible = False
        self.widget.maximumNumberOfUndoStates = edits.UNDO_STEPS
        self.widget.unorderedEffectsVisible = False
        self.widget.setEffectNameOrder(EFFECTS)
        self.node: Any = None
        self._browser: tuple[Any, int] | None = None
        self._frame = -1

    def bind(self, segmentation: Any, volume: Any) -> None:
        if self.node is None:
            node = slicer.mrmlScene.GetSingletonNode(SINGLETON_TAG, "vtkMRMLSegmentEditorNode")
            if node is None:
                node = slicer.vtkMRMLSegmentEditorNode()
                node.SetSingletonTag(SINGLETON_TAG)
                node = slicer.mrmlScene.AddNode(node)
            self.node = node
            self.widget.setMRMLSegmentEditorNode(node)  # before the scene, as the widget asks
            self.widget.setMRMLScene(slicer.mrmlScene)
            self.widget.installKeyboardShortcuts()
        # The widget's hidden pickers choose nodes of their own, so it is asked what it has now.
        if self.widget.segmentationNode() is not segmentation:
            self.widget.setSegmentationNode(segmentation)
        if segmentation:
            edits.watch(segmentation)
            if self.widget.sourceVolumeNode() is not volume:
                self.widget.setSourceVolumeNode(volume)
            if (ids := segments.ids_of(segmentation)) and self.widget.currentSegmentID() not in ids:
                self.widget.setCurrentSegmentID(ids[0])
        self.widget.visible = bool(segmentation)
        self._follow(sequences.frames_of(segmentation) if segmentation else None)

    def release(self) -> None:
        if self.node:
            self.widget.setActiveEffect(None)
            self.widget.uninstallKeyboardShortcuts()
            self.widget.removeViewObservations()
            self.node = None

    def _follow(self, frames: sequences.Frames | None) -> None:
        if self._browser and not (frames and frames.browser is self._browser[0]):
            self._browser[0].RemoveObserver(self._browser[1])
            self._browser = None
        if frames and not self._browser:
            self._frame = frames.browser.GetSelectedItemNumber()
            self._browser = (frames.browser, frames.browser.AddObserver("ModifiedEvent", self._on_browsed))

    def _on_browsed(self, browser: Any, event: str) -> None:
        """An undo would write the previous frame's segments into this one."""
        if browser.GetSelectedItemNumber() != self._frame:
            self._frame = browser.GetSelectedItemNumber()
            self.forget_history()

    def forget_history(self) -> None:
        self.widget.undoEnabled = True  # setting it is the widget's only way to clear its history

    def close(self) -> None:
        self.release()
        self._follow(None)
        self.widget.setMRMLScene(None)
