"""Things that users have in their scenes."""

import types

import numpy as np
import pydicom
import vtk

import host

slicer = host.start()


def linear_transform(scale=1.0):
    transform = vtk.vtkTransform()
    transform.Translate(30, -50, 20)
    transform.RotateWXYZ(25, 1, 2, 3)
    transform.Scale(scale, scale, scale)
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    node.SetMatrixTransformToParent(transform.GetMatrix())
    return node


def grid_transform(displacement):
    from MSUMLPSegmentLib.scene.geometry import vtk_image

    points = np.moveaxis(np.indices((9, 9, 9)), 0, -1)[..., ::-1] * 100.0 - 400
    field, transform = vtk_image(displacement(points)), slicer.vtkOrientedGridTransform()
    field.SetOrigin(-400, -400, -400)
    field.SetSpacing(100, 100, 100)
    transform.SetDisplacementGridData(field)
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    node.SetAndObserveTransformToParent(transform)
    return node


def add_sequence(images):
    """The browser and its proxy volume."""
    from MSUMLPSegmentLib.scene import volumes

    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", "cine")
    for number, image in enumerate(images):
        volumes.fill(frame := slicer.vtkMRMLScalarVolumeNode(), image)
        sequence.SetDataNodeAtValue(frame, str(number))
    browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    return browser, browser.GetProxyNode(sequence)


def load_dicom(folder):
    """With Slicer's own reader, and the attribute and database entries that its DICOM module adds."""
    headers = sorted(
        (pydicom.dcmread(path, stop_before_pixels=True) for path in folder.iterdir()),
        key=lambda h: h.ImagePositionPatient[2],
    )
    files = vtk.vtkStringArray()
    for header in headers:
        files.InsertNextValue(str(header.filename))
    volume = slicer.modules.volumes.logic().AddArchetypeScalarVolume(files.GetValue(0), "series", 0, files)
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(header.SOPInstanceUID for header in headers))
    known = {header.SOPInstanceUID: str(header.filename) for header in headers}
    slicer.dicomDatabase = types.SimpleNamespace(fileForInstance=lambda uid: known.get(uid, ""))
    return volume
