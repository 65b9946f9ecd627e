"""Using the panel as a person does."""

import sys
import time
from types import SimpleNamespace

import numpy as np

import host
from host import pythonqt

slicer = host.start()
_closed = []  # Slicer deletes widgets from its event loop, never from Python's garbage collector


class Driver:
    def __init__(self):
        import qt

        import MSUMLPSegment

        self.errors = []
        # An exception in a slot goes here, not to whoever clicked.
        self._hook, sys.excepthook = sys.excepthook, lambda kind, error, trace: self.errors.append(error)
        self.window = qt.QWidget()
        qt.QVBoxLayout(self.window)
        self.module = MSUMLPSegment.MSUMLPSegmentWidget(self.window)
        self.module.setup()
        self.module.enter()
        entry = SimpleNamespace(widgetRepresentation=lambda: SimpleNamespace(self=lambda: self.module))
        slicer.qSlicerScriptedLoadableModuleWidget = SimpleNamespace
        slicer.app.moduleManager = lambda: SimpleNamespace(module={"MSUMLPSegment": entry}.get)
        self.panel, self.bench = self.module.panel, self.module.panel.bench
        self.window.resize(440, 200)
        self.window.show()

    def close(self):
        self.module.exit()
        self.module.cleanup()
        for picker in self.panel.segment.pickers.values():
            picker.setMRMLScene(None)  # a real one does this as it is destroyed
        self.window.hide()
        _closed.append(self)
        sys.excepthook = self._hook
        self.raise_errors()

    def raise_errors(self):
        if self.errors:
            raise self.errors.pop()
        assert not pythonqt.misspelt
        assert not [text for s in self.panel.sections if (text := s.status.message.text).startswith("Unexpected")]

    def until(self, condition, seconds=45):
        deadline = time.monotonic() + seconds
        while True:
            slicer.app.processEvents()
            self.raise_errors()
            if condition():
                return
            assert time.monotonic() < deadline, f"Timed out. The worker said: {list(self.bench.jobs.client.log)[-5:]}"
            time.sleep(0.002)

    def settle(self):
        """Until no job is running or about to."""
        for _ in range(3):
            self.until(lambda: not (self.bench.jobs.busy or self.panel.correct.wishes))

    def click(self, button, wait=True):
        assert button.enabled and button.visible, f"'{button.text}' cannot be clicked"
        button.click()
        if wait:
            self.settle()

    def open(self, section):
        section.box.collapsed = False
        self.settle()
        return section

    def choose(self, combo, key):
        assert combo.findData(key) >= 0, f"'{key}' is not on offer"
        combo.currentIndex = combo.findData(key)

    def pick(self, role, node):
        slicer.app.processEvents()
        self.panel.segment.pickers[role].setCurrentNode(node)

    def load(self, path):
        return slicer.modules.volumes.logic().AddArchetypeVolume(str(path), path.name.split(".")[0], 0)

    def segment(self, volume, model):
        self.choose(self.panel.segment.model, model)
        self.pick("Input0", volume)
        self.click(self.panel.segment.start)
        return self.bench.output

    @property
    def message(self):
        return self.panel.segment.status.message.text

    @property
    def editor(self):
        return pythonqt.unwrap(self.panel.correct.editor.widget)

    def click_in_view(self, *points):
        """Places points as a view in place mode does, in world RAS."""
        logic = slicer.app.applicationLogic()
        assert logic.GetInteractionNode().GetCurrentInteractionMode() == logic.GetInteractionNode().Place
        node = slicer.mrmlScene.GetNodeByID(logic.GetSelectionNode().GetActivePlaceNodeID())
        for point in points:
            node.AddControlPointWorld(np.asarray(point, float).tolist())
        self.settle()

    def right_click_in_view(self):
        slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
        self.settle()

    def answer_dialog(self, path):
        pythonqt.FileDialog.answers.append(path)


def labels_in(node, volume):
    """Each segment's mask on the volume's grid, by name, through Slicer's own export rather than ours."""
    segmentation = node.GetSegmentation()
    return {
        segmentation.GetSegment(id).GetName(): slicer.util.arrayFromSegmentBinaryLabelmap(node, id, volume) > 0
        for id in segmentation.GetSegmentIDs()
    }
