"""Writing DICOM SEG that references the source images."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import highdicom
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

from msumlp import __version__
from msumlp.errors import MsumlpError
from msumlp.imaging.dicom.planes import Plane, read_planes
from msumlp.imaging.dicom.series import arrange, stack_grid
from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Segment
from msumlp.imaging.resample import resample_labels
from msumlp.labels import Code, Label

CLASSES = {"CT": uid.CTImageStorage, "US": uid.UltrasoundImageStorage}
# These may be empty in a source, but highdicom needs them to be there.
MAY_BE_EMPTY = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
)


def write_dicom_seg(
    path: Path, segments: Sequence[Segment], planes: list[Plane], model: str | None, edited: bool = False
) -> None:
    """Each source plane gets the labels that lie in it, so uneven and tilted stacks keep their true positions."""
    headers = {plane.path: plane.header for plane in planes}
    multiframe = (
        "PerFrameFunctionalGroupsSequence" in planes[0].header or int(planes[0].header.get("NumberOfFrames") or 1) > 1
    )
    if multiframe and len(headers) > 1:
        raise MsumlpError("DICOM SEG cannot refer to one volume that is spread over several multi-frame files.")
    if len({header.get("SeriesInstanceUID") for header in headers.values()}) > 1:
        raise MsumlpError("DICOM SEG refers to one series, and this scan is stored as one series per slice.")
    sources = [copy.deepcopy(header) for header in headers.values()]
    _complete(sources, round(float(stack_grid(planes)[0].spacing[0]), 4))
    count = int(sources[0].NumberOfFrames) if multiframe else len(planes)
    pixels = np.zeros((count, *planes[0].shape, len(segments)), np.uint8)
    for place, plane in enumerate(planes):
        for number, segment in enumerate(segments):
            pixels[plane.index if multiframe else place, :, :, number] = resample_labels(
                segment.mask, segment.grid, plane.placed_at or plane.grid
            )[0]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the source's own values
            seg = highdicom.seg.Segmentation(
                source_images=sources,
                pixel_array=pixels,
                segmentation_type="BINARY",
                segment_descriptions=[
                    _describe(n, segment.label, model, edited) for n, segment in enumerate(segments, 1)
                ],
                series_instance_uid=highdicom.UID(),
                series_number=1000 + int(sources[0].get("SeriesNumber") or 0) % 1000,
                sop_instance_uid=highdicom.UID(),
                instance_number=1,
                manufacturer="MSUMLPSegment",
                manufacturer_model_name="MSUMLPSegment",
                software_versions=__version__,
                device_serial_number="0",
                series_description=_short(model or "Segmentation"),
            )
            seg.SpecificCharacterSet = "ISO_IR 192"  # UTF-8, for any segment name
            seg.save_as(path)
    except (ValueError, AttributeError, KeyError) as error:
        raise MsumlpError(f"These DICOM images cannot be the source of a DICOM SEG: {error}") from error


def source_planes(grid: Grid, files: list[Path]) -> list[Plane]:
    """The planes of the `files` that Slicer loaded as a volume on `grid`.

    Slicer keeps an irregular or moved series slice for slice on a grid that is not the planes' own. Then the order of
    the slices says where each belongs.
    """
    frames = arrange(read_planes(files))[0] if files else []
    if len(frames) != 1:
        raise MsumlpError("DICOM SEG needs a volume that was loaded from one DICOM series with one image per position.")
    planes = frames[0]
    places = grid.to_index(np.array([plane.grid.corners.mean(0) for plane in planes]))
    whole = grid.shape == (len(planes), *planes[0].shape)
    if not whole or (
        np.allclose(np.sort(places[:, 0]), np.arange(len(planes)), atol=0.1)
        and np.allclose(places[:, 1:], (np.array(planes[0].shape) - 1) / 2, atol=0.1)
    ):
        return planes
    return [
        replace(plane, placed_at=grid.cropped((slice(k, k + 1), *map(slice, (0, 0), plane.shape))))
        for k, plane in enumerate(planes)
    ]


def _complete(sources: list[Dataset], thickness: float) -> None:
    """Anonymisers blank what a SEG must have."""
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
        stand_in = highdicom.UID()
        for source in sources:
            if not source.get(keyword) and (keyword in source or keyword != "FrameOfReferenceUID"):
                setattr(source, keyword, stand_in)
    for source in sources:
        source.decode()
        if "ImagePositionPatient" in source:
            source.SliceThickness = source.get("SliceThickness") or thickness
        source.SOPClassUID = source.get("SOPClassUID") or CLASSES.get(source.get("Modality"), uid.MRImageStorage)
        source.SOPInstanceUID = source.get("SOPInstanceUID") or highdicom.UID()
        for keyword in MAY_BE_EMPTY:
            setattr(source, keyword, source.get(keyword) or None)
        _share_geometry(source)


def _share_geometry(source: Dataset) -> None:
    """Scanners may repeat in every frame what highdicom looks for only among the shared groups."""
    frames = source.get("PerFrameFunctionalGroupsSequence") or []
    for keyword in ("PixelMeasuresSequence", "PlaneOrientationSequence"):
        if frames and keyword in frames[0]:
            source.SharedFunctionalGroupsSequence = source.get("SharedFunctionalGroupsSequence") or [Dataset()]
            source.SharedFunctionalGroupsSequence[0][keyword] = frames[0][keyword]


def _describe(number: int, label: Label, model: str | None, edited: bool) -> highdicom.seg.SegmentDescription:
    family = codes.cid7162.ArtificialIntelligence
    description = highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=_short(label.name),
        segmented_property_category=_concept(label.category),
        segmented_property_type=_concept(label.type),
        algorithm_type="MANUAL" if not model else "SEMIAUTOMATIC" if edited else "AUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(_short(model), family, __version__)
        if model
        else None,
        display_color=highdicom.color.CIELabColor.from_rgb(*label.color),
    )
    if label.modifier:
        description.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [
            _concept(label.modifier)
        ]
    return description


def _concept(code: Code) -> highdicom.sr.CodedConcept:
    return highdicom.sr.CodedConcept(code.value, code.scheme, _short(code.meaning))


def _short(text: str) -> str:
    """DICOM allows 64 characters here, and takes a backslash to part two values."""
    return " ".join(text.replace("\\", "/").split())[:64]
