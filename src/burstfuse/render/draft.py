"""Colours for a preview, whose reduction takes the place of restoration."""

import cv2
import numpy as np

from burstfuse.merge.tile import MergedTile
from burstfuse.runtime.arrays import Floats

# By the pattern's period, the side of a square that holds all three colours even at the image's edge.
_SIDES_PX = {2: 3, 6: 5}


def draft(tile: MergedTile, period: int) -> Floats:
    """Return a tile's (3, H, W) camera RGB: each colour's weighted mean of the samples around a pixel."""
    rgb, size = np.empty_like(tile.sums), (_SIDES_PX[period],) * 2
    for plane, sums, weights in zip(rgb, tile.sums, tile.weights, strict=True):
        total = cv2.GaussianBlur(weights, size, 0) + np.finfo(np.float32).tiny
        np.divide(cv2.GaussianBlur(sums, size, 0), total, out=plane)
    return rgb
