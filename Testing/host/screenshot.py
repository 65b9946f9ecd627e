"""The panel beside a slice view that Slicer's own displayable managers draw."""

import numpy as np
import PIL.Image
import vtk
from PyQt5 import QtGui
from vtk.util import numpy_support

import host
from host import pythonqt

slicer = host.start()


class SliceView:
    def __init__(self, name="Red", orientation="Axial"):
        application = slicer.app.applicationLogic()
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(application)
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.node = self.logic.AddSliceNode(name)
        self.node.SetOrientation(orientation)

    def close(self):
        self.logic.SetMRMLScene(None)

    def render(self, width, height, field_mm, centre=None):
        self.node.SetDimensions(width, height, 1)
        self.node.SetFieldOfView(field_mm * width / height, field_mm, 1)
        if centre is not None:
            self.node.JumpSliceByCentering(*centre)
        renderer, window, interactor = vtk.vtkRenderer(), vtk.vtkRenderWindow(), vtk.vtkGenericRenderWindowInteractor()
        window.SetOffScreenRendering(True)
        window.SetMultiSamples(0)
        window.SetSize(width, height)
        window.AddRenderer(renderer)
        interactor.SetRenderWindow(window)
        mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
        mapper.SetColorWindow(255)
        mapper.SetColorLevel(127.5)
        mapper.SetInputConnection(self.logic.GetImageDataConnection())
        actor.SetMapper(mapper)
        renderer.AddViewProp(actor)
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        if not factory.IsDisplayableManagerRegistered(manager := "vtkMRMLSegmentationsDisplayableManager2D"):
            factory.RegisterDisplayableManager(manager)
        group = slicer.vtkMRMLDisplayableManagerGroup()
        group.Initialize(factory, renderer)
        group.SetMRMLDisplayableNode(self.node)
        window.Render()
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(window)
        grab.ReadFrontBufferOff()
        grab.Update()
        pixels = (
            numpy_support.vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars())
            .reshape(height, width, 3)[::-1]
            .copy()
        )
        group.SetMRMLDisplayableNode(None)
        window.Finalize()
        return pixels


def panel_picture(driver):
    window = pythonqt.unwrap(driver.window)
    for _ in range(3):
        slicer.app.processEvents()
        window.resize(440, window.heightForWidth(440) if window.hasHeightForWidth() else window.sizeHint().height())
    image = window.grab().toImage().convertToFormat(QtGui.QImage.Format_RGBA8888)
    return np.frombuffer(image.bits().asstring(image.sizeInBytes()), np.uint8).reshape(image.height(), -1, 4)[..., :3]


def screenshot(driver, view, path, field_mm, centre=None):
    """Returns the slice's pixels."""
    panel = panel_picture(driver)
    pixels = view.render(640, len(panel), field_mm * max(len(panel) / 640, 1), centre)
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(np.hstack([panel, pixels])).save(path, optimize=True)
    return pixels
