"""`msumlp models` and `msumlp devices`"""

import sys
from argparse import Namespace
from dataclasses import asdict, replace

from msumlp.cli.terminal import say, show_progress
from msumlp.devices import list_devices
from msumlp.models import store
from msumlp.models.card import ModelCard
from msumlp.networks.registry import NETWORKS
from msumlp.records import to_json


def models(arguments: Namespace) -> None:
    found, problems = store.list_models()
    for problem in problems:
        print(problem, file=sys.stderr)
    if arguments.json:
        cards = [
            asdict(_brief(m.card)) | {"name": name, "folder": str(m.folder), "bundled": m.bundled}
            for name, m in found.items()
        ]
        print(to_json(cards, indent=1))
        return
    for name, model in found.items():
        card = model.card
        say(f"{name} ({NETWORKS[card.network.name].title})", f"  {card.about.purpose}")
        say(
            f"  Segments: {', '.join(label.name for label in card.labels)}",
            f"  {card.score_text}. Licence: {card.about.licence}",
        )


def _brief(card: ModelCard) -> ModelCard:
    return replace(card, training=replace(card.training, fingerprints=[])) if card.training else card


def add(arguments: Namespace) -> None:
    from msumlp.models.sources import add_model

    say(f"Added '{add_model(arguments.source, arguments.sha256, arguments.name, show_progress).folder.name}'.")


def export(arguments: Namespace) -> None:
    say(f"Wrote {arguments.zip}, with SHA-256 {store.export_model(store.load_model(arguments.model), arguments.zip)}")


def remove(arguments: Namespace) -> None:
    store.remove_model(arguments.name)
    say(f"Removed '{arguments.name}'.")


def devices(arguments: Namespace) -> None:
    found = list_devices()
    if arguments.json:
        print(to_json(found, indent=1))
    else:
        say(*(f"{d.id:8}{d.name}, {d.memory_gb:g} GB: {d.problem or 'works'}" for d in found))
