"""A section's own line of news: progress with Cancel, or a message with a button that puts it right."""

import logging
import time
from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from msumlp.errors import MsumlpError, plain_message
from MSUMLPSegmentLib.panel import widgets

Action = Callable[[], None]
Remedy = tuple[str, Action]
PROBLEM_STYLE = "QLabel { background: rgba(230, 140, 20, 45); border-left: 3px solid rgb(230, 140, 20); padding: 5px; }"


class Status:
    def __init__(self) -> None:
        self.message, self.bar = widgets.text_label(), qt.QProgressBar()
        self.cancel, self.remedy = qt.QPushButton(_("Cancel")), qt.QPushButton()
        self.bar.setRange(0, 1000)
        self.widget, self._running = qt.QWidget(), widgets.row(self.bar, self.cancel)
        layout = qt.QVBoxLayout(self.widget)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self._running, self.message, self.remedy):
            layout.addWidget(widget)
        self._on_cancel: Action | None = None
        self._on_remedy: Action | None = None
        self._clock = (0.0, 0.0)
        self.cancel.connect("clicked()", lambda: self.attempt(self._on_cancel))
        self.remedy.connect("clicked()", lambda: self.attempt(self._on_remedy))
        self.tell("")

    def attempt(self, action: Callable[[], Any] | None) -> None:
        """Run a user's action. What goes wrong shows here, never as a traceback."""
        try:
            if action:
                action()
        except Exception as error:
            if not isinstance(error, MsumlpError | OSError):
                logging.exception("MSUMLPSegment")
            self.warn(plain_message(error))

    def tell(self, text: str, remedy: Remedy | None = None) -> None:
        self._running.visible = False
        self.message.styleSheet = ""
        self.message.text = text
        self.message.visible = self.widget.visible = bool(text)
        self.remedy.visible = bool(remedy)
        self.remedy.text, self._on_remedy = remedy or ("", None)

    def warn(self, text: str, remedy: Remedy | None = None) -> None:
        self.tell(text, remedy)
        self.message.styleSheet = PROBLEM_STYLE

    def begin(self, on_cancel: Action) -> None:
        self.tell(_("Starting…"))
        self._on_cancel, self.bar.value, self._running.visible = on_cancel, 0, True
        self._clock = (time.monotonic(), 0.0)

    def progress(self, stage: str, done: float, seconds_left: float | None = None) -> None:
        if done <= self._clock[1]:  # time spent loading says nothing about the rest
            self._clock = (time.monotonic(), done)
        elapsed, gained = time.monotonic() - self._clock[0], done - self._clock[1]
        if seconds_left is None and elapsed > 0.5 and gained > 0:
            seconds_left = elapsed * (1 - done) / gained
        self.bar.value = round(1000 * done)
        if seconds_left is None:
            self.message.text = f"{stage}…"
        elif seconds_left < 90:
            self.message.text = _("{stage}, {seconds} s left").format(stage=stage, seconds=round(seconds_left + 0.5))
        else:
            self.message.text = _("{stage}, {minutes} min left").format(stage=stage, minutes=round(seconds_left / 60))
