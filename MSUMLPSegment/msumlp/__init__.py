"""Segmentation of medical images with MS-UMLP and ACC-UNet.

Names are imported on first use, so that Slicer's panel can import this package before torch is installed.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from msumlp.api import evaluate, segment, segment_folder, train
    from msumlp.errors import MsumlpError
    from msumlp.models.store import load_model

__version__ = "0.1.0"
__all__ = ["MsumlpError", "evaluate", "load_model", "segment", "segment_folder", "train"]
_HOMES = {"MsumlpError": "msumlp.errors", "load_model": "msumlp.models.store"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'msumlp' has no attribute '{name}'")
    return getattr(import_module(_HOMES.get(name, "msumlp.api")), name)
