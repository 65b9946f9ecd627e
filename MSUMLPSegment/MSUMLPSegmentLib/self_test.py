"""The self-test: really segments a drawn heart through the panel, and leaves the user's scene as it was."""

import time

import numpy as np
import slicer

from msumlp.errors import MsumlpError
from msumlp.imaging.phantom import heart_phantom
from msumlp.imaging.segment_algebra import mask_dice, mask_on
from MSUMLPSegmentLib.panel.panel import Panel
from MSUMLPSegmentLib.scene import choices, segments, volumes

TIMEOUT_SECONDS = 300


def segment_the_sample(panel: Panel) -> float:
    """The mean Dice against the drawing."""
    image, drawn = heart_phantom()
    saved, chosen = slicer.vtkMRMLScriptedModuleNode(), panel.bench.choices
    saved.Copy(chosen.node)
    volume, result = volumes.add_volume(image, "Drawn heart"), None
    try:
        chosen.set_text(choices.MODEL, "heart-mri")
        for role, node in ((choices.input_role(0), volume), (choices.ROI, None), (choices.OUTPUT, None)):
            chosen.set_node(role, node)
        panel.segment.start.click()
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while panel.bench.jobs.busy and time.monotonic() < deadline:
            slicer.app.processEvents()
            time.sleep(0.01)
        if not (result := chosen.node_in(choices.OUTPUT)):
            raise MsumlpError(f"No segments came: {panel.segment.status.message.text}")
        found = {segment.label.name: mask_on(segment, image.grid) for segment in segments.read_all(result).values()}
        return float(np.mean([mask_dice(found[label.name], drawn.array == label.value) for label in drawn.labels]))
    finally:
        for node in filter(None, (result, volume)):
            slicer.mrmlScene.RemoveNode(node)
        chosen.node.Copy(saved)
