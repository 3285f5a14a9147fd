"""Take out the faint grain that a network leaves in flat areas, much of it from rounding to 8 bits."""

import numpy as np

from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.filters import around, mirrored
from burstfuse.runtime.jit import helper, kernel
from burstfuse.runtime.lanes import Lanes, doubled, load, runs, store

# Pixel-sized detail of these sizes, in units of the merge's noise, is halved. No burst can show detail so faint.
_GREY_SIGMAS, _COLOUR_SIGMAS = 0.1, 0.3


@kernel
def polished(estimate: Floats, variance: Floats) -> Floats:
    """Return (3, H, W) roots, given the (H/2, W/2) noise that they had."""
    (_, height, width), reds, greens, blues = estimate.shape, estimate[0], estimate[1], estimate[2]
    out, starts = np.empty_like(estimate), runs(0, width)
    for y in range(height):
        for x in starts:
            noise = doubled(variance, (y // 2, x // 2)) + 1e-20
            red, green, blue = _detail(reds, y, x), _detail(greens, y, x), _detail(blues, y, x)
            grey, energy = (red + green + blue) * (1 / 3), (red * red + green * green + blue * blue) * (1 / 3) / noise
            of_grey, of_colour = 1 / (1 + energy * _GREY_SIGMAS**-2), 1 / (1 + energy * _COLOUR_SIGMAS**-2)
            for colour, detail in enumerate((red, green, blue)):
                grain = of_grey * grey + of_colour * (detail - grey)
                store(out, (colour, y, x), load(estimate, (colour, y, x)) - grain)
    return out


@helper
def _detail(plane: Floats, y: int, x: int) -> Lanes:
    """Return a run less its 3 x 3 binomial mean."""
    above, below = _along(plane, mirrored(y - 1, len(plane)), x), _along(plane, mirrored(y + 1, len(plane)), x)
    return load(plane, (y, x)) - (above + 2 * _along(plane, y, x) + below) * (1 / 16)


@helper
def _along(plane: Floats, y: int, x: int) -> Lanes:
    _, _, before, after = around(plane, y, x)
    return before + 2 * load(plane, (y, x)) + after
