"""The weighted mean, per cell, of the frames that have joined a tile so far."""

from typing import NamedTuple

import numpy as np

from burstfuse.align.cells import FADE_TO, PEAK, RESAMPLING
from burstfuse.align.source import Source
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.jit import helper, loop

# The mean's planes, after its red, green and blue radiance:
# the sum of the frames' weights;
# the mean's noise, as shot * radiance + read variance;
# and the weighted means of the frames' blur, of the radiance at which they clip, and of whether they have clipped.
WEIGHT, SHOT, READ, BLUR, CEILING, CLIPPED, MEAN_PLANES = range(3, 10)


class Traits(NamedTuple):
    """What kernels need to know of a frame, in units of radiance. `ceiling` is where its green clips."""

    shot: np.float32
    read_variance: np.float32
    blur_px2: np.float32
    ceiling: np.float32

    @classmethod
    def of(cls, source: Source) -> Traits:
        return cls(*map(np.float32, (source.noise.shot, source.noise.read_variance, source.blur_px2, source.ceiling)))


@helper
def is_clipped(peak: np.float32) -> np.float32:
    """Return 1 for a cell whose colours are only a lower bound, which is where its weight has faded to nothing."""
    return np.float32(peak > np.float32(FADE_TO))


@loop
def join(mean: Floats, cells: Floats, weight: Floats, frame: Traits) -> None:
    """Add a frame's cells to the running mean in place. All planes are flat.

    With s as the frame's share of the new weight, a mean m becomes m + s (value - m), and its variance v becomes
    (1 - s)^2 v + s^2 (the frame's variance).
    """
    share, one = np.empty(len(weight), np.float32), np.float32(1)
    for i in range(len(weight)):
        mean[WEIGHT, i] += weight[i]
        share[i] = weight[i] / mean[WEIGHT, i]
    for colour in range(3):
        plane, values = mean[colour], cells[colour]
        for i in range(len(share)):
            plane[i] += share[i] * (values[i] - plane[i])
    for plane, variance in ((mean[SHOT], frame.shot), (mean[READ], frame.read_variance)):
        for i in range(len(share)):
            plane[i] = (one - share[i]) ** 2 * plane[i] + share[i] ** 2 * variance
    blur, ceiling, clipped, resampling, peak = mean[BLUR], mean[CEILING], mean[CLIPPED], cells[RESAMPLING], cells[PEAK]
    for i in range(len(share)):
        blur[i] += share[i] * (frame.blur_px2 + resampling[i] - blur[i])
    for i in range(len(share)):
        ceiling[i] += share[i] * (frame.ceiling - ceiling[i])
    for i in range(len(share)):
        clipped[i] += share[i] * (is_clipped(peak[i]) - clipped[i])
