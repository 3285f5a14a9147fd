"""Smooth local motion, as detailed as the evidence supports and no more."""

import math

import numpy as np

from burstfuse.align.patches import PULL_X, PULL_Y, XX, YY, after_step, solve
from burstfuse.align.pyramid import NO_CEILING, Level, halve_into
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.filters import flat, level_passed_by
from burstfuse.runtime.jit import kernel, loop

# Pooling by (1, 2, 1) counts neighbours at less than full weight, which shrinks the pull's variance by this.
_POOLED_VARIANCE = 0.56
_LOCALLY_SIGNIFICANT = 14.0  # Chi-squared with two degrees of freedom passes this once in a thousand times.
_HALVED_VARIANCE = 0.7  # Halving pools too, and shrinks it by this much more.
_MOST_SURPRISE = 12.0  # What one node can add to the mean.


def local_step(level: Level, normal: Floats) -> Floats:
    """Return a (2, rows, columns) correction to the flow, built from broad waves down to single nodes.

    At each wavelength the step is shrunk by how far the pull exceeds what noise alone would give, over the frame
    and on the spot. A tripod burst therefore gets no motion at all, and a clean one gets all its parallax.
    """
    sums = [normal]
    while min(sums[-1].shape[1:]) >= 6:
        sums.append(_halved(sums[-1]))
    step = np.zeros((2, *sums[-1].shape[1:]), np.float32)
    for depth in reversed(range(len(sums))):
        step = _finer_step(sums[depth], step, level.scale, _POOLED_VARIANCE * (_HALVED_VARIANCE if depth else 1))
    return step


@kernel
def _halved(normal: Floats) -> Floats:
    """Return the sums over about 2 x 2 nodes."""
    half = np.empty((len(normal), (normal.shape[1] + 1) // 2, (normal.shape[2] + 1) // 2), np.float32)
    for plane in range(len(normal)):
        halve_into(normal[plane], np.float32(NO_CEILING), half[plane])
    means = half.ravel()
    for i in range(len(means)):
        means[i] *= np.float32(4)
    return half


@kernel
def _finer_step(normal: Floats, coarse_step: Floats, scale: int, null_variance: float) -> Floats:
    """Return the step of the wavelength before, plus what this one's evidence adds."""
    step, remaining = _enlarged(coarse_step, normal.shape[1:]), normal.copy()
    after_step(remaining, step)
    _add_shrunk_step(_pooled(remaining), scale, null_variance, flat(step))
    return step


@loop
def _enlarged(planes: Floats, shape: tuple[int, ...]) -> Floats:
    """Interpolate linearly onto a grid twice as fine."""
    (count, rows, columns), near, far = planes.shape, np.float32(0.75), np.float32(0.25)
    out, line = np.empty((count, *shape), np.float32), np.empty(columns + 2, np.float32)
    for plane in range(count):
        for y in range(shape[0]):
            other = min(max(y // 2 + 2 * (y % 2) - 1, 0), rows - 1)
            for x in range(columns):
                line[x + 1] = near * planes[plane, y // 2, x] + far * planes[plane, other, x]
            line[0], line[columns + 1] = line[1], line[columns]
            for x in range(shape[1]):
                out[plane, y, x] = near * line[x // 2 + 1] + far * line[x // 2 + 2 * (x % 2)]
    return out


@loop
def _pooled(planes: Floats) -> Floats:
    """Add half of each neighbour along both axes. There are none beyond the edges."""
    (count, rows, columns), half, none = planes.shape, np.float32(0.5), np.zeros(planes.shape[2], np.float32)
    out, line = np.empty_like(planes), np.zeros(columns + 2, np.float32)
    for plane in range(count):
        for y in range(rows):
            above, below = planes[plane, y - 1] if y else none, planes[plane, y + 1] if y + 1 < rows else none
            for x in range(columns):
                line[x + 1] = planes[plane, y, x] + half * (above[x] + below[x])
            for x in range(columns):
                out[plane, y, x] = line[x + 1] + half * (line[x] + line[x + 2])
    return out


@loop
def _add_shrunk_step(pooled: Floats, scale: int, null_variance: float, step: Floats) -> None:
    """Add the longer of two steps: one that is significant on the spot, and one under a prior from the whole frame."""
    # Linearisation holds for about a pixel of this level.
    own, planes, least = flat(solve(pooled, 1 / scale**2)), flat(pooled), 4 / scale**2
    information, count, surprises = np.empty(step.shape[1], np.float32), 0, 0.0
    for i in range(len(information)):
        surprise = (own[0, i] * planes[PULL_Y, i] + own[1, i] * planes[PULL_X, i]) / null_variance
        kept = max(1 - _LOCALLY_SIGNIFICANT / (surprise + 1e-9), 0)
        own[0, i], own[1, i], information[i] = kept * own[0, i], kept * own[1, i], planes[YY, i] + planes[XX, i]
        if information[i] > least:
            count, surprises = count + 1, surprises + min(surprise, _MOST_SURPRISE)
    # Under noise alone the surprise is chi-squared with two degrees of freedom.
    excess, broad = surprises / count - 2 - 9 / math.sqrt(count) if count else 0.0, own
    if excess > 0:
        prior_variance = min(excess * null_variance / level_passed_by(information, count / 2, least), scale**2)
        broad = flat(solve(pooled, 1 / prior_variance))
    for i in range(len(information)):
        is_broad = broad[0, i] ** 2 + broad[1, i] ** 2 > own[0, i] ** 2 + own[1, i] ** 2
        for axis in range(2):
            step[axis, i] += min(max(broad[axis, i] if is_broad else own[axis, i], -scale), scale)
