"""What the sections share: the choices, the models, the worker, and word of any change."""

from collections.abc import Callable
from typing import Any

import slicer
from slicer.i18n import tr as _

from msumlp.devices import Device
from msumlp.errors import MsumlpError
from msumlp.imaging.grid import Grid
from msumlp.models.store import Model, list_models
from msumlp.worker import messages
from msumlp.worker.voxels import GridRef
from MSUMLPSegmentLib.interpreter import interpreter
from MSUMLPSegmentLib.panel import widgets
from MSUMLPSegmentLib.panel.jobs import Jobs
from MSUMLPSegmentLib.scene import choices, results, views, volumes
from MSUMLPSegmentLib.worker_client import WorkerClient

PYTHON_SETTING = "WorkerPython"
WHEELS_SETTING = "OfflinePackages"


class Bench:
    def __init__(self, parameter_node: Callable[[], Any]) -> None:
        self.choices = choices.Choices(parameter_node)
        self.listeners: list[Callable[[], None]] = []
        self.on_results_replaced: list[Callable[[], None]] = []
        self.devices: list[Device] = []
        self.models, self.model_problems = list_models()
        self.jobs, self.training = self._new_jobs(), self._new_jobs()
        self.active = False  # whether the module is the one on show
        self._changing = self._again = False

    def _new_jobs(self) -> Jobs:
        jobs = Jobs(WorkerClient(lambda: interpreter(widgets.setting(PYTHON_SETTING).strip().strip('"'))), self.changed)
        jobs.offline_folder = lambda: widgets.setting(WHEELS_SETTING)
        jobs.after_install = self.wake
        return jobs

    def changed(self) -> None:
        """A change that a listener makes is told once that round is over, not in the middle of it."""
        self._again = True
        if self._changing or slicer.mrmlScene.IsBatchProcessing():
            return
        self._changing = True
        try:
            while self._again:
                self._again = False
                for listener in self.listeners:
                    listener()
        finally:
            self._changing = False

    def reload_models(self) -> None:
        self.models, self.model_problems = list_models()
        self.changed()

    @property
    def model_name(self) -> str:
        return self.choices.text(choices.MODEL) or next(
            (name for name in ("heart-mri", *self.models) if name in self.models), ""
        )

    @property
    def model(self) -> Model | None:
        return self.models.get(self.model_name)

    @property
    def volume(self) -> Any:
        return self.choices.node_in(choices.input_role(0))

    @property
    def output(self) -> Any:
        return self.choices.node_in(choices.OUTPUT)

    def choose_scan(self, volume: Any, unasked: bool = False) -> None:
        """The output goes with its scan, so that one patient's segments never meet another's image."""
        self.choices.set_node(choices.input_role(0), volume)
        output = self.output
        if not output or (volume and results.source_of(output) is volume):
            return
        if unasked or results.source_of(output) or results.is_ours(output):
            self.choices.set_node(choices.OUTPUT, next(reversed(results.made_of(volume)), None))

    def show_result(self, node: Any) -> None:
        """Our results for other scans are hidden, since Slicer would draw them over this one."""
        volume = results.source_of(node)
        for other in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
            if results.is_ours(other) and (other is node or results.source_of(other) is not volume):
                other.SetDisplayVisibility(other is node)
        self.choices.set_node(choices.OUTPUT, node)
        views.show_volume(volume)

    def inputs(self, model: Model | None) -> list[Any]:
        """One volume per channel, or a single one whose components are the channels."""
        names = model.card.input_names if model else [""]
        nodes = [self.choices.node_in(choices.input_role(channel)) for channel in range(len(names))]
        if not nodes[0]:
            raise MsumlpError(_("Choose an input volume first."))
        if nodes[0].GetImageData() and nodes[0].GetImageData().GetNumberOfScalarComponents() == len(names):
            return nodes[:1]
        if missing := [name for name, node in zip(names, nodes, strict=True) if not node]:
            raise MsumlpError(_("Choose a volume for {channels}.").format(channels=", ".join(missing)))
        return nodes

    def setup(self, name: str | None = None, roi: Grid | None = None, force: bool = False) -> messages.Setup:
        name = name or self.model_name
        if name not in self.models:
            raise MsumlpError(
                _(
                    "There is no model called '{name}' on this computer. Choose another, or add it under Settings."
                ).format(name=name)
            )
        device, mirror = self.choices.text(choices.DEVICE) or "auto", bool(self.choices.text(choices.MIRROR))
        return messages.Setup(str(self.models[name].folder), device, GridRef.of(roi) if roi else None, mirror, force)

    def behind(self, node: Any) -> tuple[messages.Setup | None, list[Any]]:
        """The model run that a segmentation came from, if that model is here, and the volumes that it belongs to.

        A segmentation from elsewhere gets the chosen model, which counts only where it fits the scan.
        """
        if (source := results.source_of(node)) and source is not self.volume:
            message = _("'{name}' belongs to the scan '{scan}'. Choose that as the input, or another output.")
            raise MsumlpError(message.format(name=node.GetName(), scan=source.GetName()))
        origin = results.origin_of(node)
        model = self.models.get(origin.model or self.model_name)
        if model is None or (
            not origin.model and len(model.card.input_names) > 1 and not self.choices.node_in(choices.input_role(1))
        ):
            return None, self.inputs(None)
        return self.setup(origin.model or None, origin.roi, origin.forced), self.inputs(model)

    def device_names(self) -> dict[str, str]:
        names = {d.id: f"{d.name}, {d.memory_gb:g} GB" + _(" (does not work)") * bool(d.problem) for d in self.devices}
        return {"auto": _("Automatic"), "cpu": "CPU", **names}

    def results_replaced(self) -> None:
        for listener in self.on_results_replaced:
            listener()

    def scan(self, nodes: list[Any]) -> messages.ScanRef:
        """The voxels travel only if the worker does not hold them already."""
        client, key = self.jobs.client, str([volumes.state_of(node) for node in nodes])
        exchange = client.exchange
        channels = [] if key == client.held_scan else [exchange.put_image(volumes.image_of(node)) for node in nodes]
        client.held_scan = key
        return messages.ScanRef(key, channels)

    def wake(self) -> None:
        """Start the worker, and have it get ready while the user chooses."""

        def inspected(answer: Any) -> None:
            if isinstance(answer, messages.Environment):
                self.jobs.environment = answer
                if self.warm() and not self.devices:
                    self.jobs.client.send(messages.ListDevices(), listed)

        def listed(answer: Any) -> None:
            if isinstance(answer, messages.Devices):
                self.devices = answer.devices
                self.changed()

        if not self.jobs.busy and self.jobs.environment and self.jobs.environment.missing:
            self.jobs.restart()  # the training worker may have installed them
        self.jobs.client.send(messages.Inspect(), inspected)

    def warm(self, clicks: bool = False) -> bool:
        ready = self.jobs.environment is not None and not self.jobs.environment.missing
        if ready:
            self.jobs.client.send(messages.Warm(self.setup() if self.model else None, clicks), lambda answer: None)
        return ready

    def close(self) -> None:
        self.listeners.clear()
        for jobs in (self.jobs, self.training):
            jobs.client.close()
