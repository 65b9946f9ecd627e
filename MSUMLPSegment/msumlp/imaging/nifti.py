"""NIfTI through nibabel, which keeps shear and notices a file cut short. The geometry is the one Slicer chooses."""

import logging
import re
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from msumlp.errors import MsumlpError
from msumlp.imaging.grid import LPS_TO_RAS, Grid, refuse_absurd_size
from msumlp.imaging.image import Image, Scan, colour_or_grey

SCANNER_CODE = 1
MM_PER_UNIT = {1: 1000.0, 3: 0.001}
GEOMETRY_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units"),
)
logging.getLogger("nibabel.global").setLevel(logging.ERROR + 1)  # it prints each header field that it mends


def read_nifti(path: Path) -> Scan:
    if (ending := re.search(r"(?i)\.nii", path.name[-7:])) and ending[0] not in (".nii", ".NII"):
        raise MsumlpError(f"{path} has an ending in mixed case, which cannot be opened. Rename it in lower case.")
    file: Any = nibabel.load(path, mmap=False)
    refuse_absurd_size(file.shape, path)
    if len(file.shape) > 5:
        raise MsumlpError(f"{path} has {len(file.shape)} dimensions; at most space, time and components are read.")
    proxy = file.dataobj
    array = np.asanyarray(proxy, np.float32 if (proxy.slope, proxy.inter) != (1, 0) else None)
    array = array.reshape(array.shape + (1,) * (5 - array.ndim), order="F").T  # (components, frames, k, j, i)
    grid = Grid.from_ijk_to_ras(array.shape[2:], _ijk_to_ras(file.header))
    if array.dtype.names:
        frames = [colour_or_grey(np.stack([a[name] for name in a.dtype.names], -1), grid) for a in array[0]]
    elif len(array) in (3, 4) and array.dtype == np.uint8:
        frames = [colour_or_grey(frame, grid) for frame in np.moveaxis(array, 0, -1)]
    else:
        frames = [Image(frame, grid) for frame in array.swapaxes(0, 1)]
    return Scan(frames, [path], min(len(file.shape), 3), file.header, notes=_doubts(file.header))


def _doubts(header: Any) -> list[str]:
    forms = [form for form, code in (header.get_sform(coded=True), header.get_qform(coded=True)) if code]
    if len(forms) < 2 or forms[0][0, :3] @ forms[1][0, :3] >= 0:
        return []
    return [
        "The file's qform and sform disagree on left and right. It is read as Slicer reads it, "
        "and other programs may show the sides swapped. Check which side is which."
    ]


def _ijk_to_ras(header: Any) -> np.ndarray:
    spacing = np.abs(header["pixdim"][1:4]).astype(float)
    spacing[spacing == 0] = 1
    sform, sform_code = header.get_sform(coded=True)
    qform, qform_code = header.get_qform(coded=True)
    if sform is not None and abs(np.linalg.det(sform)) == 0:
        sform = None
    if sform is not None and Grid.from_ijk_to_ras((1, 1, 1), sform).is_sheared:
        matrix = sform  # only the sform can say so
    elif sform is not None and (sform_code == SCANNER_CODE or not qform_code):
        matrix = sform
        matrix[:3, :3] *= spacing / np.linalg.norm(sform[:3, :3], axis=0)  # as ITK: pixdim has the last word
    else:
        matrix = qform if qform_code else LPS_TO_RAS @ np.diag([*spacing, 1])
    matrix[:3] *= MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)
    return matrix


def write_nifti(path: Path, frames: np.ndarray, grid: Grid, source: Scan | None = None) -> None:
    """Write (frames, k, j, i). A NIfTI source's geometry is copied field by field, so that any reader overlays both."""
    like = source.nifti_header if source else None
    array = frames.T if len(frames) > 1 else frames[0].T
    file = nibabel.Nifti1Image(array[..., 0] if like and like["dim"][0] == 2 else array, None, dtype=array.dtype)
    if like:
        for name in GEOMETRY_FIELDS:
            file.header[name] = like[name]
    else:
        file.header.set_qform(grid.ijk_to_ras, 0 if grid.is_sheared else SCANNER_CODE)
        file.header.set_sform(grid.ijk_to_ras, SCANNER_CODE)
        file.header.set_xyzt_units("mm")
    file.to_filename(path)
