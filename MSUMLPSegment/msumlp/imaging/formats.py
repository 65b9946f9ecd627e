"""File endings and name suffixes, and what each means."""

import re
from pathlib import Path

SEG_NRRD = ".seg.nrrd"
NIFTI = (".nii.gz", ".nii")
ITK = (SEG_NRRD, ".seq.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")
PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
DICOM = ".dcm"
IMAGES = (*NIFTI, *ITK, *PICTURES)
LABEL_SUFFIX = re.compile(r"(?i)[_\- .](gt|mask|seg|segmentation|label|labels)([_\- ]?\d+)?$")
LABEL_FOLDER = re.compile(r"(?i)(?:labels?|masks?|segs?|segmentations?|annotations?|gt|ground[ _]?truth)(tr|ts|val)?")
LABEL_STEMS = ("label", "labels", "mask", "seg", "segmentation", "gt")
CHANNEL_SUFFIX = re.compile(r"_000\d$")


def ending_of(path: Path) -> str:
    name = path.name.lower()
    return next((ending for ending in IMAGES if name.endswith(ending)), path.suffix.lower())


def stem_of(path: Path) -> str:
    ending = ending_of(path)
    return path.name[: -len(ending)] if ending in (*IMAGES, DICOM) else path.name
