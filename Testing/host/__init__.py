"""Slicer's real core, with the few names of the desktop application that the module uses."""

import os
import sys
import tempfile
import types
import unittest
from functools import cache


def _module(name, **members):
    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update(members)
    return sys.modules[name]


@cache
def start():
    """Install the host into this process, and return the `slicer` module."""
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkEGLRenderWindow")
    import slicer
    import slicer.util
    from PyQt5 import QtCore, QtGui, QtWidgets

    from host import pythonqt, widgets

    slicer.host_application = application = QtWidgets.QApplication(["host"])
    application.setOrganizationName("host")
    application.setStyle("Fusion")
    application.setFont(QtGui.QFont("DejaVu Sans", 8))
    slicer.host_settings = tempfile.TemporaryDirectory()
    QtCore.QSettings.setDefaultFormat(QtCore.QSettings.IniFormat)
    QtCore.QSettings.setPath(QtCore.QSettings.IniFormat, QtCore.QSettings.UserScope, slicer.host_settings.name)
    wrapped = pythonqt.WrappedClass
    sys.modules["qt"] = pythonqt.qt_module()
    _module(
        "ctk", ctkCollapsibleButton=wrapped(widgets.CollapsibleButton), ctkPathLineEdit=wrapped(widgets.PathLineEdit)
    )
    slicer.qMRMLNodeComboBox = wrapped(widgets.NodeComboBox)
    slicer.qMRMLSegmentEditorWidget = wrapped(widgets.SegmentEditorWidget)
    slicer.i18n = _module("slicer.i18n", tr=lambda text: text, translate=lambda context, text: text)
    _start_core(slicer, application)
    _scripted_module_classes(slicer)
    return slicer


def _start_core(slicer, application):
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    logic = slicer.vtkSlicerApplicationLogic()
    logic.SetMRMLScene(scene)
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
    cache, files = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(os.path.join(slicer.host_settings.name, "cache"))  # where an .mrb is unpacked
    files.SetCacheManager(cache)
    scene.SetCacheManager(cache)
    scene.SetDataIOManager(files)
    slicer.modules = types.SimpleNamespace()
    for name, kind in {
        "Colors": slicer.vtkSlicerColorLogic,
        "SubjectHierarchy": slicer.vtkSlicerSubjectHierarchyModuleLogic,
        "Volumes": slicer.vtkSlicerVolumesLogic,
        "Terminologies": slicer.vtkSlicerTerminologiesModuleLogic,
        "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
        "Markups": slicer.vtkSlicerMarkupsLogic,
        "Sequences": slicer.vtkSlicerSequencesLogic,
    }.items():
        module_logic = kind()
        module_logic.SetMRMLApplicationLogic(logic)
        logic.SetModuleLogic(name, module_logic)
        module_logic.SetMRMLScene(scene)
        setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda found=module_logic: found))
    slicer.app = types.SimpleNamespace(
        applicationVersion="5.12.4",
        applicationLogic=lambda: logic,
        processEvents=application.processEvents,
        topLevelWidgets=lambda: (),
        layoutManager=lambda: types.SimpleNamespace(resetThreeDViews=lambda: None),
        startupEnvironment=lambda: types.SimpleNamespace(keys=lambda: list(os.environ), value=os.environ.get),
    )
    slicer.dicomDatabase = None


def _scripted_module_classes(slicer):
    class Module:
        def __init__(self, parent):
            self.parent = parent

    class Widget:
        def __init__(self, parent):
            self.parent, self.layout = parent, parent.layout()

        def setup(self):
            """Adds the developer's section in Slicer."""

    class Logic:
        def getParameterNode(self):
            name = type(self).__name__.removesuffix("Logic")
            if not (node := slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLScriptedModuleNode")):
                node = slicer.vtkMRMLScriptedModuleNode()
                node.SetSingletonTag(name)
                node.SetAttribute("ModuleName", name)
                node = slicer.mrmlScene.AddNode(node)
            return node

    slicer.ScriptedLoadableModule = _module(
        "slicer.ScriptedLoadableModule",
        ScriptedLoadableModule=Module,
        ScriptedLoadableModuleWidget=Widget,
        ScriptedLoadableModuleLogic=Logic,
        ScriptedLoadableModuleTest=unittest.TestCase,
    )
