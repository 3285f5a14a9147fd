"""Small linear filters on float32 planes."""

from functools import cache

import cv2
import numpy as np

from burstfuse.arrays import Floats


def box_mean(plane: Floats, side: int) -> Floats:
    """Return the mean over a square. This is twice as fast as ``cv2.blur``, which sums in double precision."""
    return cv2.sepFilter2D(plane, -1, _taps(side), _taps(side))


@cache
def _taps(side: int) -> Floats:
    return np.full(side, 1 / side, np.float32)
