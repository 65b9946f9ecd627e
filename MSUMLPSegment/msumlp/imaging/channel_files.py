"""Telling which channel each of a scan's files is, by their names."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from msumlp.imaging.formats import stem_of


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def channel_names(paths: Sequence[Path]) -> list[str]:
    """What sets each file's name apart: `p7_T1` and `p7_T2` are `t1` and `t2`."""
    parts = [words(stem_of(path)) for path in paths]
    for _ in range(2):  # the shared words at the start, then those at the end
        shared = len(list(takewhile(lambda place: len(set(place)) == 1, zip(*parts, strict=False))))
        parts = [own[shared:][::-1] for own in parts]
    unnumbered = [" ".join(word for word in own if not word.isdecimal()) for own in parts]  # series numbers vary
    return unnumbered if len(set(filter(None, unnumbered))) == len(paths) else [" ".join(own) for own in parts]


def in_order(paths: Sequence[Path], names: Sequence[str]) -> list[Path] | None:
    """The file for each of `names`; None unless the files are just those channels."""
    by_name, wanted = dict(zip(channel_names(paths), paths, strict=True)), [" ".join(words(name)) for name in names]
    return (
        [by_name[name] for name in wanted] if len(paths) == len(wanted) and sorted(by_name) == sorted(wanted) else None
    )
