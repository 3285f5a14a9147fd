"""Colour that compression has spilt from a bright area onto the dark pixels beside it.

JPEG stores colour at half resolution, as an offset. That of a warm lamp turns its black surroundings deep red, and in
a short frame those stand for the lamp's rim, where all longer frames are clipped.
"""

import cv2
import numpy as np

from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.filters import ramp
from burstfuse.runtime.jit import rare_kernel

_REACH_PX = 7
# A pixel's own colour is kept not at all, and in full, at these shares of the light around it.
_SWAMPED, _SOUND = 0.3, 0.7


def mend_bleeding(radiance: Floats) -> None:
    """Give the pixels of a (3, H, W) window that lie beside far brighter ones the hue of those, in place."""
    around = np.stack([cv2.blur(plane, (_REACH_PX, _REACH_PX)) for plane in radiance])
    _take_hue(radiance.reshape(3, -1), around.reshape(3, -1))


@rare_kernel
def _take_hue(rgb: Floats, around: Floats) -> None:
    """Move each pixel towards `around`, scaled to the pixel's own grey (1, 2, 1). Planes are flat."""
    for i in range(rgb.shape[1]):
        own, wide = rgb[0, i] + 2 * rgb[1, i] + rgb[2, i], around[0, i] + 2 * around[1, i] + around[2, i]
        share = np.float32(own / max(wide, 1e-12))
        if share < _SOUND:
            for colour in range(3):
                borrowed = share * around[colour, i]
                rgb[colour, i] = borrowed + ramp(share, _SWAMPED, _SOUND) * (rgb[colour, i] - borrowed)
