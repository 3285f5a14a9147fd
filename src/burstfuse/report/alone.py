"""The "before" of a before-and-after picture: the reference frame by itself, with all its noise."""

from collections.abc import Sequence
from dataclasses import replace

from burstfuse.analysis.result import Analysis
from burstfuse.analysis.steps import analyse
from burstfuse.core.burst import Burst
from burstfuse.image.fused import FusedImage
from burstfuse.pipeline import fuse
from burstfuse.render.tonemap import ToneMap


class ReferenceAlone:
    """Measures the frame once, for any number of regions."""

    def __init__(self, burst: Burst, analysis: Analysis) -> None:
        self._burst = Burst(frames=(burst.frames[analysis.reference],))
        self._analysis = analyse(self._burst)

    def developed(self, region: Sequence[int] | None = None, preview: int | None = None) -> FusedImage:
        return fuse(self._burst, analysis=self._analysis, region=region, preview=preview, fast=True, denoise=0)


def without_grain(tones: ToneMap) -> ToneMap:
    """Return a merge's tones for one frame, which has grain of its own."""
    return replace(tones, style=tones.style._replace(grain=0))
