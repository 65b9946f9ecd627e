"""The devices that can compute. Choosing the CPU does not import torch."""

import os
import platform
import re
import sys
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from msumlp.errors import DeviceError


@dataclass(frozen=True)
class Device:
    id: str
    name: str
    memory_gb: float
    problem: str | None = None  # why it cannot be used


def list_devices() -> list[Device]:
    import psutil
    import torch

    memory = round(psutil.virtual_memory().total / 2**30, 1)
    found = [("cpu", f"{platform.machine()} CPU, {torch.get_num_threads()} threads", memory)]
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        card = torch.cuda.get_device_properties(index)
        found.append((f"cuda:{index}", card.name, round(card.total_memory / 2**30, 1)))
    if torch.backends.mps.is_available():
        found.append(("mps", "Apple GPU", memory))
    return [Device(id, name, gigabytes, _trial(id, name)) for id, name, gigabytes in found]


@cache
def _trial(device: str, name: str) -> str | None:
    """A device that torch calls available may still fail at its first kernel, so run the ones that we need."""
    import torch
    import torch.nn.functional as F

    try:
        ones = torch.ones(1, 2, 4, 4, 4, device=device)
        kernel = torch.ones(2, 2, 2, 2, 2, device=device)
        result = F.conv_transpose3d(F.conv3d(ones, kernel, stride=2), kernel, stride=2)
        if (result @ ones).mean().item() != 128:
            raise RuntimeError("a test computation gave a wrong result")
    except (RuntimeError, AssertionError) as error:
        fix = "Install torch 2.8 or newer" if device == "mps" else "Install a build of torch that supports this card"
        return f"{name} cannot compute ({str(error).splitlines()[0]}). {fix}, or use the CPU."
    return None


def resolve_device(device: str) -> str:
    """`auto` is the first GPU that works, or else the CPU."""
    device = device.strip().lower()
    device = "cuda:0" if device == "cuda" else device
    if not re.fullmatch(r"auto|cpu|mps|cuda:\d+", device):
        raise DeviceError(f"'{device}' is not a device. Use auto, cpu, cuda:N or mps.")
    if device == "cpu" or (device == "auto" and not _may_have_gpu()):
        return "cpu"
    devices = {found.id: found for found in list_devices()}
    if device == "auto":
        usable = [id for id, found in devices.items() if id != "cpu" and not found.problem]
        return usable[int(os.environ.get("LOCAL_RANK", 0)) % len(usable)] if usable else "cpu"
    if device not in devices:
        raise DeviceError(f"The device {device} is not available to this build of torch. Use {' or '.join(devices)}.")
    if problem := devices[device].problem:
        raise DeviceError(problem)
    return device


def _may_have_gpu() -> bool:
    """Importing torch takes longer than segmenting a small scan, so first see whether its build knows any GPU."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    spec = find_spec("torch")
    return bool(spec and spec.origin and any(Path(spec.origin).parent.glob("lib/*torch_[ch][ui][dp]*")))
