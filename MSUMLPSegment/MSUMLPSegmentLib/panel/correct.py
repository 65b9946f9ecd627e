"""The Correct section."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from msumlp.errors import MsumlpError
from msumlp.worker import messages
from msumlp.worker.voxels import GridRef
from MSUMLPSegmentLib.panel import widgets
from MSUMLPSegmentLib.panel.clicks import Clicks
from MSUMLPSegmentLib.panel.doubt import DoubtControls
from MSUMLPSegmentLib.panel.editor import Editor
from MSUMLPSegmentLib.panel.jobs import Job
from MSUMLPSegmentLib.panel.section import Section, require_present
from MSUMLPSegmentLib.scene import choices, results, segments, sequences


@dataclass(frozen=True, eq=False)
class Wish:
    """A click or a scribble; with no points, to carry a fix."""

    node: Any
    segment_id: str
    points: np.ndarray
    including: bool
    frame: int


def _frame_of(node: Any) -> int:
    frames = sequences.frames_of(node)
    return frames.current if frames else 0


class CorrectSection(Section):
    def build(self) -> None:
        self.clicks = Clicks(
            lambda points, including: self.status.attempt(lambda: self._wish(points, including)), self.bench.changed
        )
        self.wishes: deque[Wish] = deque()
        self.editor: Editor | None = None  # made when the section first opens: it takes a while to build
        self.include = self.button(
            _("Include (A)"), lambda: self._toggle(True), _("Click what the chosen segment lacks."), True
        )
        self.exclude = self.button(
            _("Exclude (X)"), lambda: self._toggle(False), _("Click what the chosen segment has too much."), True
        )
        self.scribble = qt.QCheckBox(_("Scribble"))
        self.scribble.toolTip = _("Draw a line through the wrong region, and end it with a right click.")
        self.on(self.scribble, "toggled(bool)", self._change_tool)
        self.carry = self.button(
            _("Carry fix (C)"),
            lambda: self._wish(np.empty((0, 3)), True),
            _("Carry what you painted or erased on one slice to its neighbours."),
        )
        self.doubt = DoubtControls(self)
        self.form.addRow(widgets.row(self.include, self.exclude, self.scribble))
        self.form.addRow(widgets.row(self.carry, self.doubt.next, self.doubt.overlay_box))
        self.form.addRow(self.status.widget)
        self.shortcuts = []
        for key, button in (("A", self.include), ("X", self.exclude), ("C", self.carry), ("D", self.doubt.next)):
            shortcut = qt.QShortcut(slicer.util.mainWindow() or self.box)
            shortcut.key = qt.QKeySequence(key)
            shortcut.connect("activated()", lambda *_, button=button: button.click())
            self.shortcuts.append(shortcut)
        self.bench.on_results_replaced.append(self._forget_history)

    def refresh(self) -> None:
        bench = self.bench
        if not self.shown:
            self.let_go()
            return
        if not self.editor:
            self.editor = Editor()
            self.form.addRow(self.editor.widget)
        foreign = bench.output and results.source_of(bench.output) not in (None, bench.volume)
        self.editor.bind(None if foreign else bench.output, bench.volume)
        for shortcut in self.shortcuts:
            shortcut.enabled = True
        for button, including in ((self.include, True), (self.exclude, False)):
            button.enabled = bool(bench.volume)
            widgets.set_checked(button, bool(self.clicks.node) and self.clicks.including == including)
        self.carry.enabled = bool(bench.volume and bench.output)
        self.doubt.refresh()
        if self.wishes and not bench.jobs.busy:
            self._grant(self.wishes.popleft())

    def let_go(self) -> None:
        self.clicks.stop()
        self.wishes.clear()
        self.doubt.let_go()
        for shortcut in self.shortcuts:
            shortcut.enabled = False
        if self.editor:
            self.editor.release()

    def close(self) -> None:
        for shortcut in self.shortcuts:
            shortcut.deleteLater()
        if self.editor:
            self.editor.close()

    def _forget_history(self) -> None:
        if self.editor:
            self.editor.forget_history()

    def _toggle(self, including: bool) -> None:
        if self.clicks.node and self.clicks.including == including:
            self.clicks.stop()
        elif self._holds_voxels():
            self._ensure_a_segment()
            self.editor.widget.setActiveEffect(None)  # type: ignore[union-attr]
            self.clicks.start(including, self.scribble.checked)
            self.bench.warm(clicks=True)
        self.bench.changed()

    def _change_tool(self) -> None:
        if self.clicks.node:
            self.clicks.start(self.clicks.including, self.scribble.checked)

    def _ensure_a_segment(self) -> None:
        """With nothing segmented yet, clicks start a segmentation from the image alone."""
        node = self.bench.output
        if not (node and segments.ids_of(node)):
            self.bench.choices.set_node(choices.OUTPUT, results.add_first_segment(node, self.bench.volume))

    def _holds_voxels(self) -> bool:
        """Slicer saves a segmentation's source form only, so a fix to the voxels of a surface would be lost."""
        node = self.bench.output
        if not node or not segments.ids_of(node) or segments.is_stored_as_voxels(node):
            return True

        def convert() -> None:
            segments.store_as_voxels(node, self.bench.volume)
            self.status.tell("")

        text = _("'{name}' is stored as surfaces or contours. Correcting needs voxels, which lose the finest detail.")
        self.status.warn(text.format(name=node.GetName()), (_("Convert it to voxels"), convert))
        return False

    def _wish(self, points: np.ndarray, including: bool) -> None:
        """Clicks that come faster than the worker answers wait their turn."""
        if not self._holds_voxels():
            return
        node, ids = self.bench.output, segments.ids_of(self.bench.output) if self.bench.output else []
        chosen = self.editor.widget.currentSegmentID() if self.editor else ""
        if chosen not in ids and len(ids) != 1:
            raise MsumlpError(_("Choose the segment to correct in the list below."))
        self.wishes.append(Wish(node, chosen if chosen in ids else ids[0], points, including, _frame_of(node)))
        self.bench.changed()

    def _grant(self, wish: Wish) -> None:
        bench, taken = self.bench, list[results.Snapshot]()

        def request() -> messages.Correct:
            require_present(wish.node)
            if wish.segment_id not in segments.ids_of(wish.node) or wish.frame != _frame_of(wish.node):
                raise MsumlpError(_("The segment or the frame changed before the click was applied. Click again."))
            setup, nodes = bench.behind(wish.node)
            taken[:] = [snapshot := results.Snapshot.of(wish.node, nodes[0])]
            scan, put = bench.scan(nodes), bench.jobs.client.exchange.put_segments
            points = [(r, a, s) for r, a, s in wish.points.tolist()]
            target = snapshot.ids.index(wish.segment_id)
            return messages.Correct(
                setup,
                scan,
                GridRef.of(snapshot.lattice),
                put(snapshot.segments),
                put(snapshot.pinned),
                target,
                points,
                wish.including,
            )

        def done(answer: messages.Corrected) -> None:
            require_present(wish.node)
            if results.state_of(wish.node) != taken[0].state:  # edited meanwhile: start again from how it is now
                self.wishes.appendleft(wish)
            elif self.editor and self.editor.widget.segmentationNode() is wish.node:
                take = bench.jobs.client.exchange.take_segments
                self.editor.widget.saveStateForUndo()
                taken[0].apply(answer.changed, take(answer.segments), take(answer.pinned))

        bench.jobs.run(Job(self.status, request, done, quiet=True))
