"""What the worker needs beyond Slicer's bundled packages, and the build of torch that fits this machine."""

import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass

# By import name. A test holds this to pyproject.toml.
PACKAGES = {
    "torch": "torch>=2.2",
    "scipy": "scipy>=1.11",
    "SimpleITK": "SimpleITK>=2.4",
    "safetensors": "safetensors>=0.4",
    "nibabel": "nibabel>=5.2",
    "PIL": "pillow>=10",
    "pydicom": "pydicom>=3",
    "highdicom": "highdicom>=0.27",
    "openvino": "openvino>=2025.4",
    "psutil": "psutil>=5.9",
    "filelock": "filelock>=3.12",
}
TESTED_TORCH = "torch==2.13.0"
TORCH_BUILDS = "https://download.pytorch.org/whl/"
OTHER_PACKAGES_MB = 70


@dataclass(frozen=True)
class TorchBuild:
    name: str
    download_mb: int
    requirements: tuple[str, ...] = (TESTED_TORCH,)
    index: str | None = None


def torch_build() -> TorchBuild:
    return choose_build(sys.platform, platform.machine(), *_nvidia())


def choose_build(system: str, machine: str, driver_cuda: float, capability: float) -> TorchBuild:
    """`driver_cuda` is the newest CUDA that the driver runs, `capability` that of the card; 0 without them."""
    if system == "darwin":
        if machine == "arm64":
            return TorchBuild("torch for Apple silicon", 110)
        # The last release for Intel Macs, and so for Slicer under Rosetta, predates numpy 2.
        return TorchBuild("torch for Intel Macs", 190, ("torch==2.2.2", "numpy>=1.26.4,<2"))
    if driver_cuda >= 13 and capability >= 7.5:
        return TorchBuild("torch for CUDA 13.0", 2800, index=f"{TORCH_BUILDS}cu130")
    if driver_cuda >= 12 and 5 <= capability < 10:
        return TorchBuild("torch for CUDA 12.6", 3500, index=f"{TORCH_BUILDS}cu126")
    return TorchBuild("torch for the CPU", 210, index=f"{TORCH_BUILDS}cpu")


def _nvidia() -> tuple[float, float]:
    if not (tool := shutil.which("nvidia-smi")):
        return 0, 0
    banner, cards = (
        subprocess.run([tool, *arguments], capture_output=True, text=True, errors="replace", check=False).stdout
        for arguments in ([], ["--query-gpu=compute_cap", "--format=csv,noheader"])
    )
    driver = re.search(r"CUDA (?:UMD )?Version: *(\d+\.\d+)", banner)
    return float(driver[1]) if driver else 0, max(map(float, re.findall(r"(?m)^\d+\.\d+$", cards)), default=0)
