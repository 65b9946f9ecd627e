"""The whole panel: its sections, and what it does when the scene changes under it."""

from collections.abc import Callable
from typing import Any

import slicer
from slicer.i18n import tr as _

from MSUMLPSegmentLib.panel import widgets
from MSUMLPSegmentLib.panel.bench import Bench
from MSUMLPSegmentLib.panel.cases import Cases
from MSUMLPSegmentLib.panel.correct import CorrectSection
from MSUMLPSegmentLib.panel.dataset import DatasetSection
from MSUMLPSegmentLib.panel.folder import FolderSection
from MSUMLPSegmentLib.panel.following import InputFollower, Watch, share_names
from MSUMLPSegmentLib.panel.measure import MeasureSection
from MSUMLPSegmentLib.panel.segment import SegmentSection
from MSUMLPSegmentLib.panel.settings import SettingsSection
from MSUMLPSegmentLib.panel.train import TrainSection


class Panel:
    def __init__(self, layout: Any, parameter_node: Callable[[], Any]) -> None:
        bench = self.bench = Bench(parameter_node)
        self.cases = Cases(bench)
        self.segment = SegmentSection(bench, _("Segment"), collapsed=False)
        self.correct = CorrectSection(bench, _("Correct"))
        self.measure = MeasureSection(bench, _("Measure and export"), collapsed=False)
        self.folder = FolderSection(bench, _("Folder of scans"), self.cases)
        self.dataset = DatasetSection(bench, _("Dataset"), self.cases)
        self.train = TrainSection(bench, _("Train"), self.dataset)
        self.settings = SettingsSection(bench, _("Settings"))
        self.sections = [self.segment, self.correct, self.measure, self.folder, self.dataset, self.train, self.settings]
        for section in self.sections:
            layout.addWidget(section.box)
        layout.addStretch(1)
        notice = widgets.text_label(_("Research software, not a medical device."))
        notice.enabled = False
        layout.addWidget(notice)
        # A node is announced before it has its voxels, so the panel looks a moment later.
        self._later = widgets.timer(0, self._scene_changed)
        self._follower = InputFollower(bench)
        scene = slicer.mrmlScene
        self._scene_observers = [
            scene.AddObserver(scene.StartCloseEvent, lambda *_: self._scene_closing()),
            scene.AddObserver(scene.EndImportEvent, lambda *_: self._follower.take_as_seen()),
            scene.AddObserver(scene.EndCloseEvent, lambda *_: self._follower.take_as_seen()),
            *(
                scene.AddObserver(event, lambda *_: self._soon())
                for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent)
            ),
        ]
        self._parameters, self._selection = Watch("ModifiedEvent", bench.changed), Watch("ModifiedEvent", self._soon)
        self._sharing = widgets.timer(0, lambda: share_names(bench.output))
        self._names = Watch(slicer.vtkSegmentation.SegmentModified, lambda: self._sharing.start())
        bench.listeners.append(lambda: self._names.move_to(bench.output))
        self._closed = False
        self._scene_changed()
        self.enter()  # after a reload, Slicer does not call it

    def enter(self) -> None:
        self.bench.active = True
        self.bench.reload_models()
        self.bench.wake()

    def exit(self) -> None:
        self.bench.active = False
        self.bench.changed()

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._later.stop()
        for observer in self._scene_observers:
            slicer.mrmlScene.RemoveObserver(observer)
        self._sharing.stop()
        for watch in (self._parameters, self._selection, self._names):
            watch.move_to(None)
        self.bench.close()
        for section in self.sections:
            section.let_go()
        self.correct.close()

    def _soon(self) -> None:
        self._later.start()

    def _scene_closing(self) -> None:
        if self.bench.jobs.current and self.bench.jobs.current.status is self.segment.status:
            self.bench.jobs.cancel()
        self.cases.forget()
        for section in self.sections:
            section.let_go()

    def _scene_changed(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing():
            return
        self._parameters.move_to(self.bench.choices.node)
        self._selection.move_to(slicer.app.applicationLogic().GetSelectionNode())
        self._follower.follow()
        self.bench.changed()
