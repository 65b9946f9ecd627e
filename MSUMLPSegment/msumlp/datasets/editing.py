"""Adding, fixing and removing a dataset's cases. What is replaced or removed moves to a hidden folder in it."""

import hashlib
import hmac
import itertools
import secrets
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from msumlp.datasets.cases import read_case
from msumlp.datasets.description import DESCRIPTION_FILE, amend_description, read_description
from msumlp.datasets.discover import Case, discover, structure_of
from msumlp.errors import MsumlpError
from msumlp.files import home_folder, replacing, safe_name, write_text
from msumlp.imaging import formats
from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image, Segment
from msumlp.imaging.itk import header_field, image_to_itk, write_itk
from msumlp.imaging.read import read_scan, stack_channels
from msumlp.imaging.seg_nrrd import write_seg_nrrd
from msumlp.imaging.segment_algebra import mask_on
from msumlp.imaging.write import write_segments
from msumlp.labels import Label, default_label, name_key

REMOVED_FOLDER = ".removed"
DIGEST_KEY = "MSUMLP.Voxels"


def add_case(
    folder: Path, name: str, channels: list[Image], segments: list[Segment], patient: str | None = None
) -> str:
    """Returns the case's name, which is numbered if it was taken. `patient` is stored as a hash."""
    folder.mkdir(parents=True, exist_ok=True)
    taken = {formats.CHANNEL_SUFFIX.sub("", formats.stem_of(path)).lower() for path in folder.glob("*/*")}
    stem = safe_name(name).replace(".", "_")
    stem += "-scan" * bool(formats.CHANNEL_SUFFIX.search(stem))
    name = next(
        n for n in itertools.chain([stem], (f"{stem}-{i}" for i in itertools.count(2))) if n.lower() not in taken
    )
    if not (grid := channels[0].grid).calibrated:  # a DPI must not become a spacing
        pixels = Grid.of_picture(grid.shape)
        segments = [Segment(segment.label, mask_on(segment, grid), pixels) for segment in segments]
        channels = [replace(image, grid=pixels) for image in channels]
    digest = _digest(channels)
    for number, image in enumerate(channels):
        with replacing(folder / "images" / f"{name}{f'_{number:04d}' * (len(channels) > 1)}.nrrd") as draft:
            (stored := image_to_itk(image)).SetMetaData(DIGEST_KEY, digest)
            write_itk(draft, stored)
    with replacing(folder / "labels" / f"{name}{formats.SEG_NRRD}") as draft:
        write_seg_nrrd(draft, segments, channels[0].grid)
    if patient:
        hashed = hmac.new(_private_key(), patient.encode(), "sha256").hexdigest()[:12]
        amend_description(folder, patients=read_description(folder).patients | {name: hashed})
    return name


def case_showing(folder: Path, name: str, channels: list[Image]) -> Case | None:
    """The case with these very voxels, wherever a transform has put them: one that we added, or this name's."""
    if not folder.is_dir() or not any(folder.iterdir()):
        return None
    digest = _digest(channels)
    for case in discover(folder).cases:
        if formats.ending_of(case.images[0]) == ".nrrd" and header_field(case.images[0], DIGEST_KEY) == digest:
            return case
        if case.name == name and np.array_equal(read_case(case)[0].array, stack_channels(channels).array, True):
            return case
    return None


def _digest(channels: list[Image]) -> str:
    digest = hashlib.sha256(str([image.array.shape for image in channels]).encode())
    for image in channels:
        digest.update(np.ascontiguousarray(image.array).data)
    return digest.hexdigest()


def _private_key() -> bytes:
    """Without a secret, a patient's number could be found from its hash by trying all numbers."""
    if not (path := home_folder() / "patient-key").is_file():
        write_text(path, secrets.token_hex())
    return path.read_bytes()


def find_case(folder: Path, name: str) -> Case:
    case = next((case for case in discover(folder).cases if case.name == name), None)
    if case is None:
        raise MsumlpError(f"{folder} has no case '{name}'.")
    return case


def declared_labels(folder: Path) -> list[Label]:
    return [default_label(v, i, name) for i, (v, name) in enumerate(sorted(read_description(folder).names.items()))]


def replace_labels(folder: Path, case: Case, segments: list[Segment], shown_on: Grid) -> None:
    """`shown_on` is where the case's voxels lay for these segments. The label file keeps its format and its values."""
    own = name_key(structure_of(case.labels[0]))
    is_one_structure = case.by_structure and own in (name_key(segment.label.name) for segment in segments)
    if len({structure_of(path) for path in case.labels}) > 1 or (is_one_structure and len(segments) > 1):
        raise MsumlpError(f"'{case.name}' has a label file per structure. Add the fixed scan to another dataset.")
    path, scan = case.labels[0], read_scan(case.images[0])
    segments = [replace(s, grid=s.grid.carried(shown_on, scan.grid)) for s in segments]
    if formats.ending_of(path) != formats.SEG_NRRD:
        values = {own: 1} if is_one_structure else {name_key(x.name): x.value for x in declared_labels(folder)}
        segments = [_with_value(segment, values, path) for segment in segments]
    if formats.ending_of(path) in (".jpg", ".jpeg", ".bmp", ".mhd", ".nhdr"):
        path = path.with_suffix(".png" if formats.ending_of(path) in formats.PICTURES else ".nrrd")
    draft = _removed_folder(folder) / f"new-{path.name}"
    write_segments(draft, segments, scan, None)
    _put_aside(folder, case.labels, draft.parent)
    draft.replace(path)


def remove_case(folder: Path, name: str) -> Path:
    case, removed = find_case(folder, name), _removed_folder(folder)
    _put_aside(folder, [*case.labels, *case.images], removed)
    return removed


def _with_value(segment: Segment, values: dict[str, int], path: Path) -> Segment:
    key = name_key(segment.label.name)
    number = key.removeprefix("label ")
    value = values.get(key) or (int(number) if number.isdecimal() else None)
    if not value:
        raise MsumlpError(f"{path} holds numbers, and '{segment.label.name}' has none. Add it to {DESCRIPTION_FILE}.")
    return replace(segment, label=replace(segment.label, value=value))


def _removed_folder(folder: Path) -> Path:
    return folder / REMOVED_FOLDER / f"{time.strftime('%Y-%m-%d-%H%M%S')}-{time.time_ns() % 10**9}"


def _put_aside(folder: Path, paths: list[Path], removed: Path) -> None:
    for path in paths:
        target = removed / path.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)
