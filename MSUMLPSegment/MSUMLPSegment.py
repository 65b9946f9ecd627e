"""The Slicer module's entry. Slicer runs this file at start-up, so the panel is imported only when it is opened."""

from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)


class MSUMLPSegment(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "MSUMLPSegment"
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Markups", "Segmentations", "Sequences", "Volumes"]
        parent.contributors = ["The MSUMLPSegment developers"]
        parent.helpText = _(
            "Segment a scan with one click, correct the result with a few more, and fine-tune on your corrections. "
            "No scan leaves this computer."
        )
        parent.acknowledgementText = _("The networks are MS-UMLP and ACC-UNet. Each model's card credits its data.")


class MSUMLPSegmentLogic(ScriptedLoadableModuleLogic):
    """Owns the parameter node, which saves the panel's choices with the scene."""


class MSUMLPSegmentWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from MSUMLPSegmentLib.panel.panel import Panel

        super().setup()
        self.logic = MSUMLPSegmentLogic()
        self.panel = Panel(self.layout, self.logic.getParameterNode)

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.close()


class MSUMLPSegmentTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:  # noqa: N802
        self.test_segments_the_sample()

    def test_segments_the_sample(self) -> None:
        from MSUMLPSegmentLib.self_test import segment_the_sample

        self.assertGreater(segment_the_sample(slicer.util.getModuleWidget("MSUMLPSegment").panel), 0.8)
