"""Merge a burst of noisy, shaky, differently exposed RAW frames into one clean HDR image."""

from importlib import import_module
from typing import TYPE_CHECKING

from burstfuse.errors import BurstfuseError, InputError, OutputError

if TYPE_CHECKING:
    from burstfuse.analysis import Analysis, analyse
    from burstfuse.burst import Burst
    from burstfuse.image import FusedImage
    from burstfuse.models import load_model
    from burstfuse.pipeline import fuse
    from burstfuse.read import burst_from_arrays, read_burst
    from burstfuse.settings import Finish

__version__ = "0.1.0"
__all__ = [
    "Analysis",
    "Burst",
    "BurstfuseError",
    "Finish",
    "FusedImage",
    "InputError",
    "OutputError",
    "analyse",
    "burst_from_arrays",
    "fuse",
    "load_model",
    "read_burst",
]

# Loaded on first use, so that `burstfuse --help` does not wait for NumPy and Numba.
_HOMES = {
    "Analysis": "analysis",
    "analyse": "analysis",
    "Burst": "burst",
    "Finish": "settings",
    "FusedImage": "image",
    "fuse": "pipeline",
    "load_model": "models",
    "burst_from_arrays": "read",
    "read_burst": "read",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'burstfuse' has no attribute {name!r}")
    return getattr(import_module(f"burstfuse.{_HOMES[name]}"), name)
