"""Telling a folder of scans from a DICOM series, and naming each scan's result."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msumlp.errors import MsumlpError
from msumlp.files import visible_files
from msumlp.grouping import grouped
from msumlp.imaging import formats
from msumlp.imaging.channel_files import in_order
from msumlp.imaging.formats import CHANNEL_SUFFIX, LABEL_STEMS, LABEL_SUFFIX
from msumlp.imaging.read import reading
from msumlp.imaging.write import WRITABLE
from msumlp.inference.folder_results import JOURNAL

RESULT_ENDINGS = {".nhdr": ".nrrd", ".mhd": ".mha", **dict.fromkeys(formats.PICTURES, ".png")}
UNREAD_FORMATS = (".hdr", ".mgh", ".mgz", ".mnc", ".par", ".zip", ".gif", ".webp", ".jfif", ".heic", ".avif")
RENAMED_BY_A_BROWSER = re.compile(r"(?i)\.nii.+\.gz$")
NEVER_DICOM = (*formats.IMAGES, ".json", ".cfg", ".csv", ".txt", ".md", ".raw", ".zraw")


@dataclass(frozen=True)
class FolderInput:
    paths: list[Path]  # one per channel
    result: str  # relative to the output folder


def scans_in(folder: Path, channels: Sequence[str] = (), output: Path | None = None) -> list[FolderInput] | None:
    """None if the folder is one DICOM scan. Label files and results are passed over."""
    files = _without_results(folder, output)
    images = [path for path in files if formats.ending_of(path) in formats.IMAGES]
    images = [
        path for path in images if not any(map(formats.LABEL_FOLDER.fullmatch, path.relative_to(folder).parts[:-1]))
    ]
    dicom = _dicom_scans([path for path in files if formats.ending_of(path) not in NEVER_DICOM])
    has_volumes = any(formats.ending_of(path) not in formats.PICTURES for path in images)  # pictures may be thumbnails
    if folder in dicom and has_volumes and output and formats.ending_of(output) not in WRITABLE:
        stray = next(path.name for path in files if path.parent == folder and _planes_in(path))
        raise MsumlpError(f"{folder} has DICOM files, such as {stray}, beside other scans. Move them to a subfolder.")
    if folder in dicom or (not has_volumes and _are_one_scan(dicom, files)):
        return None
    groups: dict[Path, list[Path]] = {}
    for paths in grouped(images, lambda path: path.parent).values():
        groups |= _files_by_scan(_without_labels(paths), channels)
    groups |= {path: [path] for path in (*dicom, *_unreadable(files, set(dicom)))}
    names = {path: _result_name(path.relative_to(folder), path in dicom, path.is_dir()) for path in groups}
    uses = Counter(name.lower() for name in names.values())
    for path, name in names.items():
        if uses[name.lower()] > 1 and not name.endswith(path.name):  # a.jpg and a.png must not share a.png
            names[path] = f"{path.relative_to(folder).as_posix()}{formats.ending_of(Path(name))}"
    return [FolderInput(paths, names[path]) for path, paths in sorted(groups.items())]


def _without_labels(siblings: list[Path]) -> list[Path]:
    stems = set(map(formats.stem_of, siblings))

    def is_label(path: Path) -> bool:
        stem = formats.stem_of(path)
        beside_its_image = LABEL_SUFFIX.sub("", stem) in stems if LABEL_SUFFIX.search(stem) else False
        of_its_folder = stem.lower() in LABEL_STEMS and len(siblings) > 1
        return beside_its_image or of_its_folder or formats.ending_of(path) == formats.SEG_NRRD

    return [path for path in siblings if not is_label(path)]


def _files_by_scan(siblings: list[Path], channels: Sequence[str]) -> dict[Path, list[Path]]:
    """The files of each scan, by the path that its result is named after."""
    if len(channels) <= 1:
        return {path: [path] for path in siblings}
    if ordered := in_order(siblings, channels):
        return {ordered[0]: ordered}
    return grouped(siblings, lambda p: p.with_name(CHANNEL_SUFFIX.sub("", formats.stem_of(p)) + formats.ending_of(p)))


def _without_results(folder: Path, output: Path | None) -> list[Path]:
    files = visible_files(folder)
    inner = {parent for path in files for parent in path.parents} - {folder, *folder.parents}
    results = {each for each in inner if (each / JOURNAL).is_dir() or (output and each.resolve() == output.resolve())}
    return [path for path in files if results.isdisjoint(path.parents)]


def _unreadable(files: list[Path], dicom: set[Path]) -> list[Path]:
    """What is meant as a scan must fail as one, not vanish. An archive beside its own contents is not."""
    return [
        path
        for path in files
        if (formats.ending_of(path) == formats.DICOM and dicom.isdisjoint((path, path.parent)))
        or (formats.ending_of(path) in UNREAD_FORMATS and not path.with_suffix("").is_dir())
        or RENAMED_BY_A_BROWSER.search(path.name)
    ]


def _result_name(path: Path, is_dicom: bool, is_folder: bool) -> str:
    stem, ending = path.name if is_folder else formats.stem_of(path), formats.ending_of(path)
    result_ending = ".nii.gz" if is_dicom else RESULT_ENDINGS.get(ending)
    return (path.with_name(stem + result_ending) if result_ending else path).as_posix()


def _dicom_scans(files: list[Path]) -> list[Path]:
    """A folder of slices is a scan. So is a picture with no place in the patient, and a patient's multi-frame file."""
    scans = []
    for parent, paths in grouped(files, lambda path: path.parent).items():
        planes = next(filter(None, map(_planes_in, paths)), [])
        if planes and (planes[0].position is None or len(planes) > 1):
            headers = {path: own[0].header for path in paths if (own := _planes_in(path))}
            apart = planes[0].position is None or len({h.get("StudyInstanceUID") for h in headers.values()}) > 1
            scans += list(headers) if apart else [parent]
        elif planes:
            scans.append(parent)
    return scans


def _planes_in(path: Path) -> list[Any]:
    """A damaged file counts as none here, and fails its own scan when that is read."""
    from msumlp.imaging.dicom.planes import read_planes

    try:
        with reading(path):
            return read_planes([path])
    except MsumlpError:
        return []


def _are_one_scan(scans: list[Path], files: list[Path]) -> bool:
    """A lone series, or a cine with a folder per slice."""
    if not scans or not all(scan.is_dir() for scan in scans):
        return False
    from msumlp.imaging.dicom.planes import read_planes
    from msumlp.imaging.dicom.series import arrange

    firsts = [next(filter(None, map(_planes_in, (f for f in files if f.parent == scan))))[0] for scan in scans]
    if len(scans) == 1 or len({plane.header.get("StudyInstanceUID") for plane in firsts}) > 1:
        return len(scans) == 1
    try:
        return bool(arrange(read_planes(files)))
    except MsumlpError:
        return False
