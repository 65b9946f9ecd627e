"""`msumlp segment`"""

from argparse import Namespace

from msumlp.cli.terminal import say, say_measurements, show_progress
from msumlp.errors import MsumlpError
from msumlp.files import refuse_overwriting
from msumlp.imaging import formats
from msumlp.imaging.markups import read_roi
from msumlp.imaging.write import WRITABLE, output_paths, write_labels
from msumlp.inference.folder_inputs import scans_in
from msumlp.inference.folder_results import VOLUMES_FILE, summary
from msumlp.inference.scans import Reading, check_scan, measure_scan, read_input, segment_scan
from msumlp.inference.segmenter import Options, open_segmenter
from msumlp.models.store import load_model


def segment(arguments: Namespace) -> None:
    model, first, output = load_model(arguments.model), arguments.input[0], arguments.output
    options = Options(read_roi(arguments.roi) if arguments.roi else None, arguments.mirror, arguments.force)
    reading = Reading(arguments.series, arguments.pixel_mm)
    one_folder = len(arguments.input) == 1 and first.is_dir()
    if arguments.series is not None and formats.ending_of(output) in WRITABLE:
        one_folder = False  # one series, from wherever below the folder it lies
    if one_folder and (scans := scans_in(first, model.card.input_names, output)) is not None:
        from msumlp.inference.folder import segment_folder

        outcomes = segment_folder(model, first, scans, output, arguments.device, options, reading, show_progress)
        say(f"{summary(outcomes)} Volumes, the most doubtful case first: {output / VOLUMES_FILE}")
        if problems := [
            f"{outcome.inputs[0]}: {outcome.problem.removeprefix(outcome.inputs[0]).lstrip(': ')}"
            for outcome in outcomes
            if outcome.problem
        ]:
            raise MsumlpError("\n  ".join([f"{len(problems)} of {len(outcomes)} scans failed:", *problems]))
        return
    refuse_overwriting(output, arguments.input)
    scan = read_input(arguments.input, model.card.input, reading)
    output_paths(output, scan, len(scan.frames))
    check_scan(scan, model.card, options, first)
    say(*scan.notes)
    predictions = segment_scan(open_segmenter(model, arguments.device), scan, options, show_progress)
    written = write_labels(output, [prediction.label_map for prediction in predictions], scan, model.card.name)
    say_measurements(measure_scan(scan, predictions, options.roi), model.card)
    say(f"Wrote {written[0]}" + f" and {len(written) - 1} more frames" * (len(written) > 1))
