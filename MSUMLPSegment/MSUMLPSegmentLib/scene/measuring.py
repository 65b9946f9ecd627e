"""Measuring a segmentation node, frame by frame. Only what has changed is measured again."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from msumlp.imaging.image import Image
from msumlp.labels import Label
from msumlp.measurement.segments import Measurement, measure
from MSUMLPSegmentLib.scene import geometry, results, segments, sequences, volumes


@dataclass
class Measurer:
    frames: list[list[Measurement]] = field(default_factory=list)
    labels: list[list[Label]] = field(default_factory=list)
    _known: dict[object, Measurement] = field(default_factory=dict)
    _images: dict[str, Image] = field(default_factory=dict)

    def update(self, node: Any, volume: Any) -> Iterator[None]:
        """Yields after each piece of work, so that the panel stays alive. `frames` changes only at the end."""
        played, scans = sequences.frames_of(node), sequences.frames_of(volume)
        roi, pixel_mm = results.origin_of(node).roi, volumes.pixel_mm(volume) or 0
        frames, labels, known, images = [], [], dict[object, Measurement](), {}
        for number, frame in enumerate(sequences.as_they_are(node)):
            scan = scans.sequence.GetDataNodeAtValue(played.index_values[number], False) if played and scans else None
            scan_state = volumes.state_of(volume, scan)
            by_id, row = segments.labels_of(frame), []
            for id, label in by_id.items():
                key = (scan_state, geometry.place_of(node), id, label, results.mask_stamp(frame, id))
                if key not in self._known:
                    if scan_state not in self._images:
                        self._images[scan_state] = volumes.image_of(volume, scan)
                    segment = segments.in_world(segments.read_own(frame, id, label), node)
                    self._known[key] = measure(segment, self._images[scan_state], roi)
                    yield
                known[key] = self._known[key]
                row.append(known[key].scaled(pixel_mm))
            if scan_state in self._images:
                images[scan_state] = self._images[scan_state]
            frames.append(row)
            labels.append(list(by_id.values()))
        self.frames, self.labels, self._known, self._images = frames, labels, known, images
