"""The names of the planes that the merge keeps per cell, and the levels at which it takes a sample for clipped."""

from burstfuse.calibrate.clipping import UNSAFE_FROM

RED, GREEN, BLUE = range(3)

# A view's cells, after their red, green and blue radiance:
# the highest sample nearby as a share of its clipping level;
# 1 where the frame covers the cell;
# and the blur that bilinear interpolation adds, as a variance per axis.
PEAK, COVERED, RESAMPLING, VIEW_PLANES = range(3, 7)

# The running mean, after its red, green and blue radiance:
# the sum of the frames' weights;
# the mean's noise, as shot * radiance + read variance;
# and the weighted means of the frames' blur, of the radiance at which they clip, and of whether they have clipped.
WEIGHT, SHOT, READ, BLUR, CEILING, CLIPPED, MEAN_PLANES = range(3, 10)

# A frame's weight fades between these shares of its clipping level, which hides a sensor's soft shoulder. The brightest
# of 16 samples decides, so a sample's own noise has little say.
FADE_FROM, FADE_TO = 0.82, UNSAFE_FROM
