"""Sequences: the frames behind a proxy node, and a segmentation sequence that plays along."""

from dataclasses import dataclass
from typing import Any

import slicer


@dataclass(frozen=True)
class Frames:
    browser: Any
    sequence: Any

    @property
    def nodes(self) -> list[Any]:
        return [self.sequence.GetNthDataNode(n) for n in range(self.sequence.GetNumberOfDataNodes())]

    @property
    def index_values(self) -> list[str]:
        return [self.sequence.GetNthIndexValue(n) for n in range(self.sequence.GetNumberOfDataNodes())]

    @property
    def current(self) -> int:
        shown = self.browser.GetMasterSequenceNode().GetNthIndexValue(max(self.browser.GetSelectedItemNumber(), 0))
        return self.sequence.GetItemNumberFromIndexValue(shown, False)


def frames_of(proxy: Any) -> Frames | None:
    for browser in slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode"):
        if (sequence := browser.GetSequenceNode(proxy)) and sequence.GetNumberOfDataNodes():
            return Frames(browser, sequence)
    return None


def as_they_are(proxy: Any) -> list[Any]:
    """Each frame's node, with the proxy in place of the frame that it shows, whose edits may not be stored yet."""
    frames = frames_of(proxy)
    return [proxy if n == frames.current else node for n, node in enumerate(frames.nodes)] if frames else [proxy]


def play_along(proxy: Any, nodes: list[Any], index_values: list[str], scans: Frames) -> None:
    """Make `proxy` show the one of `nodes` that belongs to the scan's current frame, and keep edits to each."""
    if old := frames_of(proxy):
        old.browser.RemoveSynchronizedSequenceNode(old.sequence.GetID())
        slicer.mrmlScene.RemoveNode(old.sequence)
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", proxy.GetName())
    sequence.SetIndexName(scans.sequence.GetIndexName())
    sequence.SetIndexUnit(scans.sequence.GetIndexUnit())
    sequence.SetIndexType(scans.sequence.GetIndexType())
    for node, value in zip(nodes, index_values, strict=True):
        sequence.SetDataNodeAtValue(node, value)
    modifying = scans.browser.StartModify()  # else the browser would make a proxy of its own at once
    scans.browser.AddSynchronizedSequenceNodeID(sequence.GetID())
    scans.browser.AddProxyNode(proxy, sequence, False)
    scans.browser.EndModify(modifying)
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(scans.browser)
    scans.browser.SetSaveChanges(sequence, True)
