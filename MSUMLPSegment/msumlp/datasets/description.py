"""`dataset.json`, in the Decathlon's form or nnU-Net's. The panel imports this."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msumlp.errors import MsumlpError
from msumlp.files import write_text
from msumlp.labels import MAX_LABEL_VALUE, name_key
from msumlp.records import from_json, read_json

DESCRIPTION_FILE = "dataset.json"


@dataclass(frozen=True)
class Description:
    names: dict[int, str] = field(default_factory=dict)
    ignore_value: int | None = None
    channels: list[str] = field(default_factory=list)
    patients: dict[str, str] = field(default_factory=dict)  # by case
    licence: str = ""
    credit: str = ""


def read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION_FILE
    if not path.is_file():
        return Description()
    content = {key.strip().lower(): value for key, value in read_json(path).items()}
    names = _numbered(content.get("labels", {}), "labels", path)
    names.pop(0, None)
    ignore_value = next((value for value, name in names.items() if name_key(name) == "ignore"), None)
    channels = _numbered(content.get("channel_names", content.get("modality", {})), "channels", path)
    if len({name_key(name) for name in names.values()}) < len(names):
        raise MsumlpError(f"{path}: two labels have the same name.")
    return Description(
        {value: name for value, name in names.items() if value != ignore_value},
        ignore_value,
        [channels[number] for number in sorted(channels)],
        from_json(dict[str, str], content.get("patients", {}), f"{path}, 'patients'"),
        str(content.get("licence") or content.get("license") or ""),
        str(content.get("reference") or ""),
    )


def amend_description(folder: Path, **fields: Any) -> None:
    """Every other field stays as it is."""
    path = folder / DESCRIPTION_FILE
    write_text(path, json.dumps((read_json(path) if path.is_file() else {}) | fields, indent=1, ensure_ascii=False))


def name_labels(folder: Path, names: dict[int, str]) -> None:
    if len({name_key(name) for name in names.values()}) < len(names):
        raise MsumlpError("Two labels cannot have the same name.")
    amend_description(folder, labels={0: "background", **read_description(folder).names, **names})


def _numbered(entries: Any, field_name: str, path: Path) -> dict[int, str]:
    """Reads both {"1": "liver"} and {"liver": 1}."""
    if isinstance(entries, str):
        entries = {"0": entries}
    if not isinstance(entries, dict):
        raise MsumlpError(f'{path}: the {field_name} should look like {{"1": "name"}} or {{"name": 1}}.')
    numbered: dict[int, str] = {}
    for key, value in entries.items():
        if isinstance(value, list):
            if len(value) != 1:
                raise MsumlpError(f"{path}: '{key}' is a region of several values. Give each value a name of its own.")
            value = value[0]
        number, name = (key, value) if isinstance(value, str) and key.strip().isdecimal() else (value, key)
        digits = str(number).strip().removesuffix(".0")
        if not digits.isdecimal() or len(digits) > 5 or int(digits) > MAX_LABEL_VALUE:
            raise MsumlpError(f"{path}: '{key}: {value}' needs a whole number from 0 to {MAX_LABEL_VALUE}.")
        if int(digits) in numbered:
            raise MsumlpError(f"{path}: '{numbered[int(digits)]}' and '{name}' both have the number {digits}.")
        numbered[int(digits)] = name.strip()
    return numbered
