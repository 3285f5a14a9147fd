"""Green at every pixel of a mosaic, from the green samples alone."""

import numpy as np

from burstfuse.align.cells import GREEN
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import box_mean
from burstfuse.runtime.jit import helper, loop
from burstfuse.runtime.lanes import Lanes, load, runs, store, where

GREEN_REACH = 3


@loop
def interpolated_green(plane: Floats, sites: Array, is_bayer: bool) -> Floats:
    """Interpolate along rows and along columns, and weigh each way by how little green changes that way nearby.

    Where neither way wins, a Bayer mosaic gets the cubic for its diagonal lattice (Kovacevic and Sweldens 2000), which
    keeps more detail than the mean of the two. The outer `GREEN_REACH` pixels are left as they are.
    """
    height, width = plane.shape
    green, changes, starts = plane.copy(), np.zeros((2, height, width), np.float32), runs(1, width - 1)
    for y in range(1, height - 1):
        for x in starts:
            is_missing = abs(load(sites, (y, x)) - GREEN) > 0
            store(changes, (0, y, x), where(is_missing, abs(load(plane, (y - 1, x)) - load(plane, (y + 1, x))), 0))
            store(changes, (1, y, x), where(is_missing, abs(load(plane, (y, x - 1)) - load(plane, (y, x + 1))), 0))
    downs, acrosses, starts = box_mean(changes[0], 3), box_mean(changes[1], 3), runs(GREEN_REACH, width - GREEN_REACH)
    for y in range(GREEN_REACH, height - GREEN_REACH):
        for x in starts:
            (down, has_column), (across, has_row) = _along(plane, sites, y, x, 1, 0), _along(plane, sites, y, x, 0, 1)
            for_row, for_column = load(downs, (y, x)) + 1e-5, load(acrosses, (y, x)) + 1e-5
            for_row, for_column = has_row * for_row * for_row, has_column * for_column * for_column
            share = for_row / max(for_row + for_column, 1e-20)
            estimate = down + share * (across - down)
            if is_bayer:
                near = load(plane, (y - 1, x)) + load(plane, (y + 1, x)) + load(plane, (y, x - 1))
                cubic = (10 / 32) * (near + load(plane, (y, x + 1)))
                for one in (-1, 1):
                    for two in (-2, 2):
                        cubic -= (1 / 32) * (load(plane, (y + one, x + two)) + load(plane, (y + two, x + one)))
                estimate += 4 * share * (1 - share) * (cubic - 0.5 * (down + across))
            store(green, (y, x), where(load(sites, (y, x)) == GREEN, load(plane, (y, x)), estimate))
    return green


@helper
def _along(plane: Floats, sites: Array, y: int, x: int, dy: int, dx: int) -> tuple[Lanes, Lanes]:
    """Return the mean of two opposite neighbours, cubic if the next two are green too; and 1 if they are green."""
    near = (y - dy, x - dx), (y + dy, x + dx)
    far = (y - GREEN_REACH * dy, x - GREEN_REACH * dx), (y + GREEN_REACH * dy, x + GREEN_REACH * dx)
    inner, outer = load(plane, near[0]) + load(plane, near[1]), load(plane, far[0]) + load(plane, far[1])
    bend = where((load(sites, far[0]) == GREEN) & (load(sites, far[1]) == GREEN), inner - outer, 0)
    return 0.5 * inner + (1 / 16) * bend, where((load(sites, near[0]) == GREEN) & (load(sites, near[1]) == GREEN), 1, 0)
