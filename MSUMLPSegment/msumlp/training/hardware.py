"""What a training device can do, and the ranks that `torchrun` started."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import distributed

from msumlp.devices import resolve_device
from msumlp.training.planner import Capacity

T = TypeVar("T")
# Nominal voxels per second of the smallest MS-UMLP. They only pick a size: the schedule follows the real clock.
CORE_RATE = {torch.bfloat16: 650e3, torch.float32: 300e3}
GPU_RATE = {"cuda": 25e6, "mps": 3e6}
BYTES_PER_VOXEL = 1200


def compute_dtype(device: str) -> torch.dtype:
    if device.startswith("cuda"):
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    # Without these instructions bfloat16 is emulated, and slower than float32.
    native = device == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.bfloat16 if native else torch.float32


def capacity(device: str, minutes: float) -> Capacity:
    import psutil

    kind = torch.device(device).type
    rate = GPU_RATE.get(kind) or CORE_RATE[compute_dtype(device)] * torch.get_num_threads() ** 0.7
    memory = torch.cuda.mem_get_info(device)[0] if kind == "cuda" else psutil.virtual_memory().total / 3
    return Capacity(rate * 60 * minutes, memory / BYTES_PER_VOXEL, ranks())


def keep_freed_memory() -> None:
    """glibc would hand each step's buffers back to the system, and a tenth of the next step would be page faults."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


def ranks() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def rank() -> int:
    return int(os.environ.get("RANK", 0))


@contextmanager
def process_group(device: str) -> Iterator[None]:
    device = resolve_device(device)
    if device.startswith("cuda"):
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    if ranks() == 1 or distributed.is_initialized():
        yield
        return
    distributed.init_process_group("nccl" if device.startswith("cuda") and distributed.is_nccl_available() else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def as_on_first_rank(value: T) -> T:
    """Ranks must take the same decisions, though their clocks and devices differ."""
    shared = [value]
    if ranks() > 1:
        distributed.broadcast_object_list(shared)
    return shared[0]
