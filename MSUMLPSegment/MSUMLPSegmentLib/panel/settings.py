"""The Settings section: models, the worker's Python, and diagnostics."""

import platform

import qt
import slicer
from slicer.i18n import tr as _

from msumlp.errors import MsumlpError
from msumlp.models import store
from msumlp.worker import messages
from MSUMLPSegmentLib.panel import widgets
from MSUMLPSegmentLib.panel.bench import PYTHON_SETTING, WHEELS_SETTING
from MSUMLPSegmentLib.panel.jobs import Job
from MSUMLPSegmentLib.panel.section import Section
from MSUMLPSegmentLib.scene import choices


class SettingsSection(Section):
    def build(self) -> None:
        self.source, self.checksum = qt.QLineEdit(), qt.QLineEdit()
        self.source.placeholderText = _("A folder, a zip, a URL or hf:owner/repository")
        self.checksum.placeholderText = _("SHA-256, if you were given one")
        self.add = self.button(_("Add"), self._add)
        self.export, self.remove = (
            self.button(_("Export zip…"), self._export),
            self.button(_("Remove"), self._offer_removal),
        )
        self.python = widgets.path_picker(PYTHON_SETTING, folders=False, on_change=self.after_typing(self._restart))
        self.python.toolTip = _("Leave empty for Slicer's own. Native Python on Apple silicon gives you the GPU.")
        self.wheels = widgets.path_picker(WHEELS_SETTING)
        self.wheels.toolTip = _("A folder of wheels to install from, on a computer with no network.")
        self.install = self.button(_("Install or repair"), lambda: self.bench.jobs.install(self.status))
        self.diagnostics = self.button(_("Copy diagnostics"), self._copy_diagnostics)
        self.problems = widgets.text_label()
        self.form.addRow(_("New model"), widgets.row(self.source, self.button(_("Browse…"), self._browse)))
        self.form.addRow("", widgets.row(self.checksum, self.add))
        self.form.addRow(_("Chosen model"), widgets.row(self.export, self.remove))
        self.form.addRow(_("Worker's Python"), self.python)
        self.form.addRow(_("Offline packages"), self.wheels)
        for widget in (widgets.row(self.install, self.diagnostics), self.status.widget, self.problems):
            self.form.addRow(widget)

    def refresh(self) -> None:
        model = self.bench.model
        self.export.enabled, self.remove.enabled = bool(model), bool(model and not model.bundled)
        self.install.enabled = self.python.enabled = not (self.bench.jobs.busy or self.bench.training.busy)
        self.problems.text = "\n".join(self.bench.model_problems)
        self.problems.visible = bool(self.bench.model_problems)

    def _browse(self) -> None:
        kinds = _("Models") + " (*.zip model.json)"
        if chosen := qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), _("Add a model"), "", kinds):
            self.source.text = chosen.removesuffix("/model.json")

    def _add(self) -> None:
        if not self.source.text.strip():
            raise MsumlpError(_("Say where the model is first."))
        request = messages.AddModel(self.source.text, self.checksum.text)

        def done(answer: messages.Done) -> None:
            self.bench.reload_models()
            self.bench.choices.set_text(choices.MODEL, answer.text)
            self.status.tell(_("'{name}' is now the model under Segment.").format(name=answer.text))

        self.bench.jobs.run(Job(self.status, lambda: request, done))

    def _export(self) -> None:
        if self.bench.model and (path := self.ask_where_to_save(self.bench.model_name, _("Model"), ".zip")):
            checksum = store.export_model(self.bench.model, path)
            self.status.tell(_("Wrote {path}, with SHA-256 {checksum}").format(path=path, checksum=checksum))

    def _offer_removal(self) -> None:
        name = self.bench.model_name

        def remove() -> None:
            if self.bench.training.busy:
                raise MsumlpError(_("Wait until training has ended."))
            store.remove_model(name)
            self.bench.choices.set_text(choices.MODEL, "")
            self.bench.reload_models()
            self.status.tell(_("Removed '{name}'.").format(name=name))

        self.status.warn(
            _("This deletes '{name}' for good, unless you have exported it.").format(name=name),
            (_("Delete it"), remove),
        )

    def _restart(self) -> None:
        for jobs in (self.bench.jobs, self.bench.training):
            if not jobs.busy:
                jobs.restart()
        self.bench.devices = []
        self.bench.wake()

    def _copy_diagnostics(self) -> None:
        """Only the log's traces are copied: other lines may name a patient's file."""
        bench = self.bench
        lines = [f"Slicer {slicer.app.applicationVersion}", f"Slicer's Python {platform.python_version()}"]
        if environment := bench.jobs.environment:
            lines += [f"{name} {version}" for name, version in environment.versions.items()]
            lines += [f"missing: {name}" for name in environment.missing]
        lines += [f"{d.id}: {d.name}, {d.memory_gb:g} GB, {d.problem or 'works'}" for d in bench.devices]
        lines += [
            line
            for jobs in (bench.jobs, bench.training)
            for line in jobs.client.log
            if line.startswith(messages.TRACE_MARK)
        ]
        qt.QApplication.clipboard().setText("\n".join(lines))
        self.status.tell(_("Copied. It holds no patient data and no file names of yours."))
