"""Stand-ins for the CTK and qMRML widgets that the panel uses, with only members that the real ones have.

Members whose names start with `host_` are for tests, and cannot be reached through the PythonQt wrapper.
"""

import numpy as np
import slicer
from PyQt5 import QtCore, QtWidgets
from PyQt5.QtCore import pyqtProperty, pyqtSignal


def stored(kind, name, default):
    """A Qt property that only remembers its value."""
    return pyqtProperty(
        kind,
        lambda self: self.__dict__.get(f"_{name}", default),
        lambda self, value: self.__dict__.update({f"_{name}": value}),
    )


def filled_by(widget, *children):
    layout = QtWidgets.QVBoxLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    for child in children:
        layout.addWidget(child)


class CollapsibleButton(QtWidgets.QWidget):
    contentsCollapsed = pyqtSignal(bool)
    HEADER = 26

    def __init__(self):
        super().__init__()
        self._collapsed = False
        self._header = QtWidgets.QPushButton(self)
        self._header.setStyleSheet("text-align: left; padding-left: 6px")
        self._title = ""
        self.setContentsMargins(0, self.HEADER, 0, 0)

    def _set_title(self, title):
        self._title = title
        self._header.setText(f"{'▸' if self._collapsed else '▾'} {title}")

    def _set_collapsed(self, collapsed):
        changed, self._collapsed = collapsed != self._collapsed, collapsed
        self._set_title(self._title)
        self.setMaximumHeight(self.HEADER if collapsed else 2**24 - 1)
        if changed:
            self.contentsCollapsed.emit(collapsed)

    def resizeEvent(self, event):
        self._header.setGeometry(0, 0, self.width(), self.HEADER)

    text = pyqtProperty(str, lambda self: self._title, _set_title)
    collapsed = pyqtProperty(bool, lambda self: self._collapsed, _set_collapsed)


class PathLineEdit(QtWidgets.QWidget):
    currentPathChanged = pyqtSignal(str)
    Dirs, Files = 0x001, 0x002
    filters = stored(int, "filters", 0)
    showHistoryButton = stored(bool, "showHistoryButton", True)

    def __init__(self):
        super().__init__()
        self._line = QtWidgets.QLineEdit()
        self._line.textChanged.connect(self.currentPathChanged)
        filled_by(self, self._line)

    currentPath = pyqtProperty(str, lambda self: self._line.text(), lambda self, path: self._line.setText(path))


class NodeComboBox(QtWidgets.QWidget):
    """When its node is removed, the real one moves on to the next in its list, and so does this."""

    currentNodeChanged = pyqtSignal(object)
    nodeActivated = pyqtSignal(object)
    nodeTypes = stored("QStringList", "nodeTypes", ())
    hideChildNodeTypes = stored("QStringList", "hideChildNodeTypes", ())
    noneEnabled = stored(bool, "noneEnabled", False)
    noneDisplay = stored(str, "noneDisplay", "None")
    addEnabled = stored(bool, "addEnabled", True)
    removeEnabled = stored(bool, "removeEnabled", True)

    def __init__(self):
        super().__init__()
        self._combo, self._nodes, self._scene, self._observers = QtWidgets.QComboBox(), [], None, []
        self._combo.setSizeAdjustPolicy(QtWidgets.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self._combo.currentIndexChanged.connect(lambda: self.currentNodeChanged.emit(self.currentNode()))
        filled_by(self, self._combo)

    def setMRMLScene(self, scene):
        for observer in self._observers:
            self._scene.RemoveObserver(observer)
        self._scene, self._observers = scene, []
        if scene:
            self._observers = [scene.AddObserver(e, self._list) for e in (scene.NodeAddedEvent, scene.NodeRemovedEvent)]
            self._list()

    def _list(self, *_):
        before, index = self.currentNode(), self._combo.currentIndex()
        nodes = [node for kind in self.nodeTypes for node in slicer.util.getNodesByClass(kind, self._scene)]
        shown = [n for n in nodes if not n.GetHideFromEditors() and not any(map(n.IsA, self.hideChildNodeTypes))]
        self._nodes = [None] * self.noneEnabled + shown
        self._combo.blockSignals(True)
        self._combo.clear()
        self._combo.addItems([node.GetName() if node else self.noneDisplay for node in self._nodes])
        self._combo.setCurrentIndex(
            self._nodes.index(before) if before in self._nodes else min(index, len(self._nodes) - 1)
        )
        self._combo.blockSignals(False)
        if self.currentNode() is not before:
            self.currentNodeChanged.emit(self.currentNode())

    def currentNode(self):
        return self._nodes[self._combo.currentIndex()] if self._nodes else None

    def setCurrentNode(self, node):
        self._combo.setCurrentIndex(self._nodes.index(node) if node in self._nodes else 0)
        self.nodeActivated.emit(self.currentNode())  # the real one presses Enter in its own list


class SegmentEditorWidget(QtWidgets.QWidget):
    """Segments, painting and undo are those of the real vtkSlicerSegmentEditorLogic."""

    segmentationNodeSelectorVisible = stored(bool, "segmentationNodeSelectorVisible", True)
    sourceVolumeNodeSelectorVisible = stored(bool, "sourceVolumeNodeSelectorVisible", True)
    switchToSegmentationsButtonVisible = stored(bool, "switchToSegmentationsButtonVisible", True)
    unorderedEffectsVisible = stored(bool, "unorderedEffectsVisible", True)
    maximumNumberOfUndoStates = pyqtProperty(
        int,
        lambda self: self._logic.GetMaximumNumberOfUndoStates(),
        lambda self, n: self._logic.SetMaximumNumberOfUndoStates(n),
    )

    def __init__(self):
        super().__init__()
        self._logic, self._node = slicer.vtkSlicerSegmentEditorLogic(), None
        self._logic.SetSegmentationHistory(slicer.vtkSegmentationHistory())
        self._logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        self.host_shortcuts = False
        note = QtWidgets.QLabel("Slicer's Segment Editor appears here:\nsegment list, paint, erase, undo")
        note.setAlignment(QtCore.Qt.AlignCenter)
        note.setStyleSheet("border: 1px dashed gray; color: gray; padding: 10px")
        filled_by(self, note)

    def setMRMLSegmentEditorNode(self, node):
        self._node = node
        self._logic.SetSegmentEditorNode(node)

    def setMRMLScene(self, scene):
        self._logic.SetMRMLScene(scene)

    def setSegmentationNode(self, node):
        assert self._node, "The editor needs its parameter node first."
        self._logic.SetSegmentationNode(node)
        if node and node.GetSegmentation().GetNumberOfSegments():
            self._logic.SelectFirstSegment(False)

    def setSourceVolumeNode(self, node):
        assert node is None or self.segmentationNode(), "The editor needs a segmentation before a source volume."
        self._logic.SetSourceVolumeNode(node)

    def segmentationNode(self):
        return self._logic.GetSegmentationNode()

    def currentSegmentID(self):
        return self._logic.GetCurrentSegmentID()

    def setCurrentSegmentID(self, id):
        self._logic.SetCurrentSegmentID(id)

    def saveStateForUndo(self):
        self._logic.SaveStateForUndo()

    undoEnabled = pyqtProperty(bool, lambda self: True, lambda self, enabled: self._logic.ClearUndoState())

    def sourceVolumeNode(self):
        return self._logic.GetSourceVolumeNode()

    def undo(self):
        self._logic.Undo()

    def redo(self):
        self._logic.Redo()

    def installKeyboardShortcuts(self):
        self.host_shortcuts = True

    def uninstallKeyboardShortcuts(self):
        self.host_shortcuts = False

    def setEffectNameOrder(self, names):
        assert set(names) <= {"Paint", "Erase", "Draw", "Scissors", "Smoothing", "Islands", "Threshold", "Margin"}

    def setActiveEffect(self, effect):
        assert effect is None, "The host has no effects."

    def removeViewObservations(self):
        """The host's views send the editor no events."""

    def host_paint(self, mask, erase=False):
        """What the Paint and Erase effects do with a stroke, given on the segmentation's reference grid."""
        from vtk.util import numpy_support

        logic = self._logic
        logic.UpdateReferenceGeometryImage()
        logic.ResetModifierLabelmapToDefault()
        stroke = logic.GetModifierLabelmap()
        numpy_support.vtk_to_numpy(stroke.GetPointData().GetScalars())[:] = np.ravel(mask)
        stroke.Modified()
        logic.SaveStateForUndo()
        mode = logic.ModificationModeRemove if erase else logic.ModificationModeAdd
        logic.ModifySegmentByLabelmap(
            self.segmentationNode(), self.currentSegmentID(), stroke, mode, stroke.GetExtent(), False, False
        )
