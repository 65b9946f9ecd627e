"""Which Python runs the worker, and where that Python's private packages lie."""

import hashlib
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import slicer

from msumlp.files import home_folder


@dataclass(frozen=True)
class Interpreter:
    program: str
    environment: dict[str, str]
    packages: Path


def interpreter(custom: str = "") -> Interpreter:
    """Slicer's own Python needs the environment that Slicer has set up; any other is broken by it."""
    if custom:
        program, environment = custom, dict(slicer.util.startupEnvironment())
    else:
        program, environment = shutil.which("PythonSlicer") or sys.executable, dict(os.environ)
    # An install fills the gaps of one particular Python, so each has a folder of its own.
    key = hashlib.sha256(os.fsencode(custom or f"{program} {slicer.app.applicationVersion}")).hexdigest()[:10]
    return Interpreter(program, environment | {"PYTHONIOENCODING": "utf-8"}, home_folder() / "packages" / key)
