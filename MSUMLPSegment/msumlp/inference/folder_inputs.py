"""Telling a folder of scans from a DICOM series, and naming each scan's result."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from msumlp.errors import MsumlpError
from msumlp.files import visible_files
from msumlp.imaging import formats
from msumlp.imaging.formats import CHANNEL_SUFFIX, LABEL_SUFFIX

RESULT_ENDINGS = {".nhdr": ".nrrd", ".mhd": ".mha", **dict.fromkeys(formats.PICTURES, ".png")}
NEVER_DICOM = (*formats.IMAGES, ".json", ".cfg", ".csv", ".txt", ".md", ".raw", ".zraw")


@dataclass(frozen=True)
class FolderInput:
    paths: list[Path]  # one per channel
    result: str  # relative to the output folder


def scans_in(folder: Path, channels: int = 1, output: Path | None = None) -> list[FolderInput] | None:
    """None if the folder is one DICOM scan. Label files that lie beside their images are passed over."""
    inner = output.resolve() if output and output.resolve() != folder.resolve() else None
    files = [path for path in visible_files(folder) if not (inner and path.resolve().is_relative_to(inner))]
    images = [path for path in files if formats.ending_of(path) in formats.IMAGES]
    dicom = _dicom_scans([path for path in files if formats.ending_of(path) not in NEVER_DICOM], folder)
    if dicom == [folder]:
        return None
    stems = {(path.parent, formats.stem_of(path)) for path in images}
    groups: dict[Path, list[Path]] = {}
    for path in images:
        stem, ending = formats.stem_of(path), formats.ending_of(path)
        beside_its_image = LABEL_SUFFIX.search(stem) and (path.parent, LABEL_SUFFIX.sub("", stem)) in stems
        if ending != formats.SEG_NRRD and not beside_its_image:
            name = CHANNEL_SUFFIX.sub("", stem) + ending if channels > 1 else path.name
            groups.setdefault(path.with_name(name), []).append(path)
    groups |= {path: [path] for path in dicom}
    names = {path: _result_name(path.relative_to(folder), path in dicom, path.is_dir()) for path in groups}
    uses = Counter(name.lower() for name in names.values())
    for path, name in names.items():
        if uses[name.lower()] > 1 and not name.endswith(path.name):  # a.jpg and a.png must not share a.png
            names[path] = f"{path.relative_to(folder).as_posix()}{formats.ending_of(Path(name))}"
    return [FolderInput(paths, names[path]) for path, paths in sorted(groups.items())]


def _result_name(path: Path, is_dicom: bool, is_folder: bool) -> str:
    stem, ending = path.name if is_folder else formats.stem_of(path), formats.ending_of(path)
    result_ending = ".nii.gz" if is_dicom else RESULT_ENDINGS.get(ending)
    return (path.with_name(stem + result_ending) if result_ending else path).as_posix()


def _dicom_scans(files: list[Path], folder: Path) -> list[Path]:
    """Each subfolder is a scan, and so is each picture with no place in the patient, unless all form one volume."""
    if not files:
        return []
    from msumlp.imaging.dicom.planes import read_planes
    from msumlp.imaging.dicom.series import arrange

    by_folder: dict[Path, list[Path]] = {}
    for path in files:
        by_folder.setdefault(path.parent, []).append(path)
    scans, studies = [], set()
    for parent, paths in by_folder.items():
        sample = next((planes[0] for path in paths if (planes := read_planes([path]))), None)
        if sample:
            scans += [parent] if sample.position is not None else [path for path in paths if read_planes([path])]
            studies.add((sample.header.get("PatientID"), sample.header.get("StudyInstanceUID")))
    if folder in scans or (len(scans) == 1 and scans[0].is_dir()):
        return [folder]
    if len(studies) == 1 and all(scan.is_dir() for scan in scans):
        try:
            arrange(read_planes(files))
        except MsumlpError:
            return scans
        return [folder]
    return scans
