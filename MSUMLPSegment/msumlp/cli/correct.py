"""`msumlp correct`"""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from msumlp.cli.terminal import say, say_measurements
from msumlp.correction.corrector import Corrector, click_network
from msumlp.correction.evidence import Evidence
from msumlp.correction.files import apply_prompts, read_prompts
from msumlp.errors import MsumlpError, UnsuitableScanError
from msumlp.files import refuse_overwriting
from msumlp.imaging.image import Segment
from msumlp.imaging.markups import read_roi
from msumlp.imaging.write import output_paths, write_segments
from msumlp.inference.scans import Reading, options_on, read_input, read_result
from msumlp.inference.segmenter import Options, open_segmenter
from msumlp.inference.suitability import looks_like_labels
from msumlp.labels import default_label, name_key
from msumlp.measurement.segments import measure


def correct(arguments: Namespace) -> None:
    markups = (arguments.points, arguments.include, arguments.exclude)
    if not any(markups):
        raise MsumlpError("Give the clicks as --points, or as --include and --exclude.")
    refuse_overwriting(arguments.output, [arguments.segmentation])
    segmenter = open_segmenter(arguments.model, arguments.device) if arguments.model else None
    card = segmenter.card if segmenter else None
    scan = read_input(arguments.input, card.input if card else None, Reading(arguments.series, arguments.pixel_mm))
    if len(scan.frames) > 1:
        raise MsumlpError(f"{arguments.input[0]} has {len(scan.frames)} frames. Correct one frame at a time.")
    if not arguments.force and looks_like_labels(scan.frames[0]):
        raise UnsuitableScanError(f"{arguments.input[0]} is a label map. Give the scan first, then its segmentation.")
    say(*scan.notes)
    output_paths(arguments.output, scan, 1)
    image, options = scan.frames[0], Options(read_roi(arguments.roi) if arguments.roi else None, force=arguments.force)
    segments, options = read_result(arguments.segmentation, scan, card, options), options_on(scan, options)
    if not card and arguments.segment and name_key(arguments.segment) not in (name_key(s.label.name) for s in segments):
        value = max((segment.label.value for segment in segments), default=0) + 1
        say(f"'{arguments.segment}' is a new segment, with the value {value}.")
        label = default_label(value, len(segments), arguments.segment)
        segments.append(Segment(label, np.zeros((1, 1, 1), bool), image.grid.cropped((slice(0, 1),) * 3)))
    prompts = [
        replace(prompt, points=image.grid.to_world(scan.slicer_grid.to_index(prompt.points)))
        for prompt in read_prompts(segments, *markups, arguments.segment)
    ]
    evidence = Evidence(image, segmenter, options) if segmenter else None
    segments = apply_prompts(Corrector(image, image.grid, click_network(card), evidence), segments, prompts)
    write_segments(arguments.output, segments, scan, card.name if card else None, edited=True)
    say_measurements([[measure(segment, image, options.roi) for segment in segments]], card)
    say(f"Wrote {arguments.output}")
