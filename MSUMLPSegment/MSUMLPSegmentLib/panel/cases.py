"""Cases that the panel opens from a folder or a dataset, and saves to a dataset."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from msumlp.errors import MsumlpError
from msumlp.worker import messages
from MSUMLPSegmentLib.panel import widgets
from MSUMLPSegmentLib.panel.bench import Bench
from MSUMLPSegmentLib.panel.jobs import Job
from MSUMLPSegmentLib.panel.section import require_present
from MSUMLPSegmentLib.panel.status import Status
from MSUMLPSegmentLib.scene import choices, edits, results, segments, sequences, volumes

DATASET_SETTING = "Dataset"
CASE = "MSUMLP.Case"


class Cases:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.on_saved: list[Callable[[], None]] = []
        self._opened: list[Any] = []
        self._saved: dict[Any, tuple[str, str]] = {}  # by segmentation node: its case, and its content when saved

    def show(self, case: messages.CaseOpened, name: str, model: str = "") -> None:
        """The case that was opened before leaves the scene. If no dataset holds its edits, it is only hidden."""
        exchange, chosen = self.bench.jobs.client.exchange, self.bench.choices
        images, found = list(map(exchange.take_image, case.channels)), exchange.take_segments(case.segments)
        if self._opened and not self._has_unsaved_edits(self._opened[0]):
            for old in filter(slicer.mrmlScene.IsNodePresent, self._opened):
                self._saved.pop(old, None)
                slicer.mrmlScene.RemoveNode(old)
        nodes = [volumes.add_volume(image, name if n == 0 else f"{name} ({n + 1})") for n, image in enumerate(images)]
        node = results.put_result(None, [found], results.Placement.of(nodes[0]), results.Origin(model))
        self._opened = [node, *nodes]
        nodes[0].SetAttribute(CASE, name)
        for channel, volume in enumerate(nodes):
            chosen.set_node(choices.input_role(channel), volume)
        self.bench.show_result(node)

    @property
    def opened(self) -> Any:
        """The segmentation of the case that was opened last, while it and its scan are in the scene."""
        return self._opened[0] if self._opened and all(map(slicer.mrmlScene.IsNodePresent, self._opened)) else None

    def _has_unsaved_edits(self, node: Any) -> bool:
        present = slicer.mrmlScene.IsNodePresent(node)
        return present and edits.holds_users_work(node) and self._saved.get(node, ("", ""))[1] != edits.content_of(node)

    def save(self, status: Status, then: Callable[[], None] | None = None) -> None:
        """A scan that the dataset already has gets its labels replaced, rather than being added twice."""
        bench, node = self.bench, self.bench.output
        if not (text := widgets.setting(DATASET_SETTING).strip().strip('"')):
            raise MsumlpError(_("Choose a dataset folder under Dataset first."))
        if not (node and segments.ids_of(node)):
            raise MsumlpError(_("Segment the scan first: there is nothing to learn from yet."))
        dataset, nodes, state = Path(text).expanduser().absolute(), bench.behind(node)[1], edits.content_of(node)

        def request() -> messages.SaveCase:
            require_present(node, *nodes)
            exchange, plane, frames = (
                bench.jobs.client.exchange,
                volumes.first_plane(nodes[0]),
                sequences.frames_of(nodes[0]),
            )
            patient = str(plane.header.get("PatientID", "")) if plane else frames.sequence.GetName() if frames else None
            channels = [exchange.put_image(volumes.image_of(volume)) for volume in nodes]
            refs = exchange.put_segments(list(segments.read_all(node).values()))
            name = nodes[0].GetAttribute(CASE) or nodes[0].GetName()
            return messages.SaveCase(str(dataset), name, channels, refs, patient)

        def done(answer: messages.CaseSaved) -> None:
            self._saved[node] = (answer.name, state)
            replaced = _("The dataset had this scan as '{name}'. Its labels were replaced.")
            text = replaced if answer.replaced else _("Saved as '{name}' in the dataset.")
            status.tell(text.format(name=answer.name))
            if then:  # before the listeners, which may start a job of their own
                then()
            for listener in self.on_saved:
                listener()

        bench.jobs.run(Job(status, request, done))

    def forget(self, name: str | None = None) -> None:
        """A case that has left its dataset or, with no name, every case."""
        self._saved = {node: saved for node, saved in self._saved.items() if name is not None and saved[0] != name}
        if name is None:
            self._opened = []
