"""Slicer's Segment Editor, embedded. Its undo history is also the one that clicks go into."""

from typing import Any

import slicer

from MSUMLPSegmentLib.scene import edits, sequences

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
        self._bound: tuple[Any, ...] = (None, None)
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
        if (segmentation, volume) != self._bound:
            self._bound = (segmentation, volume)
            if segmentation:
                edits.watch(segmentation)
            self.widget.setSegmentationNode(segmentation)
            self.widget.setSourceVolumeNode(volume if segmentation else None)
        self._follow(sequences.frames_of(segmentation) if segmentation else None)

    def release(self) -> None:
        if self.node:
            self.widget.setActiveEffect(None)
            self.widget.uninstallKeyboardShortcuts()
            self.widget.removeViewObservations()
            self.node, self._bound = None, (None, None)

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
            self.widget.clearUndoState()

    def close(self) -> None:
        self.release()
        self._follow(None)
        self.widget.setMRMLScene(None)
