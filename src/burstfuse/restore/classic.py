"""Restoration without a network: demosaic, then take out part of the noise and blur that the merge left."""

import cv2
import numpy as np

from burstfuse.align.cells import FADE_FROM
from burstfuse.merge.tile import MergedTile
from burstfuse.restore.demosaic import demosaic
from burstfuse.restore.denoise import shrink
from burstfuse.restore.deviation import own_colour, reference_deviation
from burstfuse.restore.roots import PAD_PX, from_roots, to_roots
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import kernel
from burstfuse.runtime.lanes import LANES, counting, doubled, load, runs, some, sqrt, store, where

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
    variances = [roots.variance, coarser := cv2.pyrDown(roots.variance), cv2.pyrDown(coarser)]
    planes = demosaic(roots)
    _mix(planes[0], planes[1], planes[2], _TO_OPPONENT, planes)
    boost = 1 + 0.5 * np.clip(roots.blur_px2, 0, 1.2)
    brightness = shrink(planes[0], variances, _BRIGHTNESS_BANDS, _LEAST_BRIGHTNESS_GAIN, boost)
    magenta, orange = (shrink(plane, variances, _COLOUR_BANDS, _LEAST_COLOUR_GAIN) for plane in planes[1:])
    _mix(brightness, magenta, orange, _FROM_OPPONENT, planes)
    # Beside its clipped areas the reference has no weight, although its darker samples are the best there are.
    faded = (tile.reference.peak > FADE_FROM) & (tile.clipped < 0.5)
    if tile.is_mosaic and faded.any():
        steps, sites = reference_deviation(tile, roots, planes)
        _pull_to_reference(planes, steps[0], sites[0], faded.view(np.uint8), roots.variance)
    return from_roots(planes, roots, _MEAN_PX, grain)


@kernel
def _pull_to_reference(planes: Floats, steps: Floats, colours: Array, faded: Array, variance: Floats) -> None:
    """Darken pixels that outshine their sample, and let no colour fall below all its samples nearby."""
    height, width = steps.shape
    samples, starts = np.empty_like(steps), runs(0, width)
    for y in range(height):
        for x in starts:
            store(samples, (y, x), own_colour(planes, load(colours, (y, x)), y, x) + load(steps, (y, x)))
    starts = runs(2, width - 2)
    for y in range(1, height - 1):
        for run, x in enumerate(starts):
            chosen = (doubled(faded, (y // 2, x // 2)) > 0) & (counting(x) >= 2 + run * LANES)
            if not some(chosen):
                continue
            i, j = y + PAD_PX, x + PAD_PX
            own, noise = own_colour(planes, load(colours, (y, x)), y, x), sqrt(doubled(variance, (i // 2, j // 2)))
            gain = min(max(0.1 + (load(samples, (y, x)) + noise) / max(own, 1e-9), 0.2), 1)
            for colour in range(3):
                least = counting(1e9)
                for row in range(y - 1, y + 2):
                    for column in range(x - 1, x + 2):
                        sample = load(samples, (row, column))
                        least = where(load(colours, (row, column)) == colour, min(least, sample), least)
                # An X-Trans neighbourhood, mirrored at the border, may lack a colour.
                floor, value = where(least < 1e8, 0.9 * least - noise, -1), load(planes, (colour, i, j))
                store(planes, (colour, i, j), where(chosen, max(gain * value, floor), value))


@kernel
def _mix(first: Floats, second: Floats, third: Floats, matrix: Floats, out: Floats) -> None:
    """Fill three planes, which may be the given ones, with a matrix times those."""
    for run, at in enumerate(runs(0, first.size)):
        x, y, z = load(first, (0, at)), load(second, (0, at)), load(third, (0, at))
        for plane in range(3):
            mixed = matrix[plane, 0] * x + matrix[plane, 1] * y + matrix[plane, 2] * z
            store(out, (plane, 0, at), where(counting(0) >= run * LANES - at, mixed, load(out, (plane, 0, at))))
