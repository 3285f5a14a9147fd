"""The network's input channels, by name. Their order is part of `FEATURES_VERSION`.

A pixel plane has a value for each pixel, and so four channels, in the order of a pixel unshuffle. The rest have one
value for each cell.
"""

from itertools import accumulate

# Each feature's number of channels, and the range that the 8-bit network cuts it to.
FEATURES = {
    "fine detail": (12, 3.2),  # Three pixel planes: each colour of the demosaic, less its cell's mean.
    "leftovers": (8, 2.7),  # Two pixel planes: the red and the blue samples, less the demosaic.
    "coverage": (8, 2.25),  # Two pixel planes: the red and the blue weights.
    "reference by pixel": (4, 7),  # One pixel plane: the reference's own sample, less the demosaic.
    "reference by colour": (3, 10),  # The same, summed per cell for each colour.
    "medium detail": (3, 4),  # A cell less the mean of 5 x 5.
    "broad detail": (3, 7),  # That mean less its own mean over 13 x 13.
    "brightness": (3, 2),
    "noise": (1, 1.5),
    "reference noise": (1, 1.5),
    "blur": (1, 2),
    "clipping": (1, 2),  # 1 where all frames clip, and -1 where the reference alone does.
}
# The first channel of each.
(
    FINE,
    LEFTOVERS,
    COVERAGE,
    REFERENCE_BY_PIXEL,
    REFERENCE_BY_COLOUR,
    MEDIUM,
    BROAD,
    BRIGHTNESS,
    NOISE,
    REFERENCE_NOISE,
    BLUR,
    CLIPPING,
    CHANNELS,
) = accumulate((count for count, _ in FEATURES.values()), initial=0)
PIXEL_PLANES = REFERENCE_BY_COLOUR // 4
