"""Dataclasses to and from JSON, with errors that name the field. Slicer bundles no library for this."""

import dataclasses
import difflib
import json
import math
import types
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from msumlp.errors import MsumlpError

T = TypeVar("T")
MAX_JSON_BYTES = 64 * 2**20
_WORDS = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}
_field_types = cache(get_type_hints)


def read_json(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise MsumlpError(f"{path} is larger than the limit of {MAX_JSON_BYTES >> 20} MB for a JSON file.")
    try:
        content = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except UnicodeDecodeError as error:
        raise MsumlpError(f"{path} is not Unicode text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise MsumlpError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(content, dict):
        raise MsumlpError(f"{path} should hold a JSON object, in braces.")
    return content


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if content.setdefault(key, value) is not value and content[key] != value:
            raise ValueError(f"'{key}' is given twice, with different values")
    return content


def to_json(record: Any, indent: int | None = None) -> str:
    return json.dumps(record, default=dataclasses.asdict, indent=indent, allow_nan=False)


def from_json(kind: type[T], content: Any, source: object) -> T:
    """`content` as a `kind`. `source` names the file in an error."""
    try:
        return _convert(kind, content, "")
    except ValueError as error:
        raise MsumlpError(f"{source}: {error}.") from error


def _convert(kind: Any, value: Any, place: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)

    def expect(holds: bool, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{repr(place) if place else 'it'} should be {wanted}, not {json.dumps(value)[:60]}")

    if kind is Any:
        return value
    if origin in (Union, types.UnionType):  # only `X | None` is used
        return None if value is None else _convert(arguments[0], value, place)
    if origin is Literal:
        expect(value in arguments, "one of " + ", ".join(map(str, arguments)))
        return value
    if origin is list:
        expect(isinstance(value, list | tuple), "a list")
        return [_convert(arguments[0], item, f"{place}[{i}]") for i, item in enumerate(value)]
    if origin is tuple:
        expect(isinstance(value, list | tuple) and len(value) == len(arguments), f"a list of {len(arguments)}")
        return tuple(_convert(a, item, place) for a, item in zip(arguments, value, strict=True))
    if origin is dict:
        expect(isinstance(value, dict), "an object")
        return {key: _convert(arguments[1], item, f"{place}.{key}") for key, item in value.items()}
    if dataclasses.is_dataclass(kind):
        expect(isinstance(value, dict), "an object")
        return _record(kind, value, f"{place}." if place else "")
    if kind in (int, float):
        expect(type(value) in (int, float) and math.isfinite(value) and kind(value) == value, _WORDS[kind])
        return kind(value)
    expect(isinstance(value, kind), _WORDS[kind])
    return value


def _record(kind: Any, content: dict[str, Any], prefix: str) -> Any:
    hints = _field_types(kind)
    for key in content.keys() - hints.keys():
        guess = "".join(f"; did you mean '{name}'" for name in difflib.get_close_matches(key.lower(), hints, 1))
        raise ValueError(f"'{prefix}{key}' is not a known field{guess}")
    for field in dataclasses.fields(kind):
        if field.name not in content and field.default is field.default_factory is dataclasses.MISSING:
            raise ValueError(f"'{prefix}{field.name}' is missing")
    return kind(**{key: _convert(hints[key], value, prefix + key) for key, value in content.items()})


def require(holds: object, problem: str) -> None:
    """For a record's own checks; `from_json` adds the file's name."""
    if not holds:
        raise ValueError(problem)
