"""The Dataset section: the cases to train on, and what is wrong with them."""

from pathlib import Path

import qt
from slicer.i18n import tr as _

from msumlp.datasets.description import name_labels
from msumlp.errors import MsumlpError
from msumlp.worker import messages
from MSUMLPSegmentLib.panel import widgets
from MSUMLPSegmentLib.panel.bench import Bench
from MSUMLPSegmentLib.panel.cases import DATASET_SETTING, Cases
from MSUMLPSegmentLib.panel.jobs import Job
from MSUMLPSegmentLib.panel.section import Section, chosen_folder


class DatasetSection(Section):
    def __init__(self, bench: Bench, title: str, cases: Cases) -> None:
        self.cases = cases
        super().__init__(bench, title)

    def build(self) -> None:
        self.names: list[str] = []
        self._unnamed: list[int] = []
        self._stale = True
        self._checked_folder = ""
        self.picker = widgets.path_picker(DATASET_SETTING, on_change=self.after_typing(self._folder_changed))
        self.sparse = qt.QCheckBox(_("Ignore unlabelled slices"))
        self.sparse.toolTip = _("For scans where only some slices are labelled.")
        self.table = widgets.table([_("Case"), _("Labels"), _("Check")])
        self.add = self.button(
            _("Add this case"), lambda: self.cases.save(self.status), _("The input and output above.")
        )
        self.check = self.button(_("Check"), self._check)
        self.open, self.remove = self.button(_("Open"), self._open), self.button(_("Remove"), self._remove)
        self.buttons = widgets.row(self.add, self.check, self.open, self.remove)
        self.label_names, self.name = qt.QLineEdit(), self.button(_("Name labels"), self._name)
        self.naming = widgets.row(self.label_names, self.name)
        self.form.addRow(_("Folder"), self.picker)
        for widget in (self.sparse, self.buttons, self.status.widget, self.table, self.naming):
            self.form.addRow(widget)
        self.on(self.table, "cellDoubleClicked(int,int)", self._open)
        self.on(self.table, "itemSelectionChanged()", self._explain)
        self.cases.on_saved.append(self._went_stale)
        self._clear()

    @property
    def folder(self) -> Path:
        return chosen_folder(self.picker, _("a dataset folder"))

    def refresh(self) -> None:
        jobs = self.bench.jobs
        self.buttons.enabled = not jobs.busy
        installed = jobs.environment and not jobs.environment.missing
        if self._stale and self.shown and installed and not jobs.busy:
            self._stale = False
            self._clear()
            # Checking reads every case, so it starts unasked only on what is surely a dataset.
            if self.picker.currentPath.strip() and any(
                (self.folder / name).exists() for name in ("images", "dataset.json")
            ):
                self._check()

    def _folder_changed(self) -> None:
        if self.picker.currentPath != self._checked_folder:
            self._went_stale()

    def _went_stale(self) -> None:
        self._stale = True
        self._clear()
        self.bench.changed()

    def _clear(self) -> None:
        self.names, self.naming.visible = [], False
        widgets.fill_table(self.table, [])

    def _check(self) -> None:
        request = messages.CheckDataset(str(self.folder), self.sparse.checked)
        self._stale, self._checked_folder = False, self.picker.currentPath
        self.bench.jobs.run(Job(self.status, lambda: request, self._checked))

    def _checked(self, answer: messages.DatasetChecked) -> None:
        notes: dict[str, list[str]] = {}
        for finding in answer.findings:
            notes.setdefault(finding.case, []).append(finding.text)
        self.names = list(dict.fromkeys([*(f.case for f in answer.findings if f.error and f.case), *answer.cases]))
        widgets.fill_table(
            self.table, [[n, answer.cases.get(n, ""), " ".join(notes.get(n, [_("Fine")]))] for n in self.names]
        )
        self._unnamed, self.naming.visible = answer.unnamed, bool(answer.unnamed)
        self.label_names.placeholderText = _("Names for {values}, with commas").format(
            values=", ".join(map(str, answer.unnamed))
        )
        if errors := [str(finding) for finding in answer.findings if finding.error]:
            self.status.warn("\n".join([_("To fix before training: {count}").format(count=len(errors)), *errors[:5]]))
        else:
            self.status.tell(
                _("Ready for training. Cases: {count}. Notes: {notes}.").format(
                    count=len(answer.cases), notes=len(answer.findings)
                )
            )

    def _explain(self) -> None:
        if not self.bench.jobs.busy and (item := self.table.item(self.table.currentRow(), 2)):
            self.status.tell(item.text())

    def _chosen_case(self) -> str:
        if self.picker.currentPath != self._checked_folder or not 0 <= self.table.currentRow() < len(self.names):
            raise MsumlpError(_("Choose a case in the table first."))
        return self.names[self.table.currentRow()]

    def _open(self) -> None:
        folder, name = self.folder, self._chosen_case()

        def done(case: messages.CaseOpened) -> None:
            self.cases.show(case, name)
            self.status.tell(_("Fix it under Correct, then click Add this case to store the fix."))

        self.bench.jobs.run(Job(self.status, lambda: messages.OpenCase(str(folder), name), done))

    def _remove(self) -> None:
        request = messages.RemoveCase(str(self.folder), self._chosen_case())

        def done(answer: messages.Done) -> None:
            self.cases.forget(request.name)
            self.table.removeRow(self.names.index(request.name))
            self.names.remove(request.name)
            self.status.tell(_("The case's files were moved to {path}").format(path=answer.text))

        self.bench.jobs.run(Job(self.status, lambda: request, done))

    def _name(self) -> None:
        names = [name.strip() for name in self.label_names.text.split(",")]
        if len(names) != len(self._unnamed) or not all(names):
            raise MsumlpError(_("Give {count} names, with commas between them.").format(count=len(self._unnamed)))
        name_labels(self.folder, dict(zip(self._unnamed, names, strict=True)))
        self._check()
