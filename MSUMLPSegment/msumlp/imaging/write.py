"""Writing label maps in the format that a file's ending names."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from msumlp.errors import MsumlpError
from msumlp.files import refuse_overwriting, replacing
from msumlp.imaging import formats
from msumlp.imaging.image import LabelMap, Scan, Segment
from msumlp.imaging.segment_algebra import flattened

HOLD_FRAMES = (*formats.NIFTI, ".nrrd", ".seq.nrrd", ".mha")
HOLD_SEGMENTS = (formats.SEG_NRRD, formats.DICOM)
WRITABLE = (*HOLD_SEGMENTS, *HOLD_FRAMES, ".png", ".tif", ".tiff")


def output_paths(path: Path, scan: Scan, frames: int) -> list[Path]:
    """The files that a result will go to; raises at once if it cannot. Some formats need a file per frame."""
    ending = formats.ending_of(path)
    if path.is_dir():
        raise MsumlpError(f"{path} is a folder. Give a file name, such as {path / 'result.seg.nrrd'}.")
    if ending not in WRITABLE:
        raise MsumlpError(f"{path} has an ending that labels cannot be written in. Use {', '.join(WRITABLE)}.")
    if ending == formats.DICOM and not scan.dicom_planes:
        raise MsumlpError(f"{path} would be a DICOM SEG, which needs a DICOM input to refer to.")
    is_volume = scan.grid.shape[0] > 1
    if is_volume and (ending == ".png" or (ending in formats.PICTURES and scan.grid.calibrated)):
        raise MsumlpError(f"{path} cannot hold a volume and its geometry. Use .seg.nrrd or .nii.gz.")
    paths = [path]
    if frames > 1 and ending not in HOLD_FRAMES:
        paths = [path.with_name(f"{formats.stem_of(path)}_{frame:03d}{ending}") for frame in range(frames)]
    for each in paths:
        refuse_overwriting(each, scan.files)
    return paths


def write_labels(path: Path, frames: Sequence[LabelMap], scan: Scan, model: str | None) -> list[Path]:
    paths, ending, grid = output_paths(path, scan, len(frames)), formats.ending_of(path), frames[0].grid
    for number, each in enumerate(paths):
        if ending in HOLD_SEGMENTS:
            write_segments(each, frames[number].segments(), scan, model, frame=number)
            continue
        array = np.stack([frame.array for frame in frames]) if len(paths) < len(frames) else frames[number].array[None]
        with replacing(each) as draft:
            if ending in formats.NIFTI:
                from msumlp.imaging.nifti import write_nifti

                write_nifti(draft, array, grid, scan)
            elif ending in formats.PICTURES:
                from msumlp.imaging.pictures import write_picture

                write_picture(draft, array[0])
            else:
                from msumlp.imaging.itk import to_itk, write_itk

                write_itk(draft, to_itk(array, grid, scan.dimensions))
    return paths


def write_segments(
    path: Path, segments: Sequence[Segment], scan: Scan, model: str | None, edited: bool = False, frame: int = 0
) -> None:
    """Segments may overlap. A format that cannot say so shows the smaller one."""
    ending = formats.ending_of(output_paths(path, scan, 1)[0])
    if ending not in HOLD_SEGMENTS:
        write_labels(path, [flattened(segments, scan.grid)], scan, model)
        return
    with replacing(path) as draft:
        if ending == formats.SEG_NRRD:
            from msumlp.imaging.seg_nrrd import write_seg_nrrd

            write_seg_nrrd(draft, [replace(s, grid=scan.to_slicer(s.grid)) for s in segments], scan.slicer_grid)
        else:
            from msumlp.imaging.dicom.seg import write_dicom_seg

            write_dicom_seg(draft, segments, scan.dicom_planes[frame], model, edited)
