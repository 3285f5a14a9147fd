"""Wiener shrinkage of a Laplacian pyramid, driven by the merge's own noise and blur maps."""

from collections.abc import Sequence

import cv2
import numpy as np

from burstfuse.arrays import Floats
from burstfuse.filters import box_mean
from burstfuse.jit import kernel


def shrink(
    plane: Floats, variances: Sequence[Floats], noise: Sequence[float], least: float, boost: Floats | None = None
) -> Floats:
    """Return `plane` with each band scaled by the share of its local energy that is not noise.

    Args:
        variances: The noise of one pixel, at the resolution of each band.
        noise: Each band's share of that noise, from fine to coarse.
        least: The lowest gain. Leaving some grain keeps faint texture and avoids a waxy look.
        boost: Extra gain for the finest band, which undoes a small blur.
    """
    if not noise:
        return plane
    size = plane.shape[::-1]
    coarse = cv2.pyrDown(plane)
    smooth = cv2.pyrUp(coarse, dstsize=size)
    band = cv2.subtract(plane, smooth)
    energy = box_mean(band * band, 5)
    if len(noise) > 1:
        smooth = cv2.pyrUp(shrink(coarse, variances[1:], noise[1:], least), dstsize=size)
    if boost is not None:
        band = cv2.multiply(band, boost)
    _add_band(
        smooth.ravel(), band.ravel(), energy.ravel(), variances[0].ravel(), np.float32(noise[0]), np.float32(least)
    )
    return smooth


@kernel
def _add_band(
    out: Floats, band: Floats, energy: Floats, variance: Floats, noise: np.float32, least: np.float32
) -> None:
    for i in range(len(out)):
        out[i] += band[i] * max(np.float32(1) - noise * variance[i] / (energy[i] + np.float32(1e-30)), least)
