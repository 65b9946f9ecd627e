"""The Correct section's doubt overlay and its "Next doubtful spot" button."""

import qt
from slicer.i18n import tr as _

from msumlp.errors import MsumlpError
from msumlp.imaging.image import Image
from msumlp.worker import messages
from MSUMLPSegmentLib.panel import widgets
from MSUMLPSegmentLib.panel.jobs import Job
from MSUMLPSegmentLib.panel.section import Section, require_present
from MSUMLPSegmentLib.panel.status import Action
from MSUMLPSegmentLib.scene import results, sequences, views, volumes


class DoubtControls:
    def __init__(self, section: Section) -> None:
        self.section, self.bench, self.overlay = section, section.bench, views.DoubtOverlay()
        self.next = section.button(_("Next doubtful spot (D)"), lambda: self._with_doubt(self._jump))
        self.overlay_box = qt.QCheckBox(_("Doubt"))
        self.overlay_box.toolTip = _("Show where the model may be wrong: magenta from a 10% chance, yellow at 50%.")
        section.on(self.overlay_box, "toggled(bool)", self._toggle)
        self.percent: Image | None = None
        self.spots: list[messages.Point] = []
        self._visited, self._state = 0, ""
        # Scrubbing a sequence or moving a transform tells the panel nothing, and would leave a stale overlay.
        self._watch = widgets.timer(200, lambda: section.status.attempt(self.refresh), once=False)

    def _current_state(self) -> str:
        node, volume = self.bench.output, self.bench.volume
        if not (node and volume and volume.GetImageData()):
            return ""
        frames = sequences.frames_of(volume)
        return f"{node.GetID()} {node.GetAttribute(results.ROI)} {volumes.state_of(volume)} {frames and frames.current}"

    def refresh(self) -> None:
        if self.percent and self._state != self._current_state():
            self.let_go()
        known = bool(self.bench.output) and results.origin_of(self.bench.output).model in self.bench.models
        self.next.enabled = self.overlay_box.enabled = known and bool(self.bench.volume)

    def let_go(self) -> None:
        self._watch.stop()
        self.percent = None
        self.overlay.hide()
        widgets.set_checked(self.overlay_box, False)

    def _toggle(self) -> None:
        if self.overlay_box.checked:
            widgets.set_checked(self.overlay_box, False)  # until there is something to show
            self._with_doubt(self._show)
        else:
            self.overlay.hide()

    def _show(self) -> None:
        assert self.percent
        self.overlay.show(self.percent)
        widgets.set_checked(self.overlay_box, True)

    def _jump(self) -> None:
        if not self.spots:
            self.section.status.tell(_("The model has no real doubt about this scan."))
            return
        number = self._visited % len(self.spots)
        self._visited += 1
        views.centre_on(self.spots[number])
        self.section.status.tell(
            _("Doubtful spot {number} of {count}.").format(number=number + 1, count=len(self.spots))
        )

    def _with_doubt(self, action: Action) -> None:
        bench, node, state = self.bench, self.bench.output, self._current_state()
        if self.percent and self._state == state:
            action()
            return
        setup, nodes = bench.behind(node)
        if setup is None:
            raise MsumlpError(_("Only a result of one of this computer's models has doubt to show."))

        def done(answer: messages.Doubt) -> None:
            require_present(node, *nodes)
            self.percent, self.spots = bench.jobs.client.exchange.take_image(answer.percent), answer.spots
            self._visited, self._state = 0, state
            self._watch.start()
            action()

        bench.jobs.run(Job(self.section.status, lambda: messages.FindDoubt(setup, bench.scan(nodes)), done))
