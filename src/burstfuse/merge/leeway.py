"""By how much developed pictures may differ before anything has moved.

A camera treats colours, edges and the deepest shadows differently at each exposure, which no one curve undoes.
"""

import numpy as np

from burstfuse.align.cells import BLUE, GREEN, RED
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.jit import rare_kernel

# The share of a cell's brightest colour that is allowed: at equal exposure, for each stop more, and at most.
_EQUAL_SHARE, _SHARE_PER_STOP, _MOST_SHARE = 0.02, 0.07, 0.2


def excused(cells: Floats, mean: Floats, exposure: float, black: float) -> Floats:
    """Return a frame's cells, moved towards the running mean by what development explains.

    Args:
        exposure: The frame's, over the reference's.
        black: The signal below which a picture is as good as black.
    """
    stops = abs(float(np.log2(exposure)))
    share, amount = min(_EQUAL_SHARE + _SHARE_PER_STOP * stops, _MOST_SHARE), min(stops, 1) * black / min(exposure, 1)
    moved = cells.copy()
    _approach(moved.reshape(len(moved), -1), mean.reshape(len(mean), -1), np.float32(share), np.float32(amount))
    return moved


@rare_kernel
def _approach(cells: Floats, mean: Floats, share: np.float32, amount: np.float32) -> None:
    """Move each colour towards the mean by up to share * (the mean's brightest colour) + amount. Planes are flat."""
    for colour in range(3):
        own, known = cells[colour], mean[colour]
        for i in range(len(own)):
            leeway = share * max(mean[RED, i], mean[GREEN, i], mean[BLUE, i], np.float32(0)) + amount
            own[i] -= min(max(own[i] - known[i], -leeway), leeway)
