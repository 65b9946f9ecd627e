"""The Segment section."""

import time
from typing import Any

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from msumlp.errors import MsumlpError
from msumlp.worker import messages
from MSUMLPSegmentLib.panel import widgets
from MSUMLPSegmentLib.panel.jobs import Job
from MSUMLPSegmentLib.panel.model_card import card_html
from MSUMLPSegmentLib.panel.section import Section, require_present
from MSUMLPSegmentLib.scene import choices, export, geometry, markups, results, sequences, views, volumes

PRIMARY_STYLE = (
    "QPushButton { font-weight: bold; padding: 7px; border-radius: 4px; color: white; background: rgb(32, 112, 196); }"
    "QPushButton:hover { background: rgb(44, 128, 216); }"
    "QPushButton:disabled { background: rgba(128, 128, 128, 110); }"
)


class SegmentSection(Section):
    def build(self) -> None:
        self.pickers: dict[str, Any] = {}
        self.channel_labels: list[Any] = []
        self._full_card = False
        self._add_channel()
        self.model, self.card, self.device = widgets.combo_box(), qt.QLabel(), widgets.combo_box()
        self.card.wordWrap, self.card.textFormat = True, qt.Qt.RichText
        self.mirror = qt.QCheckBox(_("Mirror"))
        self.mirror.toolTip = _("Average over mirrored copies: slower, and a little more accurate.")
        self.start = self.button(_("Segment"), self.segment)
        self.start.styleSheet = PRIMARY_STYLE
        self.show_3d = self.button(_("Show 3D"), self._toggle_3d, checkable=True)
        buttons, device = widgets.row(self.start, self.show_3d), widgets.row(self.device, self.mirror)
        for holder in (buttons, device):
            holder.layout().setStretch(0, 1)
        self.form.addRow(_("Model"), self.model)
        self.form.addRow("", self.card)
        self.form.addRow(_("Device"), device)
        self.form.addRow(_("Region"), self._picker(choices.ROI, "vtkMRMLMarkupsROINode", _("Whole scan")))
        self.form.addRow(_("Output"), self._picker(choices.OUTPUT, "vtkMRMLSegmentationNode", _("New segmentation")))
        self.form.addRow(buttons)
        self.form.addRow(self.status.widget)
        self.on(self.model, "currentIndexChanged(int)", lambda: self._choose(choices.MODEL, self.model.currentData))
        self.on(self.device, "currentIndexChanged(int)", lambda: self._choose(choices.DEVICE, self.device.currentData))
        self.on(self.mirror, "toggled(bool)", lambda: self._choose(choices.MIRROR, "1" * self.mirror.checked))
        self.on(self.card, "linkActivated(QString)", self._toggle_card)

    def _picker(self, role: str, node_type: str, none_text: str) -> Any:
        """Only the user's own picks count: a picker moves on to some other node when its own is removed."""
        self.pickers[role] = widgets.node_picker(node_type, none_text)
        self.pickers[role].connect("nodeActivated(vtkMRMLNode*)", lambda node: self._picked(role, node))
        return self.pickers[role]

    def _picked(self, role: str, node: Any) -> None:
        if role != choices.input_role(0):
            self.bench.choices.set_node(role, node)
            return
        self.bench.choose_scan(node)
        if self.bench.output and results.source_of(self.bench.output):
            self.bench.show_result(self.bench.output)

    def _add_channel(self) -> None:
        channel, label = len(self.channel_labels), widgets.text_label()
        self.channel_labels.append(label)
        self.form.insertRow(
            channel, label, self._picker(choices.input_role(channel), "vtkMRMLScalarVolumeNode", _("Choose a scan"))
        )

    def _choose(self, name: str, value: str) -> None:
        self.bench.choices.set_text(name, value)
        self.bench.warm()

    def _toggle_card(self) -> None:
        self._full_card = not self._full_card
        self.refresh()

    def refresh(self) -> None:
        bench, model, name = self.bench, self.bench.model, self.bench.model_name
        names = model.card.input_names if model else [""]
        while len(self.channel_labels) < len(names):
            self._add_channel()
        for channel, label in enumerate(self.channel_labels):
            label.visible = self.pickers[choices.input_role(channel)].visible = channel < len(names)
            label.text = names[channel] if 1 < len(names) > channel else _("Input")
        for role, picker in self.pickers.items():
            if picker.currentNode() is not (node := bench.choices.node_in(role)):
                picker.blockSignals(True)  # it would signal this as the user's pick
                picker.setCurrentNode(node)
                picker.blockSignals(False)
        missing = {} if model else {name: _("{name} (not on this computer)").format(name=name)}
        widgets.set_items(self.model, {each: each for each in bench.models} | missing, name)
        self.card.text = card_html(model.card, self._full_card) if model else ""
        device = bench.choices.text(choices.DEVICE) or "auto"
        devices = bench.device_names()
        widgets.set_items(self.device, devices | {device: devices.get(device, device)}, device)
        widgets.set_checked(self.mirror, bool(bench.choices.text(choices.MIRROR)))
        self.start.enabled = bool(bench.volume) and not bench.jobs.busy
        self.show_3d.enabled = bool(bench.output)
        widgets.set_checked(
            self.show_3d, bool(bench.output and bench.output.GetSegmentation().ContainsRepresentation(export.SURFACE))
        )

    def segment(self, force: bool = False) -> None:
        bench, began, name = self.bench, time.monotonic(), self.bench.model_name
        roi_node = bench.choices.node_in(choices.ROI)
        origin = results.Origin(name, markups.roi_of(roi_node) if roi_node else None, force)
        setup, nodes, output = bench.setup(name, origin.roi, force), bench.inputs(bench.model), bench.output
        placements: list[results.Placement] = []

        def request() -> messages.SegmentFrames:
            require_present(*nodes)
            placements[:] = [results.Placement.of(nodes[0])]
            return messages.SegmentFrames(setup, self._frames(nodes))

        def done(answer: messages.Segmented) -> None:
            require_present(nodes[0])
            frames = [bench.jobs.client.exchange.take_segments(frame) for frame in answer.frames]
            replaceable = results.may_replace(output, nodes[0], origin)
            node = results.put_result(output if replaceable else None, frames, placements[0], origin)
            bench.results_replaced()
            bench.show_result(node)
            found = [segment for frame in frames for segment in frame if segment.mask.any()]
            text = _("Segmented in {seconds:.1f} s.").format(seconds=time.monotonic() - began)
            if found:
                grid = max(found, key=lambda segment: segment.mask.size).grid
                views.jump_to(grid.to_world(np.array(grid.shape) // 2))
            else:
                text = _("The model found nothing in this scan.")
            if output and not replaceable and slicer.mrmlScene.IsNodePresent(output):
                text += " " + _("'{name}' is kept as it was; the result is a new segmentation.").format(
                    name=output.GetName()
                )
            self.status.tell(text)

        remedies = {
            "force": (_("Segment anyway"), lambda: self.segment(force=True)),
            "roi": (_("Place an ROI of the right size"), self._place_roi),
            "cpu": (_("Use the CPU"), lambda: self._on_cpu(force)),
        }
        bench.jobs.run(Job(self.status, request, done, remedies=remedies))

    def _frames(self, nodes: list[Any]) -> list[messages.ScanRef]:
        """All frames are copied out at once, so the user may scrub the sequence during the run."""
        played = [sequences.frames_of(node) for node in nodes]
        if not played[0]:
            return [self.bench.scan(nodes)]
        count, client = len(played[0].nodes), self.bench.jobs.client
        if any(frames and len(frames.nodes) != count for frames in played):
            raise MsumlpError(_("The channels have different numbers of frames."))
        sources = [frames.nodes if frames else [None] * count for frames in played]
        client.held_scan = ""
        return [
            messages.ScanRef(
                "", [client.exchange.put_image(volumes.image_of(n, f)) for n, f in zip(nodes, frame, strict=True)]
            )
            for frame in zip(*sources, strict=True)
        ]

    def _on_cpu(self, force: bool) -> None:
        self.bench.choices.set_text(choices.DEVICE, "cpu")
        self.segment(force)

    def _place_roi(self) -> None:
        model, volume = self.bench.model, self.bench.inputs(None)[0]
        if model and model.card.expects.roi_mm:
            centre = views.looked_at(geometry.world_grid(volume, volumes.own_grid(volume)).corners.mean(0))
            self.bench.choices.set_node(
                choices.ROI, markups.add_roi(f"{self.bench.model_name} ROI", centre, model.card.expects.roi_mm)
            )
            self.status.tell(_("Drag the box over the structure in the slice views, then click Segment."))

    def _toggle_3d(self) -> None:
        node, wanted = self.bench.output, self.show_3d.checked
        for frame in sequences.as_they_are(node):
            if wanted:
                frame.CreateClosedSurfaceRepresentation()
            elif frame.GetSegmentation().GetSourceRepresentationName() != export.SURFACE:
                frame.RemoveClosedSurfaceRepresentation()
        if wanted:
            node.CreateDefaultDisplayNodes()
            node.GetDisplayNode().SetPreferredDisplayRepresentationName3D(export.SURFACE)
            slicer.util.resetThreeDViews()
