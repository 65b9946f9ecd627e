"""The worker's answers about devices and segmentation."""

from dataclasses import replace
from importlib import import_module

from msumlp.devices import list_devices
from msumlp.imaging.image import Image
from msumlp.imaging.read import stack_channels
from msumlp.inference.segmenter import Options, Prediction, checked_layout, open_segmenter
from msumlp.models.store import load_model
from msumlp.progress import Progress, part_of
from msumlp.worker import messages
from msumlp.worker.session import Session


def options_of(setup: messages.Setup) -> Options:
    return Options(setup.roi.grid() if setup.roi else None, setup.mirror, setup.force)


def devices(session: Session, request: messages.ListDevices) -> messages.Devices:
    return messages.Devices(list_devices())


def warm(session: Session, request: messages.Warm) -> messages.Done:
    """Pay for loading, and for the first run's allocations, while the user is still choosing."""
    import_module("scipy.ndimage")
    card = None
    if request.setup:
        segmenter = open_segmenter(request.setup.model, request.setup.device)
        card, runtime = segmenter.card, segmenter.runtime
        runtime.run(runtime.zeros((1, len(card.input.channels), *card.network.patch)))
    if request.clicks:
        import_module("msumlp.worker.correcting").click_network(card)
    return messages.Done()


def predict(session: Session, image: Image, setup: messages.Setup, doubt: bool, progress: Progress) -> Prediction:
    options = replace(options_of(setup), doubt=doubt)
    checked_layout(image, load_model(setup.model).card, options)
    progress("Loading the model", 0)
    prediction = open_segmenter(setup.model, setup.device).segment(image, options, progress)
    if doubt:
        session.derived["doubt"] = (replace(setup, force=False), prediction)
    return prediction


def frames(session: Session, request: messages.SegmentFrames) -> messages.Segmented:
    results, count = [], len(request.frames)
    for number, frame in enumerate(request.frames):
        progress = part_of(session.progress, number, count, f"Frame {number + 1} of {count}" if count > 1 else None)
        prediction = predict(session, stack_channels(session.hold(frame)), request.setup, count == 1, progress)
        results.append(session.exchange.put_segments(prediction.label_map.segments()))
    return messages.Segmented(results)
