"""Writes the small head template that places a model's sites. Needs nilearn."""

from pathlib import Path

import numpy as np
from nilearn.datasets import MNI152_FILE_PATH

from msumlp.imaging.grid import PATIENT_AXES, bounding_box, covering_grid
from msumlp.imaging.nifti import write_nifti
from msumlp.imaging.read import read_scan
from msumlp.imaging.resample import resample_image
from msumlp.inference.sites import TEMPLATES

head = read_scan(Path(MNI152_FILE_PATH)).frames[0]
grid = covering_grid(head.grid.cropped(bounding_box(head.array[0], 6)).corners, 3 * PATIENT_AXES)
small = resample_image(head.array[0], head.grid, grid)
write_nifti(TEMPLATES / "mni152-t1.nii.gz", (255 * small / small.max()).round().astype(np.uint8)[None], grid)
