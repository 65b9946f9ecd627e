"""The networks a model may name. Importing this module does not import torch.

A network is built as `Network(channels, classes, patch, **options)`. It maps (batch, channels, depth, height, width)
to a list of logits, the full-size ones first, and keeps its class layers in `heads`.
"""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from msumlp.errors import MsumlpError

if TYPE_CHECKING:
    from torch import nn

    from msumlp.models.card import ModelCard

MAX_PARAMETERS = 1_000_000_000


@dataclass(frozen=True)
class NetworkKind:
    title: str
    dimensions: int
    module: str
    class_name: str
    segments: bool = True  # False for a network that only serves corrections


NETWORKS = {
    "ms-umlp": NetworkKind("MS-UMLP", 3, "msumlp.networks.ms_umlp", "MSUMLP"),
    "acc-unet": NetworkKind("ACC-UNet", 2, "msumlp.networks.acc_unet", "ACCUNet"),
    "click-net": NetworkKind("Click network", 2, "msumlp.networks.click_net", "ClickNet", segments=False),
}
TRAINABLE = [name for name, kind in NETWORKS.items() if kind.segments]


def network_kind(name: str) -> NetworkKind:
    if name not in NETWORKS:
        raise MsumlpError(f"There is no network called '{name}'. Choose from: {', '.join(TRAINABLE)}.")
    return NETWORKS[name]


def build_network(card: ModelCard) -> nn.Module:
    """The card's network with fresh weights, in channels-last memory."""
    import torch

    kind = network_kind(card.network.name)
    network_class = getattr(import_module(kind.module), kind.class_name)
    arguments = (len(card.input.channels), len(card.labels) + 1, card.network.patch)
    try:
        with torch.device("meta"):
            size = sum(p.numel() for p in network_class(*arguments, **card.network.options).parameters())
    except (TypeError, ValueError, RuntimeError, IndexError) as error:
        raise MsumlpError(f"The {kind.title} settings of '{card.name}' are not valid: {error}.") from error
    if size > MAX_PARAMETERS:
        raise MsumlpError(f"'{card.name}' asks for {size:,} parameters; the limit is {MAX_PARAMETERS:,}.")
    layout = torch.channels_last_3d if kind.dimensions == 3 else torch.channels_last
    return network_class(*arguments, **card.network.options).to(memory_format=layout)
