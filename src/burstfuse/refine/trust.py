"""How much a frame's residuals count: the inverse of their noise, plus whatever their neighbours show to be a ghost.

A clean prediction tells motion from aliasing and noise far better than the first pass's noisy reference could.
"""

from typing import NamedTuple

import numpy as np

from burstfuse.merge.running import Traits
from burstfuse.refine.estimate import Estimate
from burstfuse.refine.fit import tolerance
from burstfuse.refine.prediction import BLUR_YY, CHANGES, PREDICTED, SHIFT_X, SHIFT_Y, Samples
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.filters import box_mean
from burstfuse.runtime.jit import kernel, loop
from burstfuse.runtime.lanes import LANES, counting, load, sqrt, store, where

# A cell's measures of its residuals, in units of their tolerance. After the signed sums of red, green and blue come:
# their mean square; the same with a low limit on each; and, in radiance, the mean square of what blur explains.
_SQUARE, _LIMITED, _BLURRED, _MEASURES = range(3, 7)
_MOST_SIGMAS, _MOST_SQUARE = 3.0, 1e4
# For each test: the side of its window in cells, the value that noise reaches, and the cost of each unit above that.
_GHOST_CELLS, _GHOST_NOISE, _GHOST_COST = 3, 1.7, 0.5
_SWAY_CELLS, _SWAY_NOISE, _SWAY_COST = 9, 1.2, 1.5
_TINT_CELLS, _TINT_NOISE, _TINT_COST = 5, 0.1, 4.0
_BLUR_COST = 0.2  # A blurred frame says less about fine detail, even where its blur is known.


class Weighed(NamedTuple):
    """One frame's residuals, as `Samples` lays them out, and per cell:

    Attributes:
        weight: The inverse of their expected squared error.
        trust: The share of its weight that the frame kept.
        misfit: Their mean square, in units of their tolerance.
    """

    residuals: Floats
    weight: Floats
    trust: Floats
    misfit: Floats


def weighed(
    samples: Samples, changes: Floats, estimate: Estimate, frame: Traits, allowed: Floats, strictness: float
) -> Weighed:
    """Return what the (CHANGES, rows, columns) leave unexplained.

    Args:
        allowed: A factor on the weight, from 0 to 1 per cell.
        strictness: With 0, nothing is rejected.
    """
    residuals, weight, *rest = _weigh(samples, changes, estimate.level, estimate.leeway, frame, np.float32(strictness))
    return Weighed(residuals, weight * allowed, *rest)


@kernel
def _weigh(
    samples: Samples, changes: Floats, level: Floats, leeway: Floats, frame: Traits, strictness: np.float32
) -> tuple[Floats, Floats, Floats, Floats]:
    residuals, measures = _measure(samples, changes, leeway, frame)
    misfit, sway = box_mean(measures[_SQUARE], _GHOST_CELLS), box_mean(measures[_LIMITED], _SWAY_CELLS)
    red, green = box_mean(measures[0], _TINT_CELLS), box_mean(measures[1], _TINT_CELLS)
    blue, blurred = box_mean(measures[2], _TINT_CELLS), box_mean(measures[_BLURRED], _GHOST_CELLS)
    weight, trust, planes = np.empty_like(level), np.empty_like(level), len(residuals)
    for row in range(len(level)):
        for x in range(0, level.shape[1], LANES):
            at = row, x
            tint = load(red, at) * load(red, at) + load(green, at) * load(green, at) + load(blue, at) * load(blue, at)
            ghost = max(load(misfit, at) - _GHOST_NOISE, 0)
            excess = _GHOST_COST * ghost * (1 + 0.5 * ghost) + _SWAY_COST * max(load(sway, at) - _SWAY_NOISE, 0)
            excess += _TINT_COST * max(tint * (3 / planes**2) - _TINT_NOISE, 0)
            noise = frame.shot * load(level, at) + frame.read_variance
            error = noise + strictness * excess * (noise + load(leeway, (1, row, x)))
            store(trust, at, noise / error)
            store(weight, at, 1 / (error + _BLUR_COST * load(blurred, at)))
    return residuals, weight, trust, misfit


@loop
def _measure(samples: Samples, changes: Floats, leeway: Floats, frame: Traits) -> tuple[Floats, Floats]:
    """Return the residuals, and the (_MEASURES, rows, columns) of each cell alone."""
    (planes, rows, columns), terms = samples.radiance.shape, samples.terms
    residuals, measures = np.empty_like(samples.radiance), np.empty((_MEASURES, rows, columns), np.float32)
    for row in range(rows):
        for x in range(0, columns, LANES):
            red = green = blue = squares = limited = blurred = counting(0) * 0
            for plane in range(planes):
                blur, expected = counting(0) * 0, load(terms, (plane, PREDICTED, row, x))
                for change in range(SHIFT_Y, SHIFT_X + 1):
                    expected += load(changes, (change, row, x)) * load(terms, (plane, change, row, x))
                for change in range(BLUR_YY, CHANGES):
                    blur += load(changes, (change, row, x)) * load(terms, (plane, change, row, x))
                residual = load(samples.radiance, (plane, row, x)) - expected - blur
                store(residuals, (plane, row, x), residual)
                sigmas = residual / sqrt(tolerance(samples, leeway, frame, plane, row, x))
                cut, colour = min(max(sigmas, -_MOST_SIGMAS), _MOST_SIGMAS), load(samples.colours, (plane, row, x))
                red, green = red + where(colour == 0, cut, 0), green + where(colour == 1, cut, 0)
                blue, blurred = blue + where(colour == 2, cut, 0), blurred + blur * blur
                squares, limited = squares + min(sigmas * sigmas, _MOST_SQUARE), limited + cut * cut
            for measure, value in enumerate((red, green, blue, squares / planes, limited / planes, blurred / planes)):
                store(measures, (measure, row, x), value)
    return residuals, measures
