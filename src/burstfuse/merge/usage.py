"""How much of each frame went into the result, sampled at one cell in each square of the grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from burstfuse.core.tiles import GRID_PX, Box
from burstfuse.runtime.arrays import Floats

SAMPLED_CELLS = np.s_[:: GRID_PX // 2, :: GRID_PX // 2]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Usage:
    """What the frames gave to a part of the image.

    Attributes:
        shares: Each frame's mean share of a pixel, in the order of `Analysis.used`.
        rejected: (rows, columns), the share of the other frames that disagreement with the reference kept out.
    """

    shares: Floats
    rejected: Floats

    def __repr__(self) -> str:
        return f"<Usage of {len(self.shares)} frames, {self.rejected.mean():.0%} rejected>"

    @classmethod
    def joined(cls, tiles: Sequence[tuple[Box, Usage]], shape: tuple[int, int]) -> Usage:
        """Return the usage of an image from that of its tiles, each with its place."""
        rejected = np.zeros([-(-side // GRID_PX) for side in shape], np.float32)
        for box, usage in tiles:
            rejected[box.grid_slices] = usage.rejected
        areas = [usage.rejected.size for _, usage in tiles]
        return cls(np.average([usage.shares for _, usage in tiles], 0, areas).astype(np.float32), rejected)


class Tally:
    """Counts what each frame gives to one tile."""

    def __init__(self) -> None:
        self._weights: list[Floats] = []
        self._trust: list[Floats] = []

    def add(self, frame: int, weight: Floats, trust: Floats) -> None:
        """Count a frame's weight and trust per cell. Frames come in order, and any may come again."""
        if frame == len(self._weights):
            self._weights.append(np.zeros_like(weight[SAMPLED_CELLS]))
            self._trust.append(np.zeros_like(weight[SAMPLED_CELLS]))
        self._weights[frame] += weight[SAMPLED_CELLS]
        self._trust[frame] += trust[SAMPLED_CELLS]

    def usage(self, box: Box) -> Usage:
        """Return the usage of a box of the tile that starts on the grid."""
        weights, trust = (np.array(planes)[:, *box.grid_slices] for planes in (self._weights, self._trust))
        return Usage((weights / weights.sum(0)).mean((1, 2)), 1 - (trust[1:] if len(trust) > 1 else trust).mean(0))
