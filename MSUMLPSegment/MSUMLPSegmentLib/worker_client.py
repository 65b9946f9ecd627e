"""The panel's end of a worker process. Everything runs on Qt's event loop: Slicer starves Python threads."""

import itertools
import shutil
import tempfile
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from msumlp.worker import messages
from msumlp.worker.voxels import Exchange
from MSUMLPSegmentLib.interpreter import Interpreter

Listener = Callable[[Any], None]
SCRIPT = Path(__file__).with_name("start_worker.py")
# The worker leaves by itself within four seconds of its pipe closing.
KILL_AFTER_MS = 6000
LOG_LINES = 200


class WorkerClient:
    def __init__(self, choose_interpreter: Callable[[], Interpreter]) -> None:
        self.choose_interpreter = choose_interpreter
        self.log: deque[str] = deque(maxlen=LOG_LINES)
        self.held_scan = ""  # the key of the scan whose voxels the worker has
        self.process: Any = None
        self._exchange: Exchange | None = None
        self._leaving: list[Any] = []
        self._listeners: dict[int, Listener] = {}
        self._numbers = itertools.count(1)
        self._unread = b""

    @property
    def exchange(self) -> Exchange:
        if self._exchange is None or not self._exchange.folder.is_dir():
            self.stop()  # a system that cleans its temporary folder has taken the worker's
            self._exchange = Exchange(Path(tempfile.mkdtemp(prefix="msumlp-")))  # for this user only
        return self._exchange

    def send(self, request: object, listener: Listener, with_packages: bool = True) -> int:
        """`listener` hears the request's news, then exactly one answer."""
        folder, number = self.exchange.folder, next(self._numbers)
        self._listeners[number] = listener
        process = self.process or self._start(folder, with_packages)
        if process is self.process:  # on Windows, a failure to start is signalled at once
            process.write(messages.encode(number, request))
        return number

    def cancel(self, number: int) -> None:
        if number in self._listeners:
            self.process.write(messages.encode(number, messages.Cancel()))

    def clear_exchange(self) -> None:
        if self._exchange:
            self._exchange.clear()

    def stop(self, failure: messages.Failed | None = None) -> None:
        """Closing the pipe ends the worker; killing would hit only Slicer's launcher, and leave the worker alive."""
        process, exchange, listeners = self.process, self._exchange, self._listeners
        self.process, self._exchange, self._listeners, self._unread, self.held_scan = None, None, {}, b"", ""
        if process:
            process.closeWriteChannel()
            self._leaving = [*(old for old in self._leaving if old.state() != qt.QProcess.NotRunning), process]
            qt.QTimer.singleShot(KILL_AFTER_MS, lambda: process.kill())
        if exchange:
            shutil.rmtree(exchange.folder, ignore_errors=True)
        for listener in listeners.values():
            listener(failure or messages.Failed(_("Cancelled."), "cancelled"))

    def close(self) -> None:
        """Waits for the worker to leave, since Qt kills a process whose object it destroys."""
        self.stop()
        for process in self._leaving:
            process.waitForFinished(KILL_AFTER_MS)

    def _start(self, folder: Path, with_packages: bool) -> Any:
        python, environment = self.choose_interpreter(), qt.QProcessEnvironment()
        for name, value in python.environment.items():
            environment.insert(name, value)
        process = self.process = qt.QProcess()
        process.setProcessEnvironment(environment)
        process.connect("readyReadStandardOutput()", lambda: self._read(process))
        process.connect("readyReadStandardError()", lambda: self._read_log(process))
        process.connect("finished(int,QProcess::ExitStatus)", lambda: self._ended(process))
        process.connect(
            "errorOccurred(QProcess::ProcessError)", lambda error: self._did_not_start(process, error, python.program)
        )
        process.start(python.program, [str(SCRIPT), str(folder), *[str(python.packages)] * with_packages])
        return process

    def _read(self, process: Any) -> None:
        arrived = process.readAllStandardOutput().data()
        if process is not self.process:
            return
        *lines, self._unread = (self._unread + arrived).split(b"\n")
        for number, message in filter(None, map(messages.decode, lines)):
            is_news = isinstance(message, messages.NEWS)
            if listener := self._listeners.get(number) if is_news else self._listeners.pop(number, None):
                listener(message)

    def _read_log(self, process: Any) -> None:
        self.log.extend(process.readAllStandardError().data().decode(errors="replace").splitlines())

    def _ended(self, process: Any) -> None:
        self._read(process)
        self._read_log(process)
        if process is not self.process:
            return
        if process.exitStatus() == qt.QProcess.NormalExit and self.log and "Error" in self.log[-1]:
            message = _("The worker stopped: {reason}").format(reason=self.log[-1])
        else:
            message = _(
                "The worker stopped unexpectedly, most likely for lack of memory. Close other programs and try again."
            )
        self.log.append(f"{messages.TRACE_MARK}the worker ended with code {process.exitCode()}")
        self.stop(messages.Failed(message))

    def _did_not_start(self, process: Any, error: int, program: str) -> None:
        if process is self.process and error == qt.QProcess.FailedToStart:
            message = _("{program} could not be started. Check the worker's Python under Settings.")
            self.stop(messages.Failed(message.format(program=program)))
