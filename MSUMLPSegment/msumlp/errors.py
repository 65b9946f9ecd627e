"""Errors whose text is meant for the user, and the one place where others are put into words."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager


class MsumlpError(Exception):
    """Says what happened and what to do, in plain words."""


class UnsuitableScanError(MsumlpError):
    """The scan does not look like the model's kind. `force` runs it all the same."""


class NeedsRoiError(UnsuitableScanError):
    """The model knows crops only, and the scan is far larger than one."""


class DeviceError(MsumlpError):
    """The chosen device cannot compute. The CPU can."""


class CancelledError(MsumlpError):
    """Raised from a progress callback to end the job."""


def plain_message(error: BaseException) -> str:
    if isinstance(error, MsumlpError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The computer ran out of memory. Close other programs, or work on a smaller region."
    if isinstance(error, OSError) and error.strerror:
        advice = {
            errno.ENOSPC: " Free some disk space and try again.",
            errno.EACCES: " Choose a folder that you may use.",
            errno.EROFS: " Choose a folder that you may write to.",
        }
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}.{advice.get(error.errno or 0, '')}"
    return f"Unexpected {type(error).__name__}: {error}"


@contextmanager
def file_errors_in_words() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MsumlpError(plain_message(error)) from error
