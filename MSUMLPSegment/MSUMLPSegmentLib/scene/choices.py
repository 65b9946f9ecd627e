"""The panel's choices, kept in the module's parameter node and so saved with the scene."""

from collections.abc import Callable
from typing import Any

MODEL = "Model"
DEVICE = "Device"
MIRROR = "Mirror"
ROI = "Roi"
OUTPUT = "Output"


def input_role(channel: int) -> str:
    return f"Input{channel}"


class Choices:
    def __init__(self, parameter_node: Callable[[], Any]) -> None:
        self._parameter_node = parameter_node

    @property
    def node(self) -> Any:
        return self._parameter_node()

    def text(self, name: str) -> str:
        return self.node.GetParameter(name)

    def set_text(self, name: str, value: str) -> None:
        self.node.SetParameter(name, value)

    def node_in(self, role: str) -> Any:
        return self.node.GetNodeReference(role)

    def set_node(self, role: str, node: Any) -> None:
        self.node.SetNodeReferenceID(role, node.GetID() if node else None)
