"""Starting a network from another model's weights."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from msumlp.errors import MsumlpError
from msumlp.labels import Label, name_key
from msumlp.models.card import ModelCard
from msumlp.models.store import Model
from msumlp.models.weights import load_network


def namesakes(labels: list[Label], unnamed: set[int], start: ModelCard) -> dict[int, Label]:
    """The starting model's label that each unnamed value may be."""
    if unnamed and len(labels) == len(start.labels) == 1:
        return {labels[0].value: start.labels[0]}
    taken = {name_key(label.name) for label in labels}
    return {old.value: old for old in start.labels if old.value in unnamed and name_key(old.name) not in taken}


def inherited_labels(labels: list[Label], by_value: dict[int, Label], start: ModelCard) -> list[Label]:
    """Labels take the starting model's colours and codes, by name or as `by_value` says."""
    by_name = {name_key(label.name): label for label in start.labels}
    return [replace(by_value.get(new.value) or by_name.get(name_key(new.name), new), value=new.value) for new in labels]


def matching_classes(card: ModelCard, start: ModelCard, renamed: dict[str, str]) -> dict[int, int]:
    """The starting model's class for each new class that has one."""
    old_names, new_names = ([name_key(label.name) for label in c.labels] for c in (start, card))
    becomes = {name_key(old): name_key(new) for old, new in renamed.items()}
    for old, new in becomes.items():
        if old not in old_names or new not in new_names:
            raise MsumlpError(f"Cannot rename '{old}' to '{new}': the model has {old_names}, the dataset {new_names}.")
    old_classes = {becomes.get(name, name): number for number, name in enumerate(old_names, 1)}
    return {number: old_classes[name] for number, name in enumerate(new_names, 1) if name in old_classes}


@torch.no_grad()
def transfer_weights(network: nn.Module, card: ModelCard, start: Model, renamed: dict[str, str]) -> list[str]:
    """Copy what fits into `network`, and say what that was."""
    old_weights = load_network(start.card, start.folder).state_dict()
    classes = {0: 0, **matching_classes(card, start.card, renamed)}
    parameters, reused = dict(network.named_parameters()), 0
    first_layer = next(iter(parameters))
    for name, new in network.state_dict().items():
        old, copied = old_weights[name], 0
        if name.startswith("heads."):
            if name.endswith("bias"):
                new.fill_(old.min())  # a new class starts out rare
            new[list(classes)] = old[list(classes.values())]
            copied = new[list(classes)].numel()
        elif name == first_layer and old.shape[0] == new.shape[0]:
            new.copy_(_for_new_channels(old, start.card, card))
            copied = min(old.numel(), new.numel())
        elif old.shape == new.shape:
            new.copy_(old)
            copied = new.numel()
        reused += copied * (name in parameters)
    share = reused / sum(parameter.numel() for parameter in parameters.values())
    kept = [label.name for number, label in enumerate(card.labels, 1) if number in classes]
    fresh = [label.name for label in card.labels if label.name not in kept]
    lines = [f"Reused {int(share * 10000) / 100:g}% of the weights of '{start.card.name}'."]
    lines.append(f"Labels kept: {', '.join(kept) or 'none'}. New: {', '.join(fresh) or 'none'}.")
    if len(card.input.channels) != len(start.card.input.channels):
        lines.append(
            f"The first layer was adapted from {len(start.card.input.channels)} to {len(card.input.channels)} channels."
        )
    return lines


def _for_new_channels(weight: Tensor, start: ModelCard, card: ModelCard) -> Tensor:
    """Arranged so that the network at first answers as it did: added channels start at zero."""
    old, new = ([name_key(channel.name) for channel in c.input.channels] for c in (start, card))
    if start.input.colour != card.input.colour:
        return weight.sum(1, keepdim=True).repeat_interleave(len(new), 1) / len(new)
    by_name = {n: old.index(name) for n, name in enumerate(new) if old.count(name) == 1}
    sources = by_name or {n: n for n in range(min(len(old), len(new)))}
    adapted = weight.new_zeros(len(weight), len(new), *weight.shape[2:])
    adapted[:, list(sources)] = weight[:, list(sources.values())]
    return adapted
