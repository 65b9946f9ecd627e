"""Train a click network on the mistakes that segmentation models make on their own training data.

A simulated user corrects augmented patches through the product's own corrector, and each slice that the network is
asked about becomes an example. A model does better on its training data than it will elsewhere, so its logits are made
to lean, and briefly trained models are worth adding.
"""

import argparse
import tempfile
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage

from msumlp.correction.corrector import Corrector, Edits
from msumlp.correction.simulated_user import largest_mistake
from msumlp.correction.window import CHANNELS, SIDE, Window
from msumlp.datasets.cases import read_reference
from msumlp.datasets.survey import survey
from msumlp.imaging.grid import Grid, bounding_box
from msumlp.imaging.image import Image, LabelMap
from msumlp.imaging.masks import read_mask, value_counts
from msumlp.imaging.read import read_scan
from msumlp.imaging.resample import resample_labels
from msumlp.imaging.segment_algebra import flattened
from msumlp.inference.torch_runtime import mixed_precision
from msumlp.labels import default_label
from msumlp.models.card import About, Channel, InputSpec, ModelCard, NetworkSpec, Provenance
from msumlp.models.store import load_model
from msumlp.models.weights import load_network, save_model
from msumlp.networks.registry import build_network
from msumlp.training.cache import cache_case
from msumlp.training.hardware import compute_dtype, keep_freed_memory
from msumlp.training.optimizers import learning_rate, make_optimizers
from msumlp.training.patches import PatchSampler
from msumlp.training.recipe import Augmentation, Regimen

DTYPE = compute_dtype("cpu")
REGIMEN = Regimen(24, Augmentation(rotation=0.7, scaling=0.8, stretch=0.5, warp=0.4), foreground_share=1)
EXAMPLES_PER_STEP = 4
LEANING = 1.5  # logits, at most
DRAWN_SHAPE = (48, 64, 64)
rng = np.random.default_rng(0)


@dataclass
class Scene:
    image: np.ndarray
    truth: np.ndarray
    spacing: np.ndarray
    logits: np.ndarray | None
    start: np.ndarray | None = None  # a segmentation from elsewhere, in place of the model's


@dataclass
class KnownMargins:
    logits: np.ndarray
    grid: Grid
    unit: float

    def margin(self, name: str, point: np.ndarray) -> Image:
        number = int(name)
        return Image((self.logits[number] - np.delete(self.logits, number, 0).max(0))[None], self.grid)


class ModelScenes:
    """Patches of a dataset's training cases, each with one of the models' opinions."""

    def __init__(self, dataset: str, models: list[str], folder: Path) -> None:
        opened = [load_model(model) for model in models]
        checked, card = survey(Path(dataset)), opened[0].card
        self.networks, self.spacing = (
            [load_network(m.card, m.folder) for m in opened],
            np.array(card.input.spacing or (1, 1, 1)),
        )
        cases = [facts.case for facts in checked.cases if not facts.case.held_out]
        cached = [
            cache_case(*read_reference(case, checked.classes, False), card, folder / f"{id(self)}-{n}")
            for n, case in enumerate(cases)
        ]
        self.sampler, self.cases = PatchSampler(cached, card, REGIMEN, "cpu", 0), len(cases)

    def __call__(self) -> Scene:
        image, truth = self.sampler.draw(int(rng.integers(2**30)))
        with torch.no_grad(), mixed_precision("cpu", DTYPE):
            logits = self.networks[rng.integers(len(self.networks))](image[None])[0].float()
        knots = rng.normal(0, 0.7, (*logits.shape[:2], 3, 4, 4)) + rng.normal(0, 0.7, (*logits.shape[:2], 1, 1, 1))
        leaning = F.interpolate(logits.new_tensor(knots), logits.shape[2:], mode="trilinear", align_corners=True)
        logits += rng.uniform(0, LEANING) * leaning
        return Scene(image.numpy(), truth.numpy().astype(np.uint8), self.spacing, logits[0].numpy())


class UnguidedScenes:
    """One structure at a time of a scan that no model knows."""

    cases = 1

    def __init__(self, image: str, labels: str) -> None:
        self.image = read_scan(Path(image)).frames[0]
        self.truth = read_mask(Path(labels), self.image.grid).array
        self.boxes = {
            v: bounding_box(self.truth == v, (6, 30, 30)) for v, n in value_counts(self.truth).items() if n > 500
        }

    def __call__(self) -> Scene:
        value = rng.choice(list(self.boxes))
        box, top = self.boxes[value], rng.uniform(200, 1200)
        return Scene(
            self.image.array[0][box].clip(-top, top)[None].astype(np.float32),
            (self.truth[box] == value).view(np.uint8),
            self.image.grid.spacing,
            None,
        )


class DrawnScenes:
    """A lump of even brightness beside another. Real data has few, and without them a click stops filling one."""

    cases = 0

    def __call__(self) -> Scene:
        wanted, other = self._lump(), self._lump()
        image = np.where(wanted, 1, other * rng.uniform(-1, 0.4))
        image = ndimage.gaussian_filter(image, rng.uniform(0, 1)) + rng.normal(0, rng.random() ** 2 / 4, DRAWN_SHAPE)
        beyond = (np.moveaxis(np.indices(DRAWN_SHAPE), 0, -1) - ndimage.center_of_mass(wanted)) @ rng.normal(size=3)
        start = [wanted & False, wanted & (beyond < rng.uniform(-4, 8)), wanted | other][
            rng.choice(3, p=[0.3, 0.5, 0.2])
        ]
        margin = rng.uniform(4, 20) * (ndimage.gaussian_filter(1.0 * (wanted, start)[rng.integers(2)], 0.7) - 0.5)
        logits = np.stack([0 * margin, margin]).astype(np.float32) if rng.random() < 0.6 else None
        return Scene(image[None].astype(np.float32), wanted.view(np.uint8), np.ones(3), logits, start.view(np.uint8))

    def _lump(self) -> np.ndarray:
        centre, radii = rng.uniform(0.35, 0.65, 3) * DRAWN_SHAPE, rng.uniform(5, 16) * rng.uniform(0.7, 1.4, 3)
        distance = np.linalg.norm((np.moveaxis(np.indices(DRAWN_SHAPE), 0, -1) - centre) / radii, axis=-1)
        bumps = ndimage.zoom(rng.normal(0, rng.uniform(0, 0.3), (6, 8, 8)), 8, order=1)
        return distance + bumps < 1


def varied(scene: Scene, inverting: bool) -> tuple[Image, np.ndarray, np.ndarray, np.ndarray | None]:
    """Fine volumes are also seen from other sides and as thick slices, and any image may be inverted."""
    order, step = [0, 1, 2], 1
    if len(scene.truth) > 1 and scene.spacing[0] < 2 * scene.spacing[1]:
        order, step = rng.permutation(3).tolist(), int(rng.choice([1, 1, 3, 4]))

    def view(array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(array.transpose(0, *(axis + 1 for axis in order))[:, ::step])

    truth = view(scene.truth[None])[0]
    grid = Grid.from_lps(truth.shape, np.diag((scene.spacing[order] * [step, 1, 1])[::-1]), np.zeros(3))
    guided = scene.logits is not None and rng.random() < 0.85
    sign = -1 if inverting and rng.random() < 0.25 else 1
    logits = view(scene.logits) if guided else None
    found = logits.argmax(0).astype(np.uint8) if guided else np.zeros_like(truth)
    return (
        Image(view(scene.image) * sign, grid),
        truth,
        found if scene.start is None else view(scene.start[None])[0],
        logits,
    )


def episode(scene: Scene, network: torch.nn.Module, inverting: bool) -> list[np.ndarray]:
    """Examples, each the network's inputs followed by the wanted answer and where that answer counts."""
    (image, truth, found, logits), examples = varied(scene, inverting), []
    grid = image.grid
    labels = [default_label(n, n, str(n)) for n in range(1, max(truth.max(), found.max(), 1) + 1)]
    margins = KnownMargins(logits, grid, float(grid.spacing[1] * rng.uniform(0.8, 1.2))) if logits is not None else None
    edits = Edits.fresh(LabelMap(found, grid, labels).segments())
    for _ in range(rng.integers(3, 7)):
        mistake = largest_mistake(flattened(edits.segments, grid).array, truth, grid)
        if mistake is None:
            break
        wanted, by_hand = (truth == mistake.value) == mistake.including, rng.random() < 0.2

        def decide(
            window: Window, index: int, inputs: np.ndarray, wanted: np.ndarray = wanted, by_hand: bool = by_hand
        ) -> np.ndarray:
            known = window.situation
            plane = known.grid.cropped((slice(index, index + 1), *(slice(0, n) for n in known.grid.shape[1:])))
            answer = window.shrink(resample_labels(wanted, grid, plane)[0])
            counts = window.shrink(~known.settled[index] & ~known.held_back[index])
            examples.append(np.concatenate([inputs[:, 0], [answer, counts]]).astype(np.float16))
            if by_hand and index == window.start:  # teaches it to carry a perfect fix on
                return 8 * answer - 4
            with torch.no_grad(), mixed_precision("cpu", DTYPE):
                result = network(torch.from_numpy(inputs)[None])[0][0, :, 0].float().numpy()
            return result[1] - result[0]

        # People do not always hit the deepest point, and sometimes they scribble.
        inner = np.argwhere(mistake.depth > 0.5 * mistake.depth.max()) + [part.start for part in mistake.box]
        inner = inner[inner[:, 0] == mistake.deepest[0]]
        points = [mistake.deepest[None], rng.choice(inner, 1), np.stack([mistake.deepest, rng.choice(inner)])][
            rng.choice(3, p=[0.7, 0.2, 0.1])
        ]
        edits = Corrector(image, grid, decide, margins).click(
            edits, mistake.value - 1, grid.to_world(points), mistake.including
        )
    return examples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--source", nargs="+", action="append", default=[], metavar="SHARE DATASET MODEL")
    parser.add_argument("--unguided", nargs=3, action="append", default=[], metavar=("SHARE", "IMAGE", "LABELS"))
    parser.add_argument("--drawn", type=float, metavar="SHARE", help="of examples from drawn shapes")
    parser.add_argument("--from", dest="start", help="a click network to go on from")
    parser.add_argument("--one-contrast", action="store_true", help="for one kind of scan: never invert the image")
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--seed", type=int, default=0, help="give a run that goes on from another its own")
    parser.add_argument("--credit", required=True)
    parser.add_argument("--licence", required=True)
    arguments = parser.parse_args()
    rng.bit_generator.state = np.random.PCG64(arguments.seed).state
    keep_freed_memory()
    spec = InputSpec([Channel(name) for name in CHANNELS], "stack", None)
    about = About("Spreads a click's fix.", credit=arguments.credit, licence=arguments.licence)
    card = ModelCard(
        arguments.output.name,
        NetworkSpec("click-net", (1, SIDE, SIDE)),
        spec,
        [default_label(1, 0, "fix")],
        about=about,
    )
    network = load_network(card, Path(arguments.start)) if arguments.start else build_network(card)
    optimizers, began, losses = make_optimizers(network, REGIMEN, DTYPE), time.process_time(), deque(maxlen=200)
    with tempfile.TemporaryDirectory() as folder:
        sources = [ModelScenes(dataset, models, Path(folder)) for _, dataset, *models in arguments.source]
        sources += [UnguidedScenes(image, labels) for _, image, labels in arguments.unguided]
        shares = [float(source[0]) for source in arguments.source + arguments.unguided]
        if arguments.drawn:
            sources.append(DrawnScenes())
            shares.append(arguments.drawn)
        recent, made = deque(maxlen=5000), np.zeros(len(sources))
        for step in range(arguments.steps):
            while made.sum() < 200 + EXAMPLES_PER_STEP * step:
                examples = episode(
                    sources[behind := (made / shares).argmin()](), network.eval(), not arguments.one_contrast
                )
                recent.extend(examples)
                made[behind] += len(examples)
            batch = torch.from_numpy(
                np.stack([recent[n] for n in rng.integers(len(recent), size=REGIMEN.batch)])
            ).float()
            batch = batch.flip([axis for axis in (2, 3) if rng.random() < 0.5])
            with mixed_precision("cpu", DTYPE):
                logits = network.train()((batch := batch.mT if rng.random() < 0.3 else batch)[:, :-2, None])[0][
                    :, :, 0
                ].float()
            loss = 10 * F.binary_cross_entropy_with_logits(logits[:, 1] - logits[:, 0], batch[:, -2], batch[:, -1])
            loss.backward()
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = learning_rate(REGIMEN, step / arguments.steps)
                optimizer.step()
                optimizer.zero_grad()
            losses.append(loss.item())
            if step % 200 == 0 or step == arguments.steps - 1:
                minutes = round((time.process_time() - began) / 60, 1)
                print(f"step {step}, loss {np.mean(losses):.3f}, {minutes} min", flush=True)
                provenance = Provenance(sum(source.cases for source in sources), minutes, step + 1, "CPU")
                save_model(arguments.output, ModelCard(**vars(card) | {"training": provenance}), network.state_dict())


if __name__ == "__main__":
    main()
