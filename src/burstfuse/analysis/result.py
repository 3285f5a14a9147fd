"""The outcome of analysing a burst."""

from dataclasses import dataclass, replace

import numpy as np

from burstfuse.align.source import FrameAnalysis, Source
from burstfuse.core.burst import Burst
from burstfuse.runtime.arrays import Floats


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class Analysis:
    """What was measured and decided about a burst. It holds none of the samples.

    Attributes:
        frames: In the burst's order.
        mean_rgb: (3,), the scene's mean colour in camera space.
        notes: What the user should be told: guessed metadata, and dropped or odd frames.
    """

    frames: tuple[FrameAnalysis, ...]
    reference: int
    mean_rgb: Floats
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<Analysis of {len(self.frames)} frames, {len(self.used)} used, reference {self.reference}>"

    @property
    def used(self) -> list[int]:
        """The frames to merge, in order: the reference, then the others from the most alike to the least."""

        def distance(index: int) -> tuple[bool, int, int]:
            stops = round(float(np.log2(self.frames[index].exposure)))
            return stops > 0, abs(stops), abs(index - self.reference)

        return sorted((index for index, it in enumerate(self.frames) if not it.dropped), key=distance)

    def is_of(self, burst: Burst) -> bool:
        return [it.frame.fingerprint for it in self.frames] == [frame.fingerprint for frame in burst.frames]

    def sources(self, burst: Burst) -> list[Source]:
        """Return the `used` frames with their samples."""
        sources = {index: Source.of(self.frames[index], burst.frames[index]) for index in self.used}
        if (reference := sources[self.reference]).moving == "remove":
            peers = tuple(sources[index] for index in sorted(sources) if index != self.reference)
            sources[self.reference] = replace(reference, peers=peers)
        return list(sources.values())
