"""A model's weights, in the papers' parameterisation. Nothing here unpickles."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from msumlp.errors import MsumlpError
from msumlp.files import replacing, write_text
from msumlp.models.card import CARD_FILE, WEIGHTS_FILE, ModelCard
from msumlp.networks.registry import build_network
from msumlp.records import to_json


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load(path.read_bytes())  # not mapped: Windows cannot replace a mapped file
    except SafetensorError as error:
        raise MsumlpError(f"{path} is cut short or is not a safetensors file. Pickles are never loaded.") from error


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    with replacing(path) as draft:
        draft.write_bytes(save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}))


def load_network(card: ModelCard, folder: Path) -> nn.Module:
    network, weights = build_network(card), read_tensors(folder / WEIGHTS_FILE)
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise MsumlpError(f"{folder / WEIGHTS_FILE} is damaged: some weights are not numbers.")
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise MsumlpError(f"{folder / WEIGHTS_FILE} does not fit the network that {CARD_FILE} describes.") from error
    return network.eval()


def stored_form(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Half precision, for every tensor that it can hold."""
    largest = torch.finfo(torch.half).max
    return {
        name: tensor.half() if tensor.is_floating_point() and tensor.abs().max() < largest else tensor
        for name, tensor in weights.items()
    }


def save_model(folder: Path, card: ModelCard, weights: dict[str, Tensor]) -> None:
    write_tensors(folder / WEIGHTS_FILE, stored_form(weights))
    write_text(folder / CARD_FILE, to_json(card, indent=1) + "\n")
