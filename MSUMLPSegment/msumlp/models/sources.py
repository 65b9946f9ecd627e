"""Adding a model from a folder, a zip, a URL or the Hugging Face hub."""

import os
import re
import tempfile
import urllib.request
from http.client import HTTPException
from pathlib import Path
from urllib.parse import quote, urlsplit

from msumlp.errors import MsumlpError
from msumlp.models.card import WEIGHTS_FILE
from msumlp.models.store import MAX_MODEL_BYTES, MODEL_FILES, Model, install_model, sha256
from msumlp.progress import Progress, silent

HUB_SOURCE = re.compile(r"hf:([\w][\w.-]*/[\w][\w.-]*)(?:@([\w][\w./-]*))?")
TIMEOUT_SECONDS = 30


def add_model(source: str, checksum: str | None = None, name: str | None = None, progress: Progress = silent) -> Model:
    """`checksum` is the SHA-256 of the zip or, for a folder or the hub, of the weights."""
    source = source.strip().strip('"')
    with tempfile.TemporaryDirectory() as folder:
        if hub := HUB_SOURCE.fullmatch(source):
            path, endpoint = Path(folder), os.environ.get("HF_ENDPOINT", "https://huggingface.co")
            for file in MODEL_FILES:
                _download(
                    f"{endpoint}/{hub[1]}/resolve/{quote(hub[2] or 'main', safe='')}/{file}", path / file, progress
                )
        elif urlsplit(source).scheme in ("http", "https"):
            if source.lower().startswith("http:") and not checksum:
                raise MsumlpError(f"{source} is not encrypted, so give the zip's SHA-256 checksum with it.")
            path = Path(folder) / "model.zip"
            _download(source, path, progress)
        elif not (path := Path(source)).exists():
            raise MsumlpError(f"{source} is not a folder, a zip, a URL or hf:OWNER/REPOSITORY.")
        if checksum and (found := sha256(path / WEIGHTS_FILE if path.is_dir() else path)) != checksum.strip().lower():
            raise MsumlpError(f"{source} has the checksum {found}, not the one given. Nothing was installed.")
        try:
            return install_model(path, name)
        except MsumlpError as error:
            raise MsumlpError(str(error).replace(str(path), source)) from error


def _download(url: str, path: Path, progress: Progress) -> None:
    with path.open("wb") as file:
        try:
            with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
                size = int(response.headers.get("Content-Length") or 0)
                while max(size, file.tell()) <= MAX_MODEL_BYTES and (block := response.read(2**18)):
                    file.write(block)
                    progress("Downloading", file.tell() / size if size else 0)
        except (OSError, HTTPException, ValueError) as error:
            raise MsumlpError(f"{url} could not be downloaded: {error}.") from error
        if max(size, file.tell()) > MAX_MODEL_BYTES:
            raise MsumlpError(f"{url} is larger than the limit of {MAX_MODEL_BYTES >> 30} GB.")
        if file.tell() < size:
            raise MsumlpError(f"The download of {url} was cut short. Try again.")
