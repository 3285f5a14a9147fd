"""Restoration without a network: demosaic, then take out part of the noise and blur that the merge left."""

import cv2
import numpy as np

from burstfuse.arrays import Array, Floats
from burstfuse.jit import kernel
from burstfuse.merge.tile import MergedTile
from burstfuse.merge.weights import FADE_FROM
from burstfuse.restore.demosaic import demosaic
from burstfuse.restore.denoise import shrink
from burstfuse.restore.deviation import reference_deviation
from burstfuse.restore.roots import PAD_PX, from_roots, pad_cells, to_roots

MARGIN_PX = 24
_MEAN_PX = 8

# How much of a pixel's noise each band is taken to hold, from fine to coarse, and the least gain of any band.
_BRIGHTNESS_BANDS, _LEAST_BRIGHTNESS_GAIN = (1.0, 0.08), 0.3
_COLOUR_BANDS, _LEAST_COLOUR_GAIN = (0.05, 0.06, 0.02), 0.1
# Brightness and two colour axes, on which demosaicked noise is nearly independent.
_TO_OPPONENT = np.array([[0.25, 0.5, 0.25], [0.5, -1, 0.5], [0.35, 0, -0.35]], np.float32)
_FROM_OPPONENT = np.linalg.inv(_TO_OPPONENT)


def restore(tile: MergedTile, gains: Floats) -> Floats:
    """Return a tile's (3, H, W) camera RGB."""
    roots = to_roots(tile, gains)
    variances = [cv2.resize(roots.variance, None, fx=2, fy=2), roots.variance, cv2.pyrDown(roots.variance)]
    planes = demosaic(roots, variances[0])
    _mix(planes.reshape(3, -1), _TO_OPPONENT)
    boost = cv2.resize(pad_cells(1 + 0.5 * np.clip(tile.blur_px2, 0, 1.2)), None, fx=2, fy=2)
    planes[0] = shrink(planes[0], variances, _BRIGHTNESS_BANDS, _LEAST_BRIGHTNESS_GAIN, boost)
    for plane in planes[1:]:
        plane[:] = shrink(plane, variances, _COLOUR_BANDS, _LEAST_COLOUR_GAIN)
    _mix(planes.reshape(3, -1), _FROM_OPPONENT)
    # Beside its clipped areas the reference has no weight, although its darker samples are the best there are.
    faded = (tile.reference.cells[3] > FADE_FROM) & (tile.clipped < 0.5)
    if tile.is_mosaic and faded.any():
        steps, colours = reference_deviation(tile, roots, planes)
        _pull_to_reference(planes, steps[0], colours[0], faded, roots.variance)
    return from_roots(planes, roots, _MEAN_PX)


@kernel
def _pull_to_reference(planes: Floats, steps: Floats, colours: Array, where: Array, variance: Floats) -> None:
    """Darken the pixels that are brighter than their sample by more than noise and demosaicking explain."""
    for y in range(steps.shape[0]):
        for x in range(steps.shape[1]):
            i, j = y + PAD_PX, x + PAD_PX
            own = planes[colours[y, x], i, j]
            if where[y // 2, x // 2] and own > 0:
                gain = np.float32(1.1) + (steps[y, x] + np.sqrt(variance[i // 2, j // 2])) / own
                for colour in range(3):
                    planes[colour, i, j] *= min(max(gain, np.float32(0.2)), np.float32(1))


@kernel
def _mix(planes: Floats, matrix: Floats) -> None:
    (a, b, c), (d, e, f), (g, h, k) = matrix[0], matrix[1], matrix[2]
    first, second, third = planes[0], planes[1], planes[2]
    for i in range(len(first)):
        x, y, z = first[i], second[i], third[i]
        first[i], second[i], third[i] = a * x + b * y + c * z, d * x + e * y + f * z, g * x + h * y + k * z
