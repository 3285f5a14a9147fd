"""A cell is 2 x 2 sensor pixels. Frames are compared and weighed cell by cell; these are a view's planes of them."""

import numpy as np

from burstfuse.calibrate.clipping import UNSAFE_FROM
from burstfuse.runtime.arrays import Array

RED, GREEN, BLUE = range(3)
# After the colours' radiance come:
# the highest sample nearby, as a share of its clipping level;
# 1 where the frame covers the cell;
# and the blur that bilinear interpolation adds, as a variance per axis.
PEAK, COVERED, RESAMPLING, VIEW_PLANES = range(3, 7)

# The variance of a red, green and blue cell, and of their grey (1, 2, 1), over that of one sample. They are the sums of
# the squared (1, 3, 3, 1) taps that fall on each colour of a Bayer mosaic.
CELL_VARIANCE, GREY_VARIANCE = (0.39, 0.195, 0.39), (20 / 64) ** 2

# A frame's weight fades while `PEAK` goes between these, which hides a sensor's soft shoulder. The brightest of 16
# samples decides, so a sample's own noise has little say.
FADE_FROM, FADE_TO = 0.82, UNSAFE_FROM

_CORRELATION = 0.3  # Of a grey cell's noise with the next cell's.


def interpolated_variance(fraction_yx: Array) -> Array:
    """Return the share of a grey cell's noise that bilinear interpolation leaves, at (2, ...) fractions of a cell."""
    return np.prod(1 - 2 * (1 - _CORRELATION) * fraction_yx * (1 - fraction_yx), 0)
