"""The two networks at the papers' size, beside their literal forms."""

import copy
import sys
from pathlib import Path

import torch

from msumlp.inference.torch_runtime import mixed_precision
from msumlp.labels import default_label
from msumlp.models.card import Channel, InputSpec, ModelCard, NetworkSpec, Window
from msumlp.models.store import Model
from msumlp.models.weights import save_model
from msumlp.networks.registry import build_network
from msumlp.training.hardware import compute_dtype
from timing import median_seconds, report

sys.path.insert(0, str(Path(__file__).parents[1] / "Testing"))
from literal import acc_unet, ms_umlp

LITERAL = {"ms-umlp": ms_umlp.forward, "acc-unet": acc_unet.forward}
PAPER_CARDS = {
    "ms-umlp": ModelCard(
        "ms-umlp",
        NetworkSpec("ms-umlp", (96, 96, 96)),
        InputSpec([Channel("CT", Window(-200, 300, 50, 120))], "anatomical", (2, 2, 2)),
        [default_label(n, n) for n in range(1, 14)],
    ),
    "acc-unet": ModelCard(
        "acc-unet",
        NetworkSpec("acc-unet", (1, 224, 224)),
        InputSpec([Channel(name) for name in ("red", "green", "blue")], "stack", None, True, True, True),
        [default_label(1, 0)],
    ),
}


def untrained(name: str, folder: Path) -> Model:
    torch.manual_seed(0)
    save_model(folder / name, PAPER_CARDS[name], build_network(PAPER_CARDS[name]).state_dict())
    return Model(folder / name, PAPER_CARDS[name])


def tiles_for(card: ModelCard, count: int = 1) -> torch.Tensor:
    return torch.randn(count, len(card.input.channels), *card.network.patch)


def as_written(network: torch.nn.Module) -> torch.nn.Module:
    return copy.deepcopy(network).to(memory_format=torch.contiguous_format)


def literal_inference_seconds(name: str, device: str) -> float:
    network, tile = (
        as_written(build_network(PAPER_CARDS[name])).to(device).eval(),
        tiles_for(PAPER_CARDS[name]).to(device),
    )
    with torch.no_grad():
        return median_seconds(lambda: LITERAL[name](network, tile)[0].sum().item())


def time_training(name: str, device: str, batch: int, repeats: int = 1) -> None:
    """Forward and backward. The literal form is float32, as the papers train; ours is timed in both precisions."""
    fast, tiles = build_network(PAPER_CARDS[name]).to(device), tiles_for(PAPER_CARDS[name], batch).to(device)
    slow = as_written(fast)

    def step(forward: object, dtype: torch.dtype) -> float:
        with mixed_precision(device, dtype):
            loss = sum(output.float().square().mean() for output in forward(tiles))
        loss.backward()
        return loss.item()

    theirs = median_seconds(lambda: step(lambda x: LITERAL[name](slow, x), torch.float32), repeats)
    for dtype in dict.fromkeys((compute_dtype(device), torch.float32)):
        ours = median_seconds(lambda dtype=dtype: step(fast, dtype), repeats)
        report(f"{name} training step, batch {batch}, {dtype}", ours, theirs, "literal")
