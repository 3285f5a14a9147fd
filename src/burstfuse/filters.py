"""Small linear filters."""

from functools import cache

import cv2
import numpy as np

from burstfuse.arrays import Array, Floats


def box_mean(plane: Floats, side: int) -> Floats:
    """Return the mean over a square. This is twice as fast as ``cv2.blur``, which sums in double precision."""
    return cv2.sepFilter2D(plane, -1, _taps(side), _taps(side))


def block_means(image: Array, side: int) -> Array:
    """Return the mean of each whole square of (H, W) or (H, W, C). An axis shorter than `side` makes one block."""
    rows, columns = (max(length // side, 1) for length in image.shape[:2])
    return cv2.resize(image[: rows * side, : columns * side], (columns, rows), interpolation=cv2.INTER_AREA)


@cache
def _taps(side: int) -> Floats:
    return np.full(side, 1 / side, np.float32)
