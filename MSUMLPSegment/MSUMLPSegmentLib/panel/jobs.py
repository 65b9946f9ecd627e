"""Running one request at a time on a worker, with its progress and its failure shown in a section's status."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import qt
from slicer.i18n import tr as _

from msumlp.errors import MsumlpError
from msumlp.worker import messages
from MSUMLPSegmentLib.panel.status import Remedy, Status
from MSUMLPSegmentLib.worker_client import Listener, WorkerClient

PATIENCE_MS = 2500


@dataclass(eq=False)
class Job:
    status: Status
    request: Callable[[], object]  # built at the last moment, so that it holds the scene as it then is
    on_done: Listener
    on_news: Listener | None = None
    remedies: dict[str, Remedy] = field(default_factory=dict)
    quiet: bool = False  # over too soon for a progress bar
    patient: bool = False  # Cancel waits for the worker's answer, however long that takes
    number: int = 0
    abandoned: bool = False


class Jobs:
    def __init__(self, client: WorkerClient, on_change: Callable[[], None]) -> None:
        self.client, self.on_change = client, on_change
        self.environment: messages.Environment | None = None
        self.current: Job | None = None
        self.offline_folder: Callable[[], str] = str
        self.after_install: Callable[[], None] = on_change

    @property
    def busy(self) -> bool:
        return self.current is not None

    def run(self, job: Job) -> None:
        if self.current:
            raise MsumlpError(_("Another job is running. Wait for it, or cancel it."))
        self._begin(job)
        if self.environment:
            self._send_if_installed(job)
        else:
            job.number = self.client.send(messages.Inspect(), lambda answer: self._inspected(job, answer))

    def cancel(self) -> None:
        if job := self.current:
            job.abandoned = not job.patient
            self.client.cancel(job.number)
            if not job.patient:
                qt.QTimer.singleShot(PATIENCE_MS, lambda: self.client.stop() if self.current is job else None)

    def restart(self) -> None:
        self.environment = None
        self.client.stop()

    def _begin(self, job: Job) -> None:
        self.current = job
        if not job.quiet:
            job.status.begin(self.cancel)
        self.on_change()

    def _inspected(self, job: Job, answer: Any) -> None:
        if isinstance(answer, messages.Environment) and not job.abandoned:
            self.environment = answer
            job.status.attempt(lambda: self._send_if_installed(job))
        else:
            self._hear(job, answer)

    def _send_if_installed(self, job: Job) -> None:
        if self.environment and self.environment.missing:
            self._hear(job, messages.Failed(_("Some Python packages have to be installed once."), "install"))
            return
        try:
            job.number = self.client.send(job.request(), lambda message: self._hear(job, message))
        except Exception:
            self._drop_voxels()
            self.current = None
            self.on_change()
            raise

    def _hear(self, job: Job, message: Any) -> None:
        if isinstance(message, messages.Progressed):
            if not job.quiet:
                job.status.progress(message.stage, message.done)
        elif isinstance(message, messages.NEWS):
            job.status.attempt(lambda: job.on_news and job.on_news(message))
        else:
            self.current = None
            if job.abandoned or isinstance(message, messages.Failed):
                self._drop_voxels()
                self._fail(job, messages.Failed(_("Cancelled."), "cancelled") if job.abandoned else message)
            else:
                job.status.tell("")
                job.status.attempt(lambda: job.on_done(message))
                if not self.current:
                    self.client.clear_exchange()
            self.on_change()

    def _drop_voxels(self) -> None:
        self.client.held_scan = ""
        self.client.clear_exchange()

    def _fail(self, job: Job, failure: messages.Failed) -> None:
        if failure.remedy == "cancelled":
            job.status.tell(failure.message)
        elif failure.remedy == "install":
            size = self.environment.download_mb if self.environment and self.environment.missing else 0
            build = f" ({self.environment.build})" if self.environment and self.environment.build else ""
            button = (
                _("Download about {size} MB{build} and go on").format(size=size, build=build) if size else _("Repair")
            )
            promise = _("They go into a folder of this extension's own; Slicer itself is not changed.")
            job.status.warn(f"{failure.message} {promise}", (button, lambda: self.install(job.status, job)))
        else:
            job.status.warn(failure.message, job.remedies.get(failure.remedy))

    def install(self, status: Status, then: Job | None = None) -> None:
        if self.current:
            raise MsumlpError(_("Another job is running. Wait for it, or cancel it."))

        def installed(answer: messages.Done) -> None:
            status.tell(_("The worker's packages are ready."))
            if then:
                self.run(then)
            self.after_install()

        def hear(message: Any) -> None:
            if not isinstance(message, messages.NEWS):
                self.restart()  # this worker does not see the private packages
            self._hear(job, message)

        request = messages.Install(str(self.client.choose_interpreter().packages), self.offline_folder())
        job = Job(status, lambda: request, installed)
        self.restart()
        self._begin(job)
        job.number = self.client.send(request, hear, with_packages=False)
