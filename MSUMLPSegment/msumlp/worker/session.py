"""What the worker keeps between requests."""

import time
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from msumlp.errors import CancelledError
from msumlp.imaging.image import Image
from msumlp.worker import messages
from msumlp.worker.voxels import Exchange

SECONDS_BETWEEN_REPORTS = 0.1


@dataclass
class Session:
    exchange: Exchange
    replies: BinaryIO
    number: int = 0  # of the running request
    cancelled: set[int] = field(default_factory=set)
    derived: dict[str, tuple[object, Any]] = field(default_factory=dict)  # from the held scan, with the setup it is for
    _channels: list[Image] = field(default_factory=list)
    _key: str = ""
    _reported: float = 0.0

    def send(self, message: object) -> None:
        self.replies.write(messages.encode(self.number, message))
        self.replies.flush()

    def stop_if_cancelled(self) -> None:
        if self.number in self.cancelled:
            raise CancelledError("Cancelled.")

    def progress(self, stage: str, done: float) -> None:
        self.stop_if_cancelled()
        self.report(stage, done)

    def report(self, stage: str, done: float) -> None:
        if time.monotonic() - self._reported > SECONDS_BETWEEN_REPORTS or done == 0:
            self._reported = time.monotonic()
            self.send(messages.Progressed(stage, done))

    def hold(self, scan: messages.ScanRef) -> list[Image]:
        if scan.channels:
            self._channels, self.derived = [], {}
            self._key, self._channels = scan.key, [self.exchange.take_image(ref) for ref in scan.channels]
        if scan.key != self._key:
            raise CancelledError("The scan changed meanwhile. Try again.")
        return self._channels
