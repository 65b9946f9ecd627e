"""`msumlp demo`"""

from argparse import Namespace

from msumlp.cli.terminal import say, say_measurements
from msumlp.files import replacing
from msumlp.imaging.image import Scan
from msumlp.imaging.nifti import write_nifti
from msumlp.imaging.phantom import heart_phantom
from msumlp.imaging.preview import write_preview
from msumlp.imaging.write import write_labels
from msumlp.inference.scans import measure_scan
from msumlp.inference.segmenter import open_segmenter

MODEL = "heart-mri"


def demo(arguments: Namespace) -> None:
    say(f"The sample is a phantom that this program draws: a short-axis heart MRI of no patient. The model is {MODEL}.")
    image, _ = heart_phantom()
    scan, segmenter = Scan([image]), open_segmenter(MODEL, arguments.device)
    prediction = segmenter.segment(image)
    say_measurements(measure_scan(scan, [prediction], None), segmenter.card)
    sample, segmentation, preview = (arguments.output / f"phantom{end}" for end in (".nii.gz", ".seg.nrrd", ".png"))
    with replacing(sample) as draft:
        write_nifti(draft, image.array, image.grid)
    write_labels(segmentation, [prediction.label_map], scan, MODEL)
    write_preview(preview, image, prediction.label_map)
    say(f"Wrote {sample}, {segmentation} and {preview}")
