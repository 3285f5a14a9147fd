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

MARGIN_PX = 32
_MEAN_PX = 8

# How much of a pixel's noise each band is taken to hold, from fine to coarse, and the least gain of any band.
_BRIGHTNESS_BANDS, _LEAST_BRIGHTNESS_GAIN = (1.0, 0.08), 0.3
_COLOUR_BANDS, _LEAST_COLOUR_GAIN = (0.05, 0.06, 0.02), 0.1
# Brightness and two colour axes, on which demosaicked noise is nearly independent.
_TO_OPPONENT = np.array([[0.25, 0.5, 0.25], [0.5, -1, 0.5], [0.35, 0, -0.35]], np.float32)
_FROM_OPPONENT = np.linalg.inv(_TO_OPPONENT)


def restore(tile: MergedTile, gains: Floats, grain: float = 0.0) -> Floats:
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
    return from_roots(planes, roots, _MEAN_PX, grain)


@kernel
def _pull_to_reference(planes: Floats, steps: Floats, colours: Array, where: Array, variance: Floats) -> None:
    """Darken pixels that outshine their sample, and let no colour fall below all its samples nearby."""
    height, width = steps.shape
    samples, least = np.empty_like(steps), np.empty(3, np.float32)
    for y in range(height):
        for x in range(width):
            samples[y, x] = planes[colours[y, x], y + PAD_PX, x + PAD_PX] + steps[y, x]
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            if where[y // 2, x // 2]:
                i, j = y + PAD_PX, x + PAD_PX
                own, noise = max(planes[colours[y, x], i, j], np.float32(1e-9)), np.sqrt(variance[i // 2, j // 2])
                gain = min(max(np.float32(0.1) + (samples[y, x] + noise) / own, np.float32(0.2)), np.float32(1))
                least[0] = least[1] = least[2] = 1e9
                for row in range(y - 1, y + 2):
                    for column in range(x - 1, x + 2):
                        least[colours[row, column]] = min(least[colours[row, column]], samples[row, column])
                for colour in range(3):
                    # An X-Trans neighbourhood, mirrored at the border, may lack a colour.
                    floor = np.float32(0.9) * least[colour] - noise if least[colour] < 1e8 else np.float32(-1)
                    planes[colour, i, j] = max(gain * planes[colour, i, j], floor)


@kernel
def _mix(planes: Floats, matrix: Floats) -> None:
    (a, b, c), (d, e, f), (g, h, k) = matrix[0], matrix[1], matrix[2]
    first, second, third = planes[0], planes[1], planes[2]
    for i in range(len(first)):
        x, y, z = first[i], second[i], third[i]
        first[i], second[i], third[i] = a * x + b * y + c * z, d * x + e * y + f * z, g * x + h * y + k * z
