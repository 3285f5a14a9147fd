"""Smooth local motion, as detailed as the evidence supports and no more."""

import cv2
import numpy as np

from burstfuse.align.motion import enlarge_nodes
from burstfuse.align.patches import PULL_X, PULL_Y, XX, YY, after_step, solve
from burstfuse.align.pyramid import Level, halve
from burstfuse.runtime.arrays import Floats

# Pooling by (1, 2, 1) counts neighbours at less than full weight, which shrinks the pull's variance by this.
_POOLED_VARIANCE = 0.56
_LOCALLY_SIGNIFICANT = 14.0  # Chi-squared with two degrees of freedom passes this once in a thousand times.
_HALVED_VARIANCE = 0.7  # Halving pools too, and shrinks it by this much more.
_TAPS = np.array([0.5, 1, 0.5], np.float32)


def local_step(level: Level, normal: Floats) -> Floats:
    """Return a (2, rows, columns) correction to the flow, built from broad waves down to single nodes.

    At each wavelength the step is shrunk by how far the pull exceeds what noise alone would give, over the frame
    and on the spot. A tripod burst therefore gets no motion at all, and a clean one gets all its parallax.
    """
    sums = [normal]
    while min(sums[-1].shape[1:]) >= 6:
        sums.append(np.stack([4 * halve(plane) for plane in sums[-1]]))
    step = np.zeros((2, *sums[-1].shape[1:]), np.float32)
    for depth in reversed(range(len(sums))):
        remaining = sums[depth].copy()
        if depth < len(sums) - 1:
            step = enlarge_nodes(step, remaining.shape[1:])
            after_step(remaining, step)
        pooled = np.stack(
            [cv2.sepFilter2D(plane, -1, _TAPS, _TAPS, borderType=cv2.BORDER_CONSTANT) for plane in remaining]
        )
        step += _shrunk_step(pooled, level.scale, _POOLED_VARIANCE * (_HALVED_VARIANCE if depth else 1))
    return step


def _shrunk_step(pooled: Floats, scale: int, null_variance: float) -> Floats:
    # Linearisation holds for about a pixel of this level.
    free = solve(pooled, 1 / scale**2)
    surprise = (free[0] * pooled[PULL_Y] + free[1] * pooled[PULL_X]) / null_variance
    step = free * np.maximum(1 - _LOCALLY_SIGNIFICANT / (surprise + 1e-9), 0)

    information = pooled[YY] + pooled[XX]
    informed = information > 4 / scale**2
    if count := int(informed.sum()):
        # Under noise alone the surprise is chi-squared with two degrees of freedom.
        excess = float(np.minimum(surprise[informed], 12).mean()) - 2 - 9 / np.sqrt(count)
        if excess > 0:
            prior_variance = min(excess * null_variance / float(np.median(information[informed])), scale**2)
            broad = solve(pooled, 1 / prior_variance)
            step = np.where((broad**2).sum(0) > (step**2).sum(0), broad, step)
    return np.clip(step, -scale, scale)
