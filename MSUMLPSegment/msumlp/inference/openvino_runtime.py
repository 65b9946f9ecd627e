"""Running a network on the CPU through OpenVINO. Once a model is converted and cached, torch is never imported."""

import hashlib
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from msumlp import networks
from msumlp.files import home_folder, replacing
from msumlp.inference.runtime import Runtime
from msumlp.models.card import WEIGHTS_FILE
from msumlp.models.store import Model, sha256
from msumlp.records import to_json

# Importing OpenVINO would report to Intel. Without this package it uses a stub that sends nothing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino  # noqa: E402

CACHED_MODELS = 16
# bfloat16 moves a few border voxels, which is worth it only where a large network makes the user wait.
BFLOAT16_FROM_BYTES = 16 * 2**20


class OpenVinoRuntime(Runtime):
    def __init__(self, model: Model, exact: bool = False) -> None:
        core = openvino.Core()
        large = (model.folder / WEIGHTS_FILE).stat().st_size >= BFLOAT16_FROM_BYTES
        fast = large and not exact and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        settings = {"INFERENCE_PRECISION_HINT": "bf16" if fast else "f32", "ENABLE_CPU_PINNING": False}
        path = _cache_path(model, f"{settings} {core.get_property('CPU', 'FULL_DEVICE_NAME')}")
        try:
            compiled = core.import_model(path.read_bytes(), "CPU", settings)
        except (OSError, RuntimeError):
            compiled = core.compile_model(_convert(model), "CPU", settings)
            with suppress(OSError):  # a cache that cannot be written only costs time
                _store(path, compiled)
        self._request = compiled.create_infer_request()

    def run(self, tiles: Any) -> Any:
        """The result is valid until the next call."""
        return self._request.infer([np.ascontiguousarray(tiles)], share_inputs=True, share_outputs=True)[0]


def _cache_path(model: Model, machine: str) -> Path:
    sources = [sha256(path) for path in sorted(Path(networks.__file__).parent.glob("*.py"))]
    shape = to_json([model.card.network, len(model.card.input.channels), len(model.card.labels)])
    key = f"{sha256(model.folder / WEIGHTS_FILE)} {shape} {sources} {openvino.__version__} {machine}"
    return home_folder() / "cache" / "openvino" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.blob"


def _convert(model: Model) -> Any:
    import torch

    from msumlp.models.weights import load_network

    network = load_network(model.card, model.folder)
    example = torch.zeros(1, len(model.card.input.channels), *model.card.network.patch)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer warns that shapes become constants, which is the aim
        traced = torch.jit.freeze(torch.jit.trace(network, example, check_trace=False), optimize_numerics=False)
        return openvino.convert_model(traced, example_input=example, input=[list(example.shape)])


def _store(path: Path, compiled: Any) -> None:
    with replacing(path) as draft:
        draft.write_bytes(compiled.export_model().getvalue())
    for old in sorted(path.parent.glob("*.blob"), key=lambda blob: -blob.stat().st_mtime)[CACHED_MODELS:]:
        old.unlink()
