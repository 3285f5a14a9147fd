"""Restoration without a network: demosaic, then take out part of the noise and blur that the merge left."""

import cv2
import numpy as np

from burstfuse.arrays import Floats
from burstfuse.jit import kernel
from burstfuse.merge.tile import MergedTile
from burstfuse.restore.demosaic import demosaic
from burstfuse.restore.denoise import shrink

MARGIN_PX = 24
T = dict(y0=0.5, y1=0.04, c0=0.3, c1=0.2, c2=0.05, ly=0.3, lc=0.05, boost=0.6)


def balancing_gains(mean_rgb: Floats) -> Floats:
    """Return gains that make the scene grey on average. They come from the pixels, so the merge ignores white balance."""
    level = np.maximum(mean_rgb, 1e-6)
    return np.clip(level[1] / level, 0.5, 2.5).astype(np.float32)


def restore(tile: MergedTile, gains: Floats, *, is_mosaic: bool) -> Floats:
    """Return a tile's (3, H, W) camera RGB."""
    height, width = tile.sums.shape[1:]
    half = (width // 2, height // 2)
    level = sum(cv2.resize(plane, half, interpolation=cv2.INTER_AREA) for plane in tile.sums)
    level = cv2.blur(level * np.float32(1 if is_mosaic else 1 / 3), (3, 3))
    variance = (tile.shot * np.maximum(level, 0) + tile.read_variance) * np.float32((gains**2) @ (0.25, 0.5, 0.25))
    variances = [cv2.resize(variance, (width, height)), variance, cv2.pyrDown(variance)]

    if is_mosaic:
        planes = demosaic(tile.sums, tile.weights, gains, variances[0])
    else:
        planes = tile.sums[[1, 0, 2]] * gains[[1, 0, 2], None, None]
        planes[1:] -= planes[0]
    _to_opponent(planes.reshape(3, -1))
    boost = cv2.resize(1 + T["boost"] * np.clip(tile.blur_px2, 0, 1.2), (width, height))
    planes[0] = shrink(planes[0], variances, (T["y0"], T["y1"]), T["ly"], boost)
    for plane in planes[1:]:
        plane[:] = shrink(plane, variances, (T["c0"], T["c1"], T["c2"]), T["lc"])
    _to_rgb(planes.reshape(3, -1), 1 / gains)
    return planes


@kernel
def _to_opponent(planes: Floats) -> None:
    """From green and two colour differences to axes on which demosaicked noise is nearly independent."""
    for i in range(planes.shape[1]):
        red, blue = planes[1, i], planes[2, i]
        planes[0, i] += (red + blue) * np.float32(0.25)
        planes[1, i], planes[2, i] = (red + blue) * np.float32(0.5), (red - blue) * np.float32(0.35)


@kernel
def _to_rgb(planes: Floats, gains: Floats) -> None:
    red, green, blue = gains[0], gains[1], gains[2]
    for i in range(planes.shape[1]):
        luma, magenta, orange = planes[0, i], planes[1, i] * np.float32(0.5), planes[2, i] * np.float32(0.5 / 0.35)
        planes[0, i], planes[1, i], planes[2, i] = (luma + magenta + orange) * red, (luma - magenta) * green, (luma + magenta - orange) * blue
