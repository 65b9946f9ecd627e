"""Fine-tuning on five cases of a shifted domain, against the starting model and training from scratch."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import msumlp
from msumlp.datasets.cases import read_case
from msumlp.datasets.discover import Case, discover
from msumlp.imaging.nifti import write_nifti
from msumlp.imaging.resample import resample_image


def write_shifted(cases: list[Case], folder: Path) -> Path:
    """Inverted contrast, as from T1 to T2, at 1.5 mm resolution."""
    folder.mkdir()
    for case in cases:
        image, (mask,) = read_case(case)
        coarse = image.grid.resized([round(length / 1.5) for length in image.grid.shape])
        blurred = resample_image(resample_image(image.array[0], image.grid, coarse), coarse, image.grid)
        write_nifti(folder / f"{case.name}.nii.gz", np.sqrt(blurred.max() - blurred)[None], image.grid)
        write_nifti(folder / f"{case.name}_gt.nii.gz", mask.array[None], image.grid)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hippocampus", type=Path, help="the folder with train/ and val/")
    parser.add_argument("--minutes", type=float, default=2)
    arguments = parser.parse_args()
    cases = discover(arguments.hippocampus / "val").cases  # the starting model has seen none of them
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        five, unseen = write_shifted(cases[:5], work / "five"), write_shifted(cases[6:], work / "unseen")
        models = {
            "starting model": "hippocampus-mri",
            "fine-tuned": msumlp.train(five, work / "tuned", start="hippocampus-mri", minutes=arguments.minutes),
            "from scratch": msumlp.train(five, work / "scratch", minutes=arguments.minutes),
        }
        for title, model in models.items():
            print(f"{title}: {msumlp.evaluate(unseen, model).describe()[0]}")


if __name__ == "__main__":
    main()
