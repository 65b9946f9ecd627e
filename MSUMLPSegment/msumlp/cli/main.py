"""The `msumlp` command. A subcommand's module is imported only when it runs, so that `--help` is instant."""

import io
import os
import sys
import time
from collections.abc import Sequence
from importlib import import_module

from msumlp.cli.parser import build_parser
from msumlp.errors import NeedsRoiError, UnsuitableScanError, plain_message


def main(argv: Sequence[str] | None = None) -> int:
    began = time.monotonic()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    arguments.began = began
    module, function = arguments.handler.split(":")
    try:
        getattr(import_module(f"msumlp.cli.{module}"), function)(arguments)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except Exception as error:
        if os.environ.get("MSUMLP_DEBUG"):
            raise
        print(f"msumlp: {plain_message(error)}{advice_for(error)}", file=sys.stderr)
        return 1
    return 0


def advice_for(error: Exception) -> str:
    if isinstance(error, NeedsRoiError):
        return " Place an ROI of that size around the structure in Slicer, save it, and pass it as --roi ROI.mrk.json."
    return " Add --force to run it all the same." if isinstance(error, UnsuitableScanError) else ""
