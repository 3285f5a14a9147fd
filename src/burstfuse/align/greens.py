"""Green at every pixel of a mosaic, from the green samples alone."""

import numpy as np

from burstfuse.align.cells import GREEN
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import helper, loop
from burstfuse.runtime.lanes import Lanes, load, runs, store, where

GREEN_REACH = 3


@loop
def interpolated_green(plane: Floats, sites: Array, is_bayer: bool) -> Floats:
    """Interpolate along rows and along columns, and weigh each way by how little green changes that way.

    The outer `GREEN_REACH` pixels are left unset.
    """
    height, width = plane.shape
    green, starts = np.empty_like(plane), runs(GREEN_REACH, width - GREEN_REACH)
    for y in range(GREEN_REACH, height - GREEN_REACH):
        for x in starts:
            estimate = _among_bayer(plane, y, x) if is_bayer else _among_any(plane, sites, y, x)
            store(green, (y, x), where(load(sites, (y, x)) == GREEN, load(plane, (y, x)), estimate))
    return green


@helper
def _row_share(change_down: Lanes, change_across: Lanes) -> Lanes:
    down, across = change_down * change_down + 1e-10, change_across * change_across + 1e-10
    return down / (down + across)


@helper
def _among_bayer(plane: Floats, y: int, x: int) -> Lanes:
    """Each way is a cubic. Where neither wins, the cubic of green's diagonal lattice (Kovacevic and Sweldens 2000)
    keeps more detail than their mean. It uses the four nearest greens, and the eight a knight's move away."""
    above, below = load(plane, (y - 1, x)), load(plane, (y + 1, x))
    before, after = load(plane, (y, x - 1)), load(plane, (y, x + 1))
    down = (9 / 16) * (above + below) - (1 / 16) * (load(plane, (y - 3, x)) + load(plane, (y + 3, x)))
    across = (9 / 16) * (before + after) - (1 / 16) * (load(plane, (y, x - 3)) + load(plane, (y, x + 3)))
    change_down, change_across, knights = abs(above - below), abs(before - after), above * 0
    for side in range(-1, 2, 2):
        high, low = load(plane, (y - 2, x + side)), load(plane, (y + 2, x + side))
        left, right = load(plane, (y + side, x - 2)), load(plane, (y + side, x + 2))
        beside, upright = load(plane, (y, x + side)), load(plane, (y + side, x))
        change_down += abs(high - beside) + abs(low - beside)
        change_across += abs(left - upright) + abs(right - upright)
        knights += high + low + left + right
    diagonal = (10 / 32) * (above + below + before + after) - (1 / 32) * knights
    share = _row_share(change_down, change_across)
    return down + share * (across - down) + 4 * share * (1 - share) * (diagonal - 0.5 * (down + across))


@helper
def _among_any(plane: Floats, sites: Array, y: int, x: int) -> Lanes:
    """Each way is the mean of two neighbours, and counts only if both are green."""
    above, below = load(plane, (y - 1, x)), load(plane, (y + 1, x))
    before, after = load(plane, (y, x - 1)), load(plane, (y, x + 1))
    share = _row_share(above - below, before - after)
    share = where((load(sites, (y - 1, x)) == GREEN) & (load(sites, (y + 1, x)) == GREEN), share, 1)
    share = where((load(sites, (y, x - 1)) == GREEN) & (load(sites, (y, x + 1)) == GREEN), share, 0)
    return 0.5 * (above + below + share * (before + after - above - below))
