"""From one grid to another."""

import cv2
import numpy as np

from burstfuse.core.grid import Grid
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.parallel import parallel_map


def resampled(planes: Floats, source: Grid, target: Grid) -> Floats:
    """Return (C, H, W) planes on a grid whose edges lie between the pixels of their own."""
    part = planes[:, *source.pixels_of(target.area).slices]
    if part.shape[1:] == target.shape:
        return np.ascontiguousarray(part)
    kind = cv2.INTER_AREA if target.scale < source.scale else cv2.INTER_LINEAR
    return np.stack(parallel_map(lambda plane: cv2.resize(plane, target.shape[::-1], interpolation=kind), part))
