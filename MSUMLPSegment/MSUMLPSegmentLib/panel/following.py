"""Keeping the choices in step with the scene: the scan that was just loaded, and the frames of a result."""

from collections.abc import Callable
from typing import Any

import slicer

from MSUMLPSegmentLib.panel.bench import Bench
from MSUMLPSegmentLib.scene import choices, segments, sequences


class Watch:
    """One event of whichever node is the current one."""

    def __init__(self, event: int | str, action: Callable[[], object]) -> None:
        self._event, self._action = event, action
        self._node: Any = None
        self._observer = 0

    def move_to(self, node: Any) -> None:
        if node is self._node:
            return
        if self._node:
            self._node.RemoveObserver(self._observer)
        self._node, self._observer = node, node.AddObserver(self._event, lambda *_: self._action()) if node else 0


class InputFollower:
    """Slicer's readers make what they load the active volume. The first time that a scan is, it becomes the input."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self._seen: set[str] = set()
        self.take_as_seen()

    def take_as_seen(self) -> None:
        """A scene that is opened brings its own choices."""
        self._seen = {scan.GetID() for scan in _scans()}

    def follow(self) -> None:
        bench, scans = self.bench, _scans()
        active = slicer.app.applicationLogic().GetSelectionNode().GetActiveVolumeID()
        new = next((scan for scan in scans if scan.GetID() == active and active not in self._seen), None)
        self._seen |= {active} if new else set()
        has_channels = bench.model and len(bench.model.card.input_names) > 1
        if not bench.volume and scans:
            bench.choose_scan(new or scans[-1], unasked=True)
        elif new and new is not bench.volume and not has_channels:
            bench.choose_scan(new, unasked=True)
            bench.choices.set_node(choices.ROI, None)


def _scans() -> list[Any]:
    volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
    return [v for v in volumes if not v.GetHideFromEditors() and not v.IsA("vtkMRMLLabelMapVolumeNode")]


def share_names(proxy: Any) -> None:
    """A segment that is renamed or recoloured in one frame is so in all."""
    for frame in sequences.as_they_are(proxy) if proxy else []:
        for id in set(segments.ids_of(proxy)).intersection(segments.ids_of(frame)) if frame is not proxy else ():
            source, target = (node.GetSegmentation().GetSegment(id) for node in (proxy, frame))
            target.SetName(source.GetName())
            target.SetColor(source.GetColor())
            target.SetTag(segments.TERMINOLOGY_TAG, segments.tag(source, segments.TERMINOLOGY_TAG))
