"""Merge a burst of noisy, shaky, differently exposed RAW frames into one clean HDR image.

    burst = burstfuse.read_burst("frames/")
    burstfuse.fuse(burst).save("out.dng")

`Options` says how to merge and `Finish` how to save. `watch` follows or cancels the work.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from burstfuse.errors import BurstfuseError, Cancelled, InputError, OutputError

if TYPE_CHECKING:
    from burstfuse.align.motion import Motion
    from burstfuse.align.source import FrameAnalysis
    from burstfuse.analysis.result import Analysis
    from burstfuse.analysis.steps import analyse
    from burstfuse.calibrate.flaws.correction import Flaws
    from burstfuse.calibrate.noise import NoiseModel
    from burstfuse.calibrate.sensor import Sensor
    from burstfuse.core.burst import Burst, Camera, Exif, Frame, Header, Lens
    from burstfuse.core.colour import CameraColour
    from burstfuse.core.grid import Area, Grid
    from burstfuse.core.tiles import Box
    from burstfuse.formats.inputs import read_burst
    from burstfuse.formats.read.mosaic import burst_from_arrays
    from burstfuse.image.fused import FusedImage
    from burstfuse.image.placing import View
    from burstfuse.merge.usage import Usage
    from burstfuse.options import Finish, Options
    from burstfuse.pipeline import fuse
    from burstfuse.render.tonemap import ToneMap
    from burstfuse.restore.models import load_model
    from burstfuse.restore.network import Network, Tiling
    from burstfuse.runtime.progress import watch

__version__ = "0.1.0"
__all__ = [
    "Analysis",
    "Area",
    "Box",
    "Burst",
    "BurstfuseError",
    "Camera",
    "CameraColour",
    "Cancelled",
    "Exif",
    "Finish",
    "Flaws",
    "Frame",
    "FrameAnalysis",
    "FusedImage",
    "Grid",
    "Header",
    "InputError",
    "Lens",
    "Motion",
    "Network",
    "NoiseModel",
    "Options",
    "OutputError",
    "Sensor",
    "Tiling",
    "ToneMap",
    "Usage",
    "View",
    "analyse",
    "burst_from_arrays",
    "fuse",
    "load_model",
    "read_burst",
    "watch",
]

# Loaded on first use, so that `burstfuse --help` does not wait for NumPy and Numba.
_HOMES = {
    "align.motion": ("Motion",),
    "align.source": ("FrameAnalysis",),
    "analysis.result": ("Analysis",),
    "analysis.steps": ("analyse",),
    "core.burst": ("Burst", "Camera", "Exif", "Frame", "Header", "Lens"),
    "calibrate.flaws.correction": ("Flaws",),
    "calibrate.noise": ("NoiseModel",),
    "calibrate.sensor": ("Sensor",),
    "core.colour": ("CameraColour",),
    "core.grid": ("Area", "Grid"),
    "image.fused": ("FusedImage",),
    "image.placing": ("View",),
    "formats.inputs": ("read_burst",),
    "merge.usage": ("Usage",),
    "restore.models": ("load_model",),
    "options": ("Finish", "Options"),
    "pipeline": ("fuse",),
    "runtime.progress": ("watch",),
    "formats.read.mosaic": ("burst_from_arrays",),
    "render.tonemap": ("ToneMap",),
    "restore.network": ("Network", "Tiling"),
    "core.tiles": ("Box",),
}


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"burstfuse.{home}"), name)
    raise AttributeError(f"module 'burstfuse' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
