"""The Folder section: segment many scans, then review them, the most doubtful first."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from msumlp.imaging.formats import stem_of
from msumlp.inference.folder_results import VOLUMES_FILE, CaseOutcome, summary
from msumlp.worker import messages
from MSUMLPSegmentLib.panel import widgets
from MSUMLPSegmentLib.panel.bench import Bench
from MSUMLPSegmentLib.panel.cases import Cases
from MSUMLPSegmentLib.panel.jobs import Job
from MSUMLPSegmentLib.panel.section import Section, chosen_folder
from MSUMLPSegmentLib.scene import edits, export, results


class FolderSection(Section):
    def __init__(self, bench: Bench, title: str, cases: Cases) -> None:
        self.cases = cases
        super().__init__(bench, title)

    def build(self) -> None:
        self.outcomes: list[CaseOutcome] = []
        self._scans, self._results, self._model, self._position = Path(), Path(), "", -1
        self._under_review: tuple[Any, str, str] | None = None  # its node, its result, and its content as on disk
        self.source, self.target = widgets.path_picker("ScansFolder"), widgets.path_picker("ResultsFolder")
        self.start = self.button(
            _("Segment folder"),
            lambda: self._leave(self._segment),
            _("With the model above. Finished scans are skipped."),
        )
        self.table = widgets.table([_("Scan"), _("Doubt"), _("Note")])
        self.next = self.button(
            _("Review next"),
            lambda: self._leave(self._next),
            _("Store your corrections, and open the next most doubtful scan."),
        )
        self.save = self.button(
            _("Add to dataset, then next"), lambda: self.cases.save(self.status, lambda: self._leave(self._next))
        )
        self.review = widgets.row(self.next, self.save)
        self.form.addRow(_("Scans"), self.source)
        self.form.addRow(_("Results"), self.target)
        for widget in (self.start, self.status.widget, self.table, self.review):
            self.form.addRow(widget)
        self.on(
            self.table, "cellDoubleClicked(int,int)", lambda: self._leave(partial(self._open, self.table.currentRow()))
        )
        widgets.fill_table(self.table, [])

    def refresh(self) -> None:
        self.start.enabled = self.review.enabled = not self.bench.jobs.busy
        self.review.visible = bool(self.outcomes)
        self.save.enabled = self._position >= 0

    def _segment(self, force: bool = False) -> None:
        source, target = (
            chosen_folder(self.source, _("a folder of scans")),
            chosen_folder(self.target, _("a folder for the results")),
        )
        request, model = (
            messages.SegmentFolder(self.bench.setup(force=force), str(source), str(target)),
            self.bench.model_name,
        )

        def done(answer: messages.FolderSegmented) -> None:
            self.outcomes, self._results, self._model, self._position = answer.outcomes, target, model, -1
            self._scans = source
            self._list()
            text = _("{summary} The volumes are in {path}").format(
                summary=summary(self.outcomes), path=target / VOLUMES_FILE
            )
            flagged = any(outcome.unsuitable for outcome in self.outcomes)
            self.status.tell(
                text, (_("Segment the flagged scans anyway"), lambda: self._segment(True)) if flagged else None
            )

        self.bench.jobs.run(Job(self.status, lambda: request, done))

    def _list(self) -> None:
        rows = [
            [o.result, "" if o.doubt is None else f"{o.doubt:.0%}", o.problem or " ".join(o.notes)]
            for o in self.outcomes
        ]
        widgets.fill_table(self.table, rows)

    def _leave(self, then: Callable[[], None]) -> None:
        """The scan under review is noted as seen first, and its corrections go to its result file."""
        if not self._under_review or self._under_review[0] is not self.cases.opened:
            then()
            return
        node, result, stored = self._under_review
        content = edits.content_of(node)

        def request() -> messages.ReviewResult:
            put = self.bench.jobs.client.exchange.put_segments
            refs = put(export.on_scan(node, results.source_of(node))) if content != stored else None
            model = self.bench.setup(self._model).model
            return messages.ReviewResult(model, str(self._scans), str(self._results), result, refs)

        def done(answer: messages.FolderSegmented) -> None:
            self._under_review = (node, result, content)
            self.outcomes = [answer.outcomes[0] if o.result == result else o for o in self.outcomes]
            self._list()
            then()

        def skip() -> None:
            self._under_review = None
            then()

        self.bench.jobs.run(Job(self.status, request, done, remedies={"none": (_("Go on without storing"), skip)}))

    def _next(self) -> None:
        waiting = [
            n
            for n, outcome in enumerate(self.outcomes)
            if n > self._position and not (outcome.problem or outcome.reviewed)
        ]
        if waiting:
            self._open(waiting[0])
        else:
            self.status.tell(_("That was the last scan."))

    def _open(self, position: int) -> None:
        outcome, self._position = self.outcomes[position], position
        request = messages.OpenResult(
            self.bench.setup(self._model).model, outcome.inputs, str(self._results / outcome.result), outcome.labels
        )

        def done(case: messages.CaseOpened) -> None:
            self.cases.show(case, stem_of(Path(outcome.result)), self._model)
            self._under_review = (self.cases.opened, outcome.result, edits.content_of(self.cases.opened))
            self.table.selectRow(position)
            place = _("Scan {number} of {count}.").format(number=position + 1, count=len(self.outcomes))
            self.status.tell(" ".join([place, *case.notes]))

        self.bench.jobs.run(Job(self.status, lambda: request, done))
