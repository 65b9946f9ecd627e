"""Pairing images with their label files, in the layouts that people have. The panel imports this."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from msumlp.datasets.description import Description, read_description
from msumlp.errors import MsumlpError
from msumlp.files import visible_files
from msumlp.imaging import formats
from msumlp.imaging.channel_files import channel_names, in_order, words
from msumlp.imaging.formats import CHANNEL_SUFFIX, LABEL_STEMS, LABEL_SUFFIX
from msumlp.imaging.grid import Grid

MAX_FILES = 200_000
MAX_CASES_OF_A_PATIENT_FOLDER = 12
_IMAGE_FOLDER = re.compile(r"(?i)(?:images?|imgs?|originals?)(tr|ts|val)?")
_HELD_OUT = {"val", "valid", "validation", "test", "ts"}
_PATIENT = re.compile(r"(?i)(?<![a-z])(?:sub-([a-z]+\d[a-z\d]*)|(?:patient|subject|subj|sub|pat|pt)[_\- ]?0*(\d+))")
_VISIT = re.compile(
    r"(?i)[_\- ](?:(?:frame|ses|session|visit|slice|phase|tp?|day|week|run)[_\- ]?\d+|ed|es|pre|post|left|right)"
    r"(?![a-z\d])"
)


@dataclass(frozen=True)
class Case:
    name: str
    images: list[Path]  # one per channel
    labels: list[Path]  # one per structure, or parts of one answer
    patient: str
    held_out: bool = False  # it lies in a folder named for validation or testing
    by_structure: bool = False  # each label file is one structure, and named after it
    crop: tuple[Grid, Grid] | None = None  # where the part that counts lies, and the grid that it is shown on


@dataclass(frozen=True)
class Dataset:
    folder: Path
    description: Description
    cases: list[Case]
    unlabelled: list[str]
    problems: list[tuple[str, str]]  # case, what is wrong


Key = tuple[tuple[str, ...], str]  # the folders that matter, and the case's name


def discover(folder: Path) -> Dataset:
    if not folder.is_dir():
        raise MsumlpError(f"{folder} is not a folder." if folder.exists() else f"{folder} does not exist.")
    files = [path for path in visible_files(folder) if formats.ending_of(path) in (*formats.IMAGES, formats.DICOM)]
    if len(files) > MAX_FILES:
        raise MsumlpError(f"{folder} holds more than the limit of {MAX_FILES:,} image files.")
    description = read_description(folder)
    images, labels = _sort_files(folder, files)
    siblings = Counter(folders for folders, _ in images.keys() & labels.keys())
    cases, unlabelled, problems = [], [], []
    patients = {case_key(name): patient for name, patient in description.patients.items()}
    for key, paths in images.items():
        folders, stem = key[0], formats.stem_of(paths[0])
        name = "/".join([*folders, stem[: len(key[1])]])
        if key not in labels:
            unlabelled.append(name)
        elif len({formats.stem_of(path).lower() for path in paths}) < len(paths):
            problems.append((name, f"Several images have this name: {', '.join(path.name for path in paths)}."))
        elif _are_rivals(labels[key]):
            problems.append((name, f"Keep one of its label files: {', '.join(path.name for path in labels[key])}."))
        else:
            in_own_folder = folders and len(siblings) > 2 and max(siblings.values()) <= MAX_CASES_OF_A_PATIENT_FOLDER
            patient = patients.get(case_key(name)) or _patient(name, "/".join(folders) if in_own_folder else None)
            cases.append(Case(name, paths, labels[key], patient, bool(_HELD_OUT & {f.lower() for f in folders})))
    cases = _with_structure_files(_with_aligned_channels(cases, problems))
    for key in labels.keys() - images.keys():
        problems.append((str(labels[key][0].relative_to(folder)), "This label file has no image of the same name."))
    return Dataset(folder, description, cases, unlabelled, sorted(problems))


def _with_aligned_channels(cases: list[Case], problems: list[tuple[str, str]]) -> list[Case]:
    """Every case's files in the order that most have. Cases with other channels become problems."""
    orders = Counter(tuple(channel_names(case.images)) for case in cases if len(case.images) > 1)
    usual, aligned = max(orders, key=lambda order: orders[order], default=()), []
    for case in cases:
        if len(case.images) != len(usual):  # its channels are counted once it is read
            aligned.append(case)
        elif paths := in_order(case.images, usual):
            aligned.append(replace(case, images=paths))
        else:
            own, others = ", ".join(channel_names(case.images)), ", ".join(usual)
            problems.append((case.name, f"Its files are the channels {own}, and most cases' are {others}."))
    return aligned


def _with_structure_files(cases: list[Case]) -> list[Case]:
    """A case's only label file names its structure too, where the dataset has files for several."""
    structures = [{structure_of(path).lower() for path in case.labels} for case in cases]
    uses = Counter(name for names in structures for name in names)

    def names_structures(case: Case, names: set[str]) -> bool:
        if len(names) > 1:
            return True
        path, name = case.labels[0], min(names)
        folder = path.parent.parent
        in_own_folder = formats.LABEL_FOLDER.fullmatch(path.parent.name) and folder == case.images[0].parent
        of_the_case = re.search(r"\d", name) or f" {' '.join(words(folder.name))} " in f" {' '.join(words(name))} "
        of_a_structure = uses[name] > 1 or (path.parent.name == "segmentations" and not of_the_case)
        return bool(in_own_folder) and of_a_structure and name not in (*LABEL_STEMS, Path(case.name).name.lower())

    named = [names_structures(case, names) for case, names in zip(cases, structures, strict=True)]
    several = len({name for names, counts in zip(structures, named, strict=True) if counts for name in names}) > 1
    return [replace(case, by_structure=several and counts) for case, counts in zip(cases, named, strict=True)]


def case_key(name: str) -> str:
    """People name a case with or without its file's ending."""
    return name.lower().removesuffix(next(filter(name.lower().endswith, formats.IMAGES), ""))


def _sort_files(root: Path, files: list[Path]) -> tuple[dict[Key, list[Path]], dict[Key, list[Path]]]:
    images: dict[Key, list[Path]] = {}
    label_files = []
    for path in files:
        parts, stem = path.relative_to(root).parts[:-1], formats.stem_of(path).lower()
        folders = tuple(filter(None, map(_meaningful, parts)))
        named_as_label = LABEL_SUFFIX.search(stem) and not any(map(_IMAGE_FOLDER.fullmatch, parts))
        by_role = stem in LABEL_STEMS
        if (
            any(map(formats.LABEL_FOLDER.fullmatch, parts))
            or named_as_label
            or by_role
            or formats.ending_of(path) == formats.SEG_NRRD
        ):
            label_files.append((folders, stem, path))
        else:
            images.setdefault((folders, stem), []).append(path)
    label_names = {(f, name) for f, stem, _ in label_files for name in (stem, LABEL_SUFFIX.sub("", stem))}
    for folders, stem in [key for key in images if CHANNEL_SUFFIX.search(key[1]) and key not in label_names]:
        images.setdefault((folders, CHANNEL_SUFFIX.sub("", stem)), []).extend(images.pop((folders, stem)))
    in_folder = defaultdict(list)
    for key in images:
        in_folder[key[0]].append(key)
    labels: dict[Key, list[Path]] = {}
    for folders, stem, path in label_files:
        key = (folders, stem) if (folders, stem) in images else (folders, LABEL_SUFFIX.sub("", stem))
        if key not in images and folders and len(own := in_folder[folders]) >= 1:  # perhaps a folder per case
            if len(own) > 1 and stem in LABEL_STEMS:  # its images are channels
                images[own[0]] += [path for other in own[1:] for path in images.pop(other)]
                del own[1:]
            if len(own) == 1 and (not re.search(r"\d", stem) or "segmentations" in path.parts):
                key = own[0]
        labels.setdefault(key, []).append(path)
    return images, labels


def structure_of(path: Path) -> str:
    """What a label file's name says, less the suffix that marks it as one."""
    return LABEL_SUFFIX.sub("", formats.stem_of(path))


def _are_rivals(paths: list[Path]) -> bool:
    """`a_mask` and `a_mask_1` are parts of one answer; `a_gt` and `a_seg` are two answers."""
    kinds = {(structure_of(path).lower(), re.sub(r"[_\- ]?\d+$", "", formats.stem_of(path).lower())) for path in paths}
    return len(kinds) > len({structure for structure, _ in kinds})


def _meaningful(folder_name: str) -> str:
    """`images` and `labels` say nothing about the case, but nnU-Net's `Ts` ending does."""
    role = _IMAGE_FOLDER.fullmatch(folder_name) or formats.LABEL_FOLDER.fullmatch(folder_name)
    return {"ts": "test", "val": "val"}.get((role[1] or "").lower(), "") if role else folder_name


def _patient(name: str, own_folder: str | None) -> str:
    if numbered := _PATIENT.search(name):
        return f"patient {(numbered[1] or numbered[2]).lower()}"
    return own_folder or _VISIT.sub("", name).lower()
