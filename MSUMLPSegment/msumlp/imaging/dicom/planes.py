"""DICOM files as single image planes, each with its own place in the patient."""

import struct
import warnings
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.pixels import apply_color_lut, pixel_array
from pydicom.uid import UID, ImplicitVRLittleEndian

from msumlp.errors import MsumlpError
from msumlp.grouping import grouped
from msumlp.imaging.grid import Grid, refuse_absurd_size

MAX_FILES = 100_000
CENTIMETRES = 3  # of an ultrasound region
NOT_SCANS = ("SEG", "RTDOSE", "RTSTRUCT", "SR", "PR", "KO")
warnings.filterwarnings("ignore", module=r"pydicom\.")  # scanners break the standard in many harmless ways


@dataclass(frozen=True, eq=False)
class Plane:
    path: Path
    header: pydicom.Dataset
    index: int  # among the file's frames
    placed_at: Grid | None = None  # where Slicer has it, if that is not where the header says

    def get(self, keyword: str, group: str | None = None) -> Any:
        """A value of this frame, of all the file's frames, or of the file."""
        if group and "PerFrameFunctionalGroupsSequence" in self.header:
            own = self.header.PerFrameFunctionalGroupsSequence[self.index]
            for groups in (own, *self.header.get("SharedFunctionalGroupsSequence", [])):
                if groups.get(group) and keyword in groups.get(group)[0]:
                    return groups.get(group)[0].get(keyword)
        return self.header.get(keyword)

    @property
    def shape(self) -> tuple[int, int]:
        return self.header.Rows, self.header.Columns

    @property
    def position(self) -> np.ndarray | None:
        """In LPS, as are the directions."""
        position = self.get("ImagePositionPatient", "PlanePositionSequence")
        return np.array(position, float) if position and self.directions is not None else None

    @property
    def directions(self) -> np.ndarray | None:
        """Columns for i and j."""
        cosines = self.get("ImageOrientationPatient", "PlaneOrientationSequence")
        return np.array(cosines, float).reshape(2, 3).T if cosines else None

    @property
    def pixel_mm(self) -> tuple[float, float] | None:
        """Along i and j."""
        if spacing := self.get("PixelSpacing", "PixelMeasuresSequence"):
            return float(spacing[1]), float(spacing[0])
        regions = {
            (10 * abs(region.PhysicalDeltaX), 10 * abs(region.PhysicalDeltaY))
            for region in self.header.get("SequenceOfUltrasoundRegions", [])
            if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == CENTIMETRES
        }
        return regions.pop() if len(regions) == 1 else None

    @property
    def grid(self) -> Grid:
        directions = np.eye(3)[:, :2] if self.directions is None else self.directions
        thickness = abs(float(self.get("SliceThickness", "PixelMeasuresSequence") or 1)) or 1
        steps = np.column_stack([directions * (self.pixel_mm or 1), thickness * np.cross(*directions.T)])
        origin = np.zeros(3) if self.position is None else self.position
        return Grid.from_lps((1, *self.shape), steps, origin, self.pixel_mm is not None)

    @property
    def moment(self) -> tuple[Any, ...]:
        """Sorts the images at one position: by contrast first, then by time."""
        numbers = [
            self.get("EffectiveEchoTime", "MREchoSequence") or self.get("EchoTime"),
            self.get("DiffusionBValue", "MRDiffusionSequence"),
            self.get("NominalCardiacTriggerDelayTime", "CardiacSynchronizationSequence") or self.get("TriggerTime"),
            self.get("TemporalPositionIndex", "FrameContentSequence") or self.get("TemporalPositionIdentifier"),
            self.get("AcquisitionNumber"),
            self.get("InstanceNumber"),
        ]
        return str(self.header.get("ImageType", ""))[:60], *(float(number or 0) for number in numbers), self.index


def read_planes(paths: Iterable[Path]) -> list[Plane]:
    """Files that are not DICOM images are passed over, and a second copy of an image counts once."""
    planes, seen = [], set()
    for count, path in enumerate(paths):
        if count >= MAX_FILES:
            raise MsumlpError(f"There are more than the limit of {MAX_FILES:,} files.")
        header = read_header(path)
        if header is None or "Rows" not in header or header.get("Modality") in NOT_SCANS:
            continue
        frames = int(header.get("NumberOfFrames") or 1)
        refuse_absurd_size([header.Rows, header.Columns, frames], path)
        if frames > MAX_FILES:
            raise MsumlpError(f"{path} claims {frames:,} frames; the limit is {MAX_FILES:,}.")
        uid = header.get("SOPInstanceUID") or zlib.crc32(path.read_bytes())  # anonymisers blank it, or repeat it
        identity = str([uid, header.get("ImagePositionPatient"), header.get("InstanceNumber")])
        if identity not in seen:
            seen.add(identity)
            planes += [Plane(path, header, index) for index in range(frames)]
    return planes


def read_header(path: Path) -> pydicom.Dataset | None:
    with path.open("rb") as stream:
        bare = stream.read(2) == b"\x08\x00"  # old archives have no preamble
    try:
        header = pydicom.dcmread(path, stop_before_pixels=True, force=bare)
    except InvalidDicomError:
        return None
    except (struct.error, EOFError, BytesLengthException) as error:
        raise MsumlpError(f"{path} is a DICOM file that is cut short.") from error
    if "Rows" not in header and "Image Storage" in UID(header.file_meta.get("MediaStorageSOPClassUID") or "0").name:
        raise MsumlpError(f"{path} is a DICOM image that is cut short.")
    return header


def read_pixels(planes: list[Plane]) -> Iterable[tuple[Plane, np.ndarray]]:
    """Each plane with its (rows, columns, components) in real units. A file is decoded once."""
    for path, own in grouped(planes, lambda plane: plane.path).items():
        header = own[0].header
        try:
            try:
                frames, by_pydicom = _decode(path), True
            except (RuntimeError, NotImplementedError):
                frames, by_pydicom = _decode_with_gdcm(path), False
        except (ValueError, RuntimeError, AttributeError, NotImplementedError) as error:
            raise MsumlpError(
                f"{path} is cut short or cannot be decoded: {str(error).splitlines()[-1][:150]}"
            ) from error
        frames = frames.reshape(int(header.get("NumberOfFrames") or 1), *own[0].shape, -1)
        for plane in own:
            pixels = _rescaled(frames[plane.index], plane) if by_pydicom else frames[plane.index]
            yield plane, pixels


def _decode(path: Path) -> np.ndarray:
    dataset = pydicom.dcmread(path, force=True)
    dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)
    pixels = pixel_array(dataset)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(pixels, dataset)
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        return ~pixels if pixels.dtype.kind == "i" else 2**dataset.BitsStored - 1 - pixels
    return pixels


def _decode_with_gdcm(path: Path) -> np.ndarray:
    """For lossless and 12-bit JPEG, which pydicom decodes only with packages that Slicer lacks. GDCM also rescales."""
    import SimpleITK as sitk

    return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))


def _rescaled(pixels: np.ndarray, plane: Plane) -> np.ndarray:
    slope = float(plane.get("RescaleSlope", "PixelValueTransformationSequence") or 1)
    intercept = float(plane.get("RescaleIntercept", "PixelValueTransformationSequence") or 0)
    if (slope, intercept) == (1, 0):
        return pixels
    scaled = pixels * np.float32(slope) + np.float32(intercept)
    return scaled.astype(np.int16) if slope == 1 and intercept.is_integer() and np.abs(scaled).max() < 2**15 else scaled
