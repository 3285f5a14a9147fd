"""Wiener shrinkage of a Laplacian pyramid, driven by the merge's own noise and blur maps."""

from collections.abc import Sequence

import cv2
import numpy as np

from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.filters import mirrored
from burstfuse.runtime.jit import kernel
from burstfuse.runtime.lanes import LANES, doubled, load, runs, store

_ROWS = 8
_NO_BOOST = np.empty((0, 0), np.float32)


def shrink(
    plane: Floats, variances: Sequence[Floats], noise: Sequence[float], least: float, boost: Floats = _NO_BOOST
) -> Floats:
    """Return `plane` with each band scaled by the share of its local energy that is not noise.

    Args:
        variances: The noise of one pixel, at half the resolution of each band.
        noise: Each band's share of that noise, from fine to coarse.
        least: The lowest gain. Leaving some grain keeps faint texture and avoids a waxy look.
        boost: Extra gain for the finest band, also at half its resolution. It undoes a small blur.
    """
    if not noise or plane.shape[1] < LANES:
        return plane
    size, out = plane.shape[::-1], np.empty_like(plane)
    coarse = cv2.pyrDown(plane)
    smooth = rest = cv2.pyrUp(coarse, dstsize=size)
    if len(noise) > 1:
        rest = cv2.pyrUp(shrink(coarse, variances[1:], noise[1:], least), dstsize=size)
    _add_band(plane, smooth, rest, variances[0], boost, noise[0], least, out)
    return out


@kernel
def _add_band(
    plane: Floats,
    smooth: Floats,
    rest: Floats,
    variance: Floats,
    boost: Floats,
    noise: float,
    least: float,
    out: Floats,
) -> None:
    """Add to `rest` the band `plane - smooth`, scaled by what its energy over 5 x 5 pixels has beyond noise."""
    height, width = plane.shape
    squares, line = np.empty((_ROWS, width), np.float32), np.empty(width + 4, np.float32)
    starts = runs(0, width)
    for y in range(-4, height):
        ahead = mirrored(y + 2, height)
        for x in starts:
            band = load(plane, (ahead, x)) - load(smooth, (ahead, x))
            store(squares, ((y + 2) % _ROWS, x), band * band)
            if y >= 0:
                sums = band * band
                for step in range(-2, 2):
                    sums += load(squares, ((y + step) % _ROWS, x))
                store(line, (x + 2,), sums)
        if y < 0:
            continue
        line[0], line[1], line[width + 2], line[width + 3] = line[4], line[3], line[width], line[width - 1]
        for x in starts:
            energy = load(line, (x,)) + 1e-30
            for step in range(1, 5):
                energy += load(line, (x + step,))
            gain = max(1 - 25 * noise * doubled(variance, (y // 2, x // 2)) / energy, least)
            if len(boost):
                gain *= doubled(boost, (y // 2, x // 2))
            store(out, (y, x), load(rest, (y, x)) + gain * (load(plane, (y, x)) - load(smooth, (y, x))))
