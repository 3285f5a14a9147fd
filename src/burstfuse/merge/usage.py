"""How much of each frame went into the result, at one spot in every 16 x 16 pixels."""

from dataclasses import dataclass

import numpy as np

from burstfuse.core.tiles import GRID_PX, Box
from burstfuse.runtime.arrays import Floats

SPOTS = np.s_[:: GRID_PX // 2, :: GRID_PX // 2]


@dataclass(frozen=True, slots=True, eq=False)
class Usage:
    """Both are (sources, rows, columns), in the order of `Analysis.sources`.

    Attributes:
        weights: On any scale.
        trust: The share of its full weight that disagreement with the reference left a frame.
    """

    weights: Floats
    trust: Floats

    @classmethod
    def empty(cls, count: int, shape: tuple[int, int]) -> "Usage":
        return cls(*np.zeros((2, count, -(-shape[0] // GRID_PX), -(-shape[1] // GRID_PX)), np.float32))

    def paste(self, tile: "Usage", core: Box, box: Box) -> None:
        """Take over the `core` of a tile that was merged within `box`. Both start on the grid."""
        ours, theirs = ((slice(None), *area.grid_slices) for area in (core, core.within(box)))
        self.weights[ours], self.trust[ours] = tile.weights[theirs], tile.trust[theirs]

    @property
    def shares(self) -> Floats:
        """Each source's mean share of a pixel."""
        return (self.weights / self.weights.sum(0)).mean((1, 2))

    @property
    def rejected(self) -> Floats:
        """The (rows, columns) share of the other frames that disagreement kept out."""
        return 1 - self.trust[1:].sum(0) / (len(self.trust) - 1) if len(self.trust) > 1 else 0 * self.trust[0]
