"""Assembling DICOM planes into volumes, on their true geometry, or saying why that is not possible."""

from collections.abc import Hashable
from pathlib import Path

import numpy as np

from msumlp.errors import MsumlpError
from msumlp.files import visible_files
from msumlp.grouping import grouped
from msumlp.imaging.dicom.planes import Plane, read_header, read_pixels, read_planes
from msumlp.imaging.formats import IMAGES
from msumlp.imaging.grid import Grid, refuse_absurd_size
from msumlp.imaging.image import Scan, colour_or_grey
from msumlp.imaging.separable import interpolate

SAME_PLACE_MM = 0.02
# Past this many usual gaps, interpolation would invent anatomy.
MAX_GAP_RATIO = 4.2


def read_dicom(path: Path, series: int | None = None) -> Scan:
    planes = read_planes(visible_files(path) if path.is_dir() else [path])
    if not planes:
        raise MsumlpError(f"{path} {_why_no_image(path)}.")
    frames, notes = arrange(planes, series)
    grid, positions = stack_grid(frames[0])
    if positions is not None:
        notes.append(f"The gaps between slices are uneven, so the scan was resampled to {grid.spacing[0]:.2f} mm.")
    refuse_absurd_size([len(frames), *grid.shape], path)
    pixels = dict(read_pixels([plane for frame in frames for plane in frame]))
    images = []
    for frame in frames:
        array = np.stack([pixels.pop(plane) for plane in frame])
        if positions is not None:
            array = interpolate(array.astype(np.float32), 0, positions)
        images.append(colour_or_grey(array, grid, frame[0].header.get("Modality")))
    files = list(dict.fromkeys(plane.path for plane in planes))
    return Scan(images, files, 2 if frames[0][0].position is None else 3, dicom_planes=frames, notes=notes)


def _why_no_image(path: Path) -> str:
    if path.is_dir():
        return "holds no DICOM images"
    if header := read_header(path):
        return f"is a DICOM {header.get('Modality') or 'file'}, and only DICOM images can be read"
    return f"is not DICOM, and its name has none of the endings that can be read: {', '.join(IMAGES)}"


def arrange(planes: list[Plane], series: int | None = None) -> tuple[list[list[Plane]], list[str]]:
    """The planes of each frame, in order along their normal, and notes for the user."""
    if series is not None:
        chosen = [plane for plane in planes if plane.header.get("SeriesNumber") == series]
        if not chosen:
            raise MsumlpError(f"There is no series {series}. There are: {_listing(planes)}.")
        planes = chosen
    if any("MOSAIC" in plane.header.get("ImageType", "") for plane in planes):
        raise MsumlpError("This is a Siemens mosaic. Convert it to NIfTI first, with dcm2niix for example.")
    notes, images = [], [plane for plane in planes if "LOCALIZER" not in plane.header.get("ImageType", "")]
    if 0 < len(images) < len(planes):
        notes.append(f"{len(planes) - len(images)} localizer images were left out.")
        planes = images
    _require_one_series(planes)
    if any(plane.position is None for plane in planes):
        if len(grouped(planes, lambda plane: plane.path)) > 1:
            raise MsumlpError("These images have no position in the patient, so they do not form a volume.")
        return [[plane] for plane in planes], notes
    stack = _main_stack(planes)
    if len(stack) < len(planes):
        notes.append("One image of another orientation or size, a localizer, was left out.")
    columns = _by_position(stack)
    if len(counts := {len(column) for column in columns}) > 1:
        raise MsumlpError(
            f"The slice positions have from {min(counts)} to {max(counts)} images each: "
            "the series holds several volumes, or a cine, with images missing."
        )
    frames = [list(frame) for frame in zip(*(sorted(c, key=lambda plane: plane.moment) for c in columns), strict=True)]
    return frames, notes


def _series_key(plane: Plane) -> Hashable:
    return tuple(
        str(plane.header.get(name)) for name in ("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber")
    )


def _listing(planes: list[Plane]) -> str:
    return "; ".join(
        f"series {first.get('SeriesNumber')} '{first.get('SeriesDescription') or ''}' ({1 + len(rest)} images)"
        for first, *rest in list(grouped(planes, _series_key).values())[:20]
    )


def _require_one_series(planes: list[Plane]) -> None:
    """Some scanners store a cine stack as one series per slice."""
    groups = list(grouped(planes, _series_key).values())
    if len(groups) == 1:
        return
    one_study = len(grouped(planes, lambda p: (p.header.get("PatientID"), p.header.get("StudyInstanceUID")))) == 1
    if one_study and all(plane.position is not None for plane in planes) and len(_stacks(planes)) == 1:
        columns = _by_position(planes)
        if len(columns) == len(groups) and all(len(c) > 1 and len(grouped(c, _series_key)) == 1 for c in columns):
            return
    raise MsumlpError(f"It holds several series: {_listing(planes)}. Choose one with --series NUMBER.")


def _stacks(planes: list[Plane]) -> list[list[Plane]]:
    stacks: list[tuple[np.ndarray, list[Plane]]] = []
    for plane in planes:
        form = np.array([*plane.shape, *(plane.pixel_mm or (0, 0)), *np.ravel(plane.directions)])  # type: ignore[arg-type]
        stack = next((members for known, members in stacks if np.abs(known - form).max() < 1e-3), None)
        if stack is None:
            stacks.append((form, stack := []))
        stack.append(plane)
    return sorted((members for _, members in stacks), key=len, reverse=True)


def _main_stack(planes: list[Plane]) -> list[Plane]:
    stacks = _stacks(planes)
    if len(stacks) > 1 and not (len(planes) - len(stacks[0]) == 1 and len(stacks[0]) > 3):
        raise MsumlpError(
            f"The series has {len(stacks)} orientations or image sizes, as a localizer does. It is not one volume."
        )
    return stacks[0]


def _origins(planes: list[Plane]) -> tuple[np.ndarray, np.ndarray]:
    """Each plane's position, and how far that lies along the normal."""
    origins = np.array([plane.position for plane in planes])
    normal = np.cross(*np.transpose(planes[0].directions))  # type: ignore[arg-type]
    return origins, origins @ normal / np.linalg.norm(normal)


def _by_position(planes: list[Plane]) -> list[list[Plane]]:
    heights = _origins(planes)[1]
    order = np.argsort(heights, kind="stable")
    breaks = np.flatnonzero(np.diff(heights[order]) > SAME_PLACE_MM) + 1
    return [[planes[index] for index in part] for part in np.split(order, breaks)]


def stack_grid(planes: list[Plane]) -> tuple[Grid, np.ndarray | None]:
    """The stack's grid, sheared if the gantry was tilted. With uneven gaps, also its slices' places among planes."""
    first = planes[0].grid
    if len(planes) == 1:
        return first, None
    origins, heights = _origins(planes)
    heights -= heights[0]
    gaps, span = np.diff(heights), origins[-1] - origins[0]
    if (
        np.linalg.norm(origins - origins[0] - np.outer(heights / heights[-1], span), axis=1).max()
        > 0.5 * first.spacing[1:].min()
    ):
        raise MsumlpError("The slices are shifted against each other, and do not form one stack.")
    if gaps.max() > MAX_GAP_RATIO * np.median(gaps):
        raise MsumlpError(
            f"Slices are missing: there is a gap of {gaps.max():.1f} mm among gaps of {np.median(gaps):.1f} mm."
        )
    count, positions = len(planes), None
    if np.abs(heights - np.linspace(0, heights[-1], count)).max() > 0.03 * np.median(gaps):
        count = round(heights[-1] / max(np.percentile(gaps, 25), np.median(gaps) / 4)) + 1
        positions = np.interp(np.linspace(0, heights[-1], count), heights, np.arange(len(planes))).round(3)
    steps = np.column_stack([first.ijk_to_lps[:3, :2], span / (count - 1)])
    return Grid.from_lps((count, *planes[0].shape), steps, origins[0], first.calibrated), positions
