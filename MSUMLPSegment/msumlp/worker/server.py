"""The worker's process: answers requests in order, and ends as soon as the panel's end of the pipe closes."""

import _thread
import contextlib
import os
import queue
import shutil
import signal
import sys
import threading
import time
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

from msumlp import errors
from msumlp.worker import messages
from msumlp.worker.session import Session
from msumlp.worker.voxels import Exchange

SECONDS_TO_TIDY_UP = 4
# Each module is imported with its first request, so the worker starts, and can install, without torch.
HANDLERS = {
    "install": {"Inspect": "inspect", "Install": "install"},
    "segmenting": {"ListDevices": "devices", "Warm": "warm", "SegmentFrames": "frames"},
    "folders": {"SegmentFolder": "segment", "OpenResult": "open_result", "ReviewResult": "review"},
    "correcting": {"Correct": "correct", "FindDoubt": "doubt", "ExportLabels": "export"},
    "cases": {"CheckDataset": "check", "SaveCase": "save", "OpenCase": "reopen", "RemoveCase": "remove"},
    "modelling": {"Train": "train", "Evaluate": "evaluate", "AddModel": "add"},
}
REMEDIES: list[tuple[type[BaseException], Any]] = [
    (errors.CancelledError, "cancelled"),
    (errors.NeedsRoiError, "roi"),
    (errors.UnsuitableScanError, "force"),
    (errors.DeviceError, "cpu"),
]


def serve(folder: Path) -> None:
    # Libraries print to stdout and, on Windows, can hang on a stdin that is being read. So both pipes move away.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    session, waiting = Session(Exchange(folder), replies), queue.SimpleQueue[tuple[int, Any] | None]()
    threading.Thread(target=_listen, args=(requests, session, waiting), daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):
        while job := waiting.get():
            session.number = job[0]
            session.send(answer(session, job[1]))
            session.cancelled.discard(job[0])
    _leave(folder)


def answer(session: Session, request: object) -> object:
    kind = type(request).__name__
    module, function = next((module, names[kind]) for module, names in HANDLERS.items() if kind in names)
    try:
        session.stop_if_cancelled()
        return getattr(import_module(f"msumlp.worker.{module}"), function)(session, request)
    except Exception as error:
        if not isinstance(error, errors.MsumlpError):
            # Code locations only: the error's text may name a patient's file, and this log is for sharing.
            places = [f"{Path(f.filename).name}:{f.lineno} {f.name}" for f in traceback.extract_tb(error.__traceback__)]
            print(
                f"{messages.TRACE_MARK}{type(error).__name__} in {kind} at {' > '.join(places[-8:])}",
                file=sys.stderr,
                flush=True,
            )
        if _failed_on_import(error):
            return messages.Failed(f"A package that the worker needs is missing or broken ({error}).", "install")
        return messages.Failed(
            errors.plain_message(error), next((r for k, r in REMEDIES if isinstance(error, k)), "none")
        )


def _failed_on_import(error: Exception) -> bool:
    return isinstance(error, ImportError) or any(
        f.name == "<module>" for f in traceback.extract_tb(error.__traceback__)
    )


def _listen(requests: BinaryIO, session: Session, waiting: "queue.SimpleQueue[tuple[int, Any] | None]") -> None:
    try:
        for line in requests:
            if (job := messages.decode(line)) and isinstance(job[1], messages.Cancel):
                session.cancelled.add(job[0])
            elif job:
                waiting.put(job)
    finally:
        _thread.interrupt_main()  # lets a job remove its partial files, and training write a last checkpoint
        waiting.put(None)
        time.sleep(SECONDS_TO_TIDY_UP)
        _leave(session.exchange.folder)


def _leave(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)
