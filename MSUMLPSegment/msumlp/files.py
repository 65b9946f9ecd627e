"""Where our files live, and how they are written whole or not at all."""

import csv
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msumlp.errors import MsumlpError

PathLike = str | os.PathLike[str]


def home_folder() -> Path:
    """Installed models and caches. MSUMLP_HOME moves it."""
    if custom := os.environ.get("MSUMLP_HOME"):
        return Path(custom)
    if sys.platform == "win32":
        return Path(os.environ["LOCALAPPDATA"]) / "msumlp"
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support" / "msumlp"
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "msumlp"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path of the same name in a hidden folder; the file takes the place of `path` if all goes well."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
            draft = Path(folder) / path.name.lower()  # libraries know their endings in lower case
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value

    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8-sig") as stream:
        csv.writer(stream).writerows(map(cell, row) for row in rows)


def refuse_overwriting(output: Path, inputs: Iterable[Path]) -> None:
    for source in inputs:
        if output.is_file() and source.exists() and output.samefile(source):
            raise MsumlpError(f"{output} is an input, so it will not be overwritten. Choose another output.")


def visible_files(folder: Path) -> list[Path]:
    """All files below `folder`, through links too, less hidden ones and what archivers leave behind."""
    found, visited = [], set(folder.resolve().parents)
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        if here in visited:  # links may form a ring, or lead back up
            folders.clear()
            continue
        visited.add(here)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found)


def safe_name(text: str) -> str:
    """`text` as a file name that every system accepts."""
    name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", text).strip(" .")[:100] or "unnamed"
    return f"_{name}" if re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name) else name
