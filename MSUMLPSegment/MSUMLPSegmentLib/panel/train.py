"""The Train section. Training has a worker of its own, so Segment keeps working meanwhile."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from msumlp.errors import MsumlpError
from msumlp.files import home_folder, safe_name
from msumlp.models.store import installed_folder, model_folders
from msumlp.networks.registry import NETWORKS, TRAINABLE
from msumlp.training.job import DEFAULT_MINUTES, CurvePoint, TrainingJob, checkpoint_path
from msumlp.training.recipe import recipe_files
from msumlp.worker import messages
from MSUMLPSegmentLib.panel import widgets
from MSUMLPSegmentLib.panel.bench import Bench
from MSUMLPSegmentLib.panel.dataset import DatasetSection
from MSUMLPSegmentLib.panel.jobs import Job
from MSUMLPSegmentLib.panel.plot import Line, draw_plot
from MSUMLPSegmentLib.panel.section import Section
from MSUMLPSegmentLib.panel.status import Remedy
from MSUMLPSegmentLib.scene import choices

PREVIEW_SIDE = 150


class TrainSection(Section):
    def __init__(self, bench: Bench, title: str, dataset: DatasetSection) -> None:
        self.dataset = dataset
        super().__init__(bench, title)

    def build(self) -> None:
        self.curve: list[CurvePoint] = []
        self.verdict = ""
        self.origin, self.network, self.recipe, self.device = (widgets.combo_box() for _ in range(4))
        widgets.set_items(self.network, {"": _("Automatic"), **{name: NETWORKS[name].title for name in TRAINABLE}})
        widgets.set_items(self.recipe, {"": _("Planned from the data"), **{name: name for name in recipe_files()}})
        self.minutes, self.folds = (
            widgets.spin_box(0, 100_000, int(DEFAULT_MINUTES), _(" min")),
            widgets.spin_box(1, 20, 1, _(" folds")),
        )
        self.minutes.specialValueText, self.folds.specialValueText = _("As the recipe says"), _("No cross-validation")
        self.name = qt.QLineEdit(self._suggested_name())
        self.start, self.resume = (
            self.button(_("Train"), lambda: self._train(False)),
            self.button(_("Resume"), lambda: self._train(True)),
        )
        self.evaluate = self.button(
            _("Evaluate"), self._evaluate, _("Score the model chosen under Segment on the dataset.")
        )
        self.plot, self.preview, self.log = qt.QLabel(), qt.QLabel(), qt.QPlainTextEdit()
        self.log.readOnly, self.log.maximumHeight = True, 150
        self.status.cancel.text = _("Stop")
        self.form.addRow(_("Start from"), self.origin)
        self.form.addRow(_("Network"), widgets.row(self.network, self.recipe))
        self.form.addRow(_("Device"), self.device)
        self.form.addRow(_("Time"), widgets.row(self.minutes, self.folds))
        self.form.addRow(_("Name"), self.name)
        for widget in (
            widgets.row(self.start, self.resume, self.evaluate),
            self.status.widget,
            self.plot,
            self.preview,
            self.log,
        ):
            self.form.addRow(widget)
        self.plot.visible = self.preview.visible = self.log.visible = False
        self.on(self.name, "textChanged(QString)", self.refresh)
        self.on(self.folds, "valueChanged(int)", self.refresh)
        self.on(self.origin, "currentIndexChanged(int)", self.refresh)

    def _suggested_name(self) -> str:
        """An unfinished run, so that Resume is at hand after Slicer was closed; otherwise a free name."""
        unfinished = [path.name for path in sorted(installed_folder().glob("*")) if checkpoint_path(path).is_file()]
        free = (name for n in itertools.count(1) if (name := f"my-model-{n}") not in model_folders())
        return next(itertools.chain(unfinished, free))

    @property
    def _output(self) -> Path:
        parent = home_folder() / "cross-validation" if self.folds.value > 1 else installed_folder()
        return parent / safe_name(self.name.text)

    def refresh(self) -> None:
        idle = not self.bench.training.busy
        widgets.set_items(self.origin, {"": _("Nothing: a new model"), **{name: name for name in self.bench.models}})
        widgets.set_items(self.device, self.bench.device_names())
        self.network.enabled = not self.origin.currentData
        self.start.enabled = self.evaluate.enabled = idle
        self.resume.enabled = idle and (checkpoint_path(self._output).is_file() or (self._output / "fold-1").is_dir())

    def _train(self, resume: bool) -> None:
        output, start, folds = self._output, self.bench.models.get(self.origin.currentData), self.folds.value
        if output.name in self.bench.models and self.bench.models[output.name].bundled:
            raise MsumlpError(_("'{name}' is a bundled model. Choose another name.").format(name=output.name))
        job = TrainingJob(
            str(self.dataset.folder),
            str(output),
            network=None if start else self.network.currentData or None,
            start=str(start.folder) if start else None,
            minutes=None if resume and folds == 1 else self.minutes.value or None,
            recipe=self.recipe.currentData or None,
            report=str(home_folder() / "reports" / output.name),
            device=self.device.currentData,
            resume=resume,
            ignore_unlabelled_slices=self.dataset.sparse.checked,
        )

        def done(answer: messages.Done) -> None:
            self.bench.reload_models()
            text = _("Cross-validation has ended.")
            if folds == 1:
                self.bench.choices.set_text(choices.MODEL, output.name)
                text = _("'{name}' is now the model under Segment.").format(name=output.name)
            self.name.text = output.name if checkpoint_path(output).exists() else self._suggested_name()
            self.status.tell(f"{text} {self.verdict}".strip(), self._report(Path(str(job.report)) / "report.html"))

        self._run(messages.Train(job, folds), done)

    def _evaluate(self) -> None:
        report = home_folder() / "reports" / f"{self.bench.model_name} on {self.dataset.folder.name}"
        setup = replace(self.bench.setup(), device=self.device.currentData)
        request = messages.Evaluate(setup, str(self.dataset.folder), str(report), self.dataset.sparse.checked)
        self._run(request, lambda answer: self.status.tell(self.verdict, self._report(Path(answer.text))))

    def _run(self, request: object, on_done: Any) -> None:
        def done(answer: messages.Done) -> None:
            self.bench.training.restart()  # gives its memory back
            on_done(answer)

        self.curve, self.verdict = [], ""
        self.log.clear()
        self.plot.visible = self.preview.visible = False
        self.bench.training.run(Job(self.status, lambda: request, done, self._hear, patient=True))

    def _report(self, page: Path) -> Remedy | None:
        return (
            (_("Open the report"), lambda: qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(page))))
            if page.is_file()
            else None
        )

    def _hear(self, news: messages.Said | messages.Plotted) -> None:
        if isinstance(news, messages.Said):
            self.log.visible = True
            self.verdict = " ".join(line.rstrip(".") + "." for line in news.lines if not line.startswith(" "))
            for line in news.lines:
                self.log.appendPlainText(line)
            return
        point = news.point
        self.curve = [*(earlier for earlier in self.curve if earlier.step < point.step), point]
        self.status.progress(
            _("Training"), point.seconds / max(point.seconds + news.seconds_left, 1e-3), news.seconds_left
        )
        loss = Line(_("loss"), (230, 140, 20), [(p.seconds / 60, p.loss) for p in self.curve])
        dice = Line(
            _("Dice on validation patches"),
            (32, 140, 220),
            [(p.seconds / 60, p.dice) for p in self.curve if p.dice is not None],
        )
        draw_plot(self.plot, [loss, dice], _("{} min"), y_top=1)
        if news.preview and not (picture := qt.QImage(news.preview)).isNull():
            self.preview.setPixmap(qt.QPixmap.fromImage(picture.scaledToHeight(PREVIEW_SIDE)))
            self.preview.visible = True
