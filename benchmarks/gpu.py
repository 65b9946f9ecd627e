"""Checks a GPU against the CPU, trains on it briefly, and times both networks. Needs no data: gpu.py [DEVICE]"""

import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import msumlp
import networks
from msumlp.devices import list_devices, resolve_device
from msumlp.imaging.phantom import heart_phantom
from msumlp.inference.segmenter import Options, open_segmenter
from msumlp.inference.torch_runtime import TorchRuntime
from msumlp.networks.registry import TRAINABLE, build_network
from timing import median_seconds, report, run

sys.path.insert(0, str(Path(__file__).parents[1] / "Testing"))
import samples


def main(device: str) -> None:
    print(*list_devices(), sep="\n")
    image, _ = heart_phantom()
    for model in ("heart-mri", "breast-ultrasound"):
        options = Options(force=True, doubt=True, mirror=True, shortcuts=False)
        there, here = (open_segmenter(model, each).segment(image, options).label_map.array for each in (device, "cpu"))
        agreement = 1 - np.count_nonzero(there != here) / max(np.count_nonzero(here), 1)
        print(f"{model}: {agreement:.2%} of foreground voxels as on the CPU")
        assert agreement > 0.99
    with tempfile.TemporaryDirectory() as work:
        dataset = samples.ball_dataset(Path(work, "balls"), 8)
        for name in TRAINABLE:
            dice = msumlp.train(dataset, Path(work, name), network=name, minutes=0.7, device=device).card.scores.dice
            print(f"{name}: Dice {dice:.3f} on drawn balls after 40 s")
            assert dice > 0.7
    for name, batch in (("ms-umlp", 2), ("acc-unet", 12)):
        card = networks.PAPER_CARDS[name]
        runtime = TorchRuntime(build_network(card), device, card.network.patch)
        tiles = runtime.put(networks.tiles_for(card, runtime.batch).numpy())
        ours = median_seconds(lambda runtime=runtime, tiles=tiles: float(runtime.run(tiles).sum()), 10) / runtime.batch
        report(
            f"{name} patch, in batches of {runtime.batch}",
            ours,
            networks.literal_inference_seconds(name, device),
            "literal",
        )
        if name == "ms-umlp" and find_spec("nnunetv2"):
            theirs = run([sys.executable, Path(__file__).with_name("nnunet_peer.py"), "network", device])
            report(f"{name} patch", ours, float(theirs.split()[-1]), "nnU-Net's network")
        networks.time_training(name, device, batch, repeats=5)


if __name__ == "__main__":
    main(resolve_device(sys.argv[1] if len(sys.argv) > 1 else "cuda:0"))
