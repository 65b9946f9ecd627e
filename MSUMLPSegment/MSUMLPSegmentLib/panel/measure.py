"""The Measure section: figures that follow every edit."""

import time
from collections.abc import Iterator

import qt
from slicer.i18n import tr as _

from msumlp.measurement.cycle import Cycle, measure_cycle
from msumlp.measurement.segments import CSV_HEADER
from MSUMLPSegmentLib.panel import widgets
from MSUMLPSegmentLib.panel.export import ExportControls
from MSUMLPSegmentLib.panel.plot import Line, draw_plot
from MSUMLPSegmentLib.panel.section import Section
from MSUMLPSegmentLib.scene import results, sequences, volumes
from MSUMLPSegmentLib.scene.measuring import Measurer

WATCH_MS = 150
SECONDS_PER_TURN = 0.05
CHOSEN_FRAMES = "MSUMLP.CycleFrames"


class MeasureSection(Section):
    def build(self) -> None:
        self.measurer = Measurer()
        self.cycle: Cycle | None = None
        self._state = ""
        self._work: Iterator[None] | None = None
        self.table = widgets.table([_("Segment"), _("Size"), _("Longest"), _("Mean")])
        self.partial = widgets.text_label(_("* Partial: cut by the edge of the scan or the region."))
        self.pixel_size = qt.QDoubleSpinBox()
        self.pixel_size.decimals, self.pixel_size.singleStep, self.pixel_size.suffix = 4, 0.01, " mm"
        self.pixel_size.specialValueText = _("Not known")
        self.pixel_row = widgets.row(qt.QLabel(_("Pixel size")), self.pixel_size)
        self.plot, self.figures = qt.QLabel(), widgets.table([_("Figure"), _("Value")])
        self.diastole, self.systole = widgets.spin_box(0, 0, 0), widgets.spin_box(0, 0, 0)
        automatic = self.button(_("Automatic"), lambda: self._choose_frames(""))
        self.frame_row = widgets.row(
            qt.QLabel(_("Diastole")), self.diastole, qt.QLabel(_("Systole")), self.systole, automatic
        )
        self.export = ExportControls(self, self._rows)
        for widget in (
            self.table,
            self.partial,
            self.pixel_row,
            self.plot,
            self.frame_row,
            self.figures,
            self.export.row,
            self.status.widget,
        ):
            self.form.addRow(widget)
        for box in (self.diastole, self.systole):
            self.on(
                box, "valueChanged(int)", lambda: self._choose_frames(f"{self.diastole.value} {self.systole.value}")
            )
        self.on(self.pixel_size, "valueChanged(double)", self._note_pixel_size)
        # Masks, names, frames and transforms change through many events; a cheap look at their stamps misses none.
        self._watch = widgets.timer(WATCH_MS, lambda: self.status.attempt(self._look), once=False)
        self._show()

    def refresh(self) -> None:
        self.export.row.enabled = bool(self.bench.output and self.bench.volume)
        if self.shown:
            self._watch.start()
        else:
            self._watch.stop()

    def let_go(self) -> None:
        self._watch.stop()
        self.measurer, self._state, self._work = Measurer(), "", None
        self._show()

    def _look(self, patience: float = SECONDS_PER_TURN) -> None:
        node = self.bench.output
        volume = node and (results.source_of(node) or self.bench.volume)
        state = ""
        if volume and volume.GetImageData():
            frames = sequences.frames_of(node)
            scan = (volumes.state_of(volume), volumes.pixel_mm(volume), frames and frames.current)
            state = f"{node.GetID()} {results.state_of(node)} {scan}"
        if state != self._state:
            self._state, self._work = state, self.measurer.update(node, volume) if state else None
            if not state:
                self.measurer = Measurer()
                self._show()
        if self._work:
            deadline, work, self._work = time.monotonic() + patience, self._work, None
            if any(time.monotonic() > deadline for _ in work):
                self._work = work
            else:
                self._show()
        self._watch.interval = 0 if self._work else WATCH_MS

    def _note_pixel_size(self) -> None:
        """On every frame, since showing a frame overwrites the volume's attributes."""
        frames = sequences.frames_of(self.bench.volume)
        for node in (self.bench.volume, *(frames.nodes if frames else ())):
            volumes.own_grid(node)  # what it learns of a frame's origin must not come later
            node.SetAttribute(volumes.PIXEL_MM, str(self.pixel_size.value))

    def _choose_frames(self, text: str) -> None:
        if frames := sequences.frames_of(self.bench.output):
            frames.sequence.SetAttribute(CHOSEN_FRAMES, text)
            self._show()

    def _show(self) -> None:
        node, frames, labels = (
            self.bench.output if self.measurer.frames else None,
            self.measurer.frames,
            self.measurer.labels,
        )
        played = sequences.frames_of(node) if node else None
        now = played.current if played else 0
        rows = [
            [
                m.name,
                m.size_text + " *" * m.partial,
                "" if m.diameter is None else f"{m.diameter:.1f} {m.diameter_unit}",
                "" if m.mean_intensity is None else f"{m.mean_intensity:.5g}",
            ]
            for m in (frames[now] if frames else [])
        ]
        widgets.fill_table(self.table, rows, [label.color for label in labels[now]] if frames else [])
        self.partial.visible = bool(frames) and any(m.partial for m in frames[now])
        pixel_mm = volumes.pixel_mm(self.bench.volume) if node and self.bench.volume else None
        self.pixel_row.visible = pixel_mm is not None
        widgets.set_value(self.pixel_size, pixel_mm or 0)
        model = self.bench.models.get(results.origin_of(node).model) if node else None
        self.cycle = None
        if model and played:
            chosen = [
                int(n) for n in (played.sequence.GetAttribute(CHOSEN_FRAMES) or "").split() if int(n) < len(frames)
            ]
            self.cycle = measure_cycle(frames, model.card, (chosen[0], chosen[1]) if len(chosen) == 2 else None)
        marks = (self.cycle.diastole, self.cycle.systole) if self.cycle else ()
        sizes = [{m.name: m.size for m in frame} for frame in frames]
        lines = [
            Line(x.name, x.color, [(n, s.get(x.name, 0)) for n, s in enumerate(sizes)])
            for x in (labels[now] if played else [])
        ]
        draw_plot(self.plot, lines, _("frame {}"), marks)
        self.frame_row.visible = bool(self.cycle)
        for box, frame in zip((self.diastole, self.systole), marks, strict=False):
            widgets.set_value(box, frame, len(frames) - 1)
        widgets.fill_table(
            self.figures, [[f.name, f"{f.value:.1f} {f.unit}"] for f in (self.cycle.figures if self.cycle else [])]
        )

    def _rows(self) -> list[list[object]]:
        """For a CSV, measured to the end first."""
        self._look(patience=float("inf"))
        rows: list[list[object]] = [["frame", *CSV_HEADER]]
        rows += [[number, *m.row()] for number, frame in enumerate(self.measurer.frames) for m in frame]
        if cycle := self.cycle:
            rows += [
                [f"{cycle.diastole} and {cycle.systole}", f.name, round(f.value, 2), f.unit] for f in cycle.figures
            ]
        return rows
