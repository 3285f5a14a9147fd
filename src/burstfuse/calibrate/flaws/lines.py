"""Rows or columns that are dead, offset or too sensitive.

Everything here reads strips that cross the lines, as from `Stack.strips`: (S, 2 periods, lines).
"""

from collections.abc import Iterator
from itertools import pairwise

import cv2
import numpy as np

from burstfuse.calibrate.flaws.defects import DEAD_SHARE, HOT_RATIO
from burstfuse.calibrate.flaws.stack import Stack
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import kernel, rare_kernel
from burstfuse.runtime.lanes import LANES, counting, load, runs, sqrt, store, where

# Lines are judged in this many stretches of their length. A scene differs between them, and the sensor does not.
_STRETCHES = 8
_WEIGHTED, _WEIGHTS = range(2)  # The planes of their sums.
_SHORTEST_DEAD_PX = 96
_MEDIAN_SQUARE = 0.455  # Of a unit normal variable.
_MOST_DEAD_SHARE = 0.02  # More dead lines than this are a fence.
_LEAST_GAIN_ERROR, _MOST_GAIN_ERROR = 0.015, 0.5

_Noise = tuple[np.float32, np.float32, np.float32]  # Shot noise, read variance, and the signal that may be clipped.


def dead_lines(strips: Floats, starts: Array, stack: Stack, length: int) -> Iterator[tuple[int, Array]]:
    """Yield each line that is black or stuck for a long way, with the places along it where it is."""
    verdicts = np.zeros((len(strips), strips.shape[2]), np.float32)
    # Offsets of the size of one frame's read noise are a pattern, and not dead lines.
    shot, _, ceiling = _noise(stack)
    _judge_lines(strips, stack.period, (shot, np.float32(stack.sensor.noise.read_variance), ceiling), verdicts)
    least, bad = max(3, round(_SHORTEST_DEAD_PX * len(starts) / length)), (verdicts > 0).view(np.uint8)
    unbroken = cv2.erode(bad, np.ones((least, 1), np.uint8), borderValue=0)
    lines, bounds = np.flatnonzero(unbroken.any(0)), np.concatenate([[0], starts, [length]])
    for line in lines.tolist() if len(lines) <= max(_MOST_DEAD_SHARE * strips.shape[2], 8) else ():
        # It is bad as far as the next strips in which it is seen to be sound.
        for before, after in pairwise([-1, *np.flatnonzero(verdicts[:, line] < 0), len(starts)]):
            if unbroken[before + 1 : after, line].any():
                yield line, np.arange(bounds[before + 1], bounds[after + 1])


def line_offsets(strips: Floats, stack: Stack) -> Floats:
    """Return each line's fixed offset in signal, or none at all where the lines show no such pattern.

    Offsets are independent from line to line. Their steps, from each line to the next of its colours, are measured
    where the picture is flat, and summed by a Wiener filter that knows how far each step can be trusted.
    """
    period, none = stack.period, np.empty(0, np.float32)
    sums = np.zeros((2, _STRETCHES, strips.shape[2] - period), np.float32)
    _sum_steps(strips, period, _noise(stack), np.float32(stack.sensor.noise.read_variance), sums)
    weighted, weights = sums.astype(np.float64)
    total = weights.sum(0) + 1e-30
    steps, shares = weighted.sum(0) / total, weights / total
    scatter = np.sum((shares * (weighted / (weights + 1e-30) - steps)) ** 2, 0) / (1.01 - np.sum(shares**2, 0))
    doubt = np.minimum(_smooth(np.minimum(np.maximum(scatter, 1 / total), 1), 1.0), 1)
    steps -= _smooth(steps, 24.0)  # A gradient of the scene.

    def likeness(lag: int) -> float:
        return float(np.sin(np.pi / 2 * np.mean(np.sign(steps[lag:] * steps[:-lag]))))

    # A scene is alike in neighbouring lines. Offsets are not, and a step up to one is followed by a step down.
    power = np.median(steps**2) / _MEDIAN_SQUARE - np.median(doubt)
    if power < 1.5 * np.median(doubt) or likeness(1) > 0.25 or likeness(period) > -0.25:
        return none
    # Where part of the picture has stripes from end to end, neighbouring steps are alike beyond chance.
    stripes = np.maximum(_smooth(steps * np.roll(steps, 1), 3.0) - 0.7 * power, 0)
    offsets = np.zeros(strips.shape[2])
    _integrate(steps, 1 / (doubt + 8 * stripes + 0.002 * power), 2 / power, period, offsets)
    return offsets.astype(np.float32)


def line_gains(strips: Floats, starts: Array, stack: Stack, length: int) -> tuple[Floats, Floats]:
    """Return how much too sensitive some sites of some lines are, as autofocus pixels make them.

    Returns:
        The (lines, period) error of each site, or none at all, and its (length,) strength along the lines.
    """
    period, none = stack.period, (np.empty((0, stack.period), np.float32), np.empty(0, np.float32))
    sums = np.zeros((2, _STRETCHES, period, strips.shape[2]), np.float32)
    _sum_bumps(strips, period, _noise(stack), sums)
    weighted, weights = sums
    total = weights.sum(0) + 1e-9
    bumps, doubt = weighted.sum(0) / total, total**-0.5
    site, line = np.nonzero((abs(bumps) > np.maximum(_LEAST_GAIN_ERROR, 5 * doubt)) & (abs(bumps) < _MOST_GAIN_ERROR))
    own = bumps[site, line]

    def share(sites: int, lines: int) -> Array:
        return bumps[(site + sites) % period, np.clip(line + lines, 0, bumps.shape[1] - 1)] / own

    # A line of the scene would show in the line's other colours, and in the lines beside it.
    alone = np.max(np.abs([share(1, 0), share(1, 1) + share(1, -1), share(0, 1) + share(0, -1)]), 0) < 0.5
    # A bump, unlike an edge, makes dips of half its size on both sides.
    dips = np.array([share(0, period), share(0, -period)])
    parts = weighted[:, site, line] / (weights[:, site, line] + 1e-9) / own
    kept = alone & (dips.min(0) > -0.9) & (dips.max(0) < 0.01) & (dips.mean(0) < -0.25) & ((parts > 0.5).sum(0) >= 3)
    # Texture passes all that now and then. A sensor's lines are many and alike, or else the same from end to end.
    kind = 2 * (site * period + line % period) + (own > 0)
    many = np.bincount(kind[kept], minlength=2 * period**2)[kind] >= max(6, len(bumps.T) // 150)
    kept &= many | ((abs(parts - 1).max(0) < 0.35) & (abs(own) > 10 * doubt[site, line]))
    if not kept.any():
        return none
    errors = np.zeros(bumps.T.shape, np.float32)
    errors[line[kept], site[kept]] = own[kept]
    # Autofocus pixels may cover only the middle of the frame.
    evidence = (weights[:, site, line] * own**2)[:, kept]
    strength = (np.sum(parts[:, kept] * evidence, 1) + 25) / (evidence.sum(1) + 25)
    centres = np.interp((np.arange(_STRETCHES) + 0.5) * len(starts) / _STRETCHES, np.arange(len(starts)), starts)
    return errors, np.interp(np.arange(length), centres, strength.clip(0, 3)).astype(np.float32)


def _noise(stack: Stack) -> _Noise:
    return np.float32(stack.noise.shot), np.float32(stack.noise.read_variance), np.float32(stack.ceiling)


def _smooth(values: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(values[None], (0, 1), sigma)[0]


@kernel
def _judge_lines(strips: Floats, period: int, noise: _Noise, verdicts: Floats) -> None:
    """Fill in, for each strip and line, 1 if the line is bad there, -1 if it is sound, and 0 if it could not show."""
    shot, read, ceiling = noise
    starts = runs(period + 1, strips.shape[2] - period - 1)
    for strip in range(len(strips)):
        for x in starts:
            bad = sound = counting(0) * 0
            for row in range(2):
                own = load(strips, (strip, row, x))
                before, after = load(strips, (strip, row, x - period)), load(strips, (strip, row, x + period))
                low, high = min(before, after), max(before, after)
                sigma = sqrt(shot * max(low, 0) + read)
                # How the two lines beside this one stand against their own colour further out.
                left, right = load(strips, (strip, row, x - 1)), load(strips, (strip, row, x + 1))
                beside = left + right - load(strips, (strip, row, x - period - 1))
                beside -= load(strips, (strip, row, x + period + 1))
                stuck = min(own - min(2 * high, ceiling), own - HOT_RATIO * high - 6 * sigma)
                stands_out = max(stuck, min(DEAD_SHARE * low - own, low - own - 4 * sigma))
                is_thin = 0.1 * abs(own - low) + 4 * sigma - abs(beside)
                # Far below black is no light at all, however wide.
                is_bad = max(min(stands_out, is_thin), min(low, 0) - own - 8 * sigma)
                bad += where(is_bad > 0, 1, 0)
                sound += where((stands_out <= 0) & (low > 6 * sigma) & (HOT_RATIO * high < ceiling), 1, 0)
            store(verdicts, (strip, x), where(sound > 0, -1, min(bad, 1)))


@kernel
def _sum_steps(strips: Floats, period: int, noise: _Noise, largest: np.float32, sums: Floats) -> None:
    """Sum, per stretch, the weighted steps from each line to the one a period on, and their weights.

    A step that changes along the line, or whose square is well beyond `largest`, belongs to the scene.
    """
    shot, read, ceiling = noise
    starts = runs(0, sums.shape[2])
    for strip in range(len(strips)):
        stretch = strip * _STRETCHES // len(strips)
        for row in range(period):
            for run, x in enumerate(starts):
                a, b = load(strips, (strip, row, x)), load(strips, (strip, row, x + period))
                c, d = load(strips, (strip, row + period, x)), load(strips, (strip, row + period, x + period))
                step, change = 0.5 * (b - a + d - c), 0.5 * (b - a - d + c)
                level, along = max(0.25 * (a + b + c + d), 0), 0.5 * (a + b - c - d)
                variance = shot * level + read
                outlier = 1 + step * step / (6 * variance + 8 * largest)
                weight = 1 / ((variance + 0.5 * (change * change + along * along)) * outlier * outlier)
                weight = where((counting(x) >= run * LANES) & (level < 0.9 * ceiling), 1.7 * weight, 0)
                store(sums, (_WEIGHTED, stretch, x), load(sums, (_WEIGHTED, stretch, x)) + weight * step)
                store(sums, (_WEIGHTS, stretch, x), load(sums, (_WEIGHTS, stretch, x)) + weight)


@kernel
def _sum_bumps(strips: Floats, period: int, noise: _Noise, sums: Floats) -> None:
    """Sum, per stretch and site, the weighted share by which a line exceeds those a period away, and the weights.

    The weight is high where the scene is flat: across the line, and in the line's next colour.
    """
    shot, read, ceiling = noise
    starts = runs(period, strips.shape[2] - period)
    for strip in range(len(strips)):
        stretch = strip * _STRETCHES // len(strips)
        for row in range(2 * period):
            other, site = row ^ 1, row % period
            for run, x in enumerate(starts):
                before, after = load(strips, (strip, row, x - period)), load(strips, (strip, row, x + period))
                own, level = load(strips, (strip, row, x)), max(0.5 * (before + after), 1e-6)
                theirs = load(strips, (strip, other, x - period)) + load(strips, (strip, other, x + period))
                their_bump = 2 * load(strips, (strip, other, x)) / max(theirs, 1e-6) - 1
                bump, slope = own / level - 1, (after - before) / level
                variance = 1.5 * (shot * level + read) / (level * level)
                weight = 1 / ((variance + 0.25 * slope * slope + their_bump * their_bump) * (1 + 4 * bump * bump))
                usable = (counting(x) >= period + run * LANES) & (max(own, level) < 0.9 * ceiling) & (variance < 0.04)
                weight = where(usable, weight, 0)
                store(sums, (_WEIGHTED, stretch, site, x), load(sums, (_WEIGHTED, stretch, site, x)) + weight * bump)
                store(sums, (_WEIGHTS, stretch, site, x), load(sums, (_WEIGHTS, stretch, site, x)) + weight)


@rare_kernel
def _integrate(steps: Array, trust: Array, prior: float, period: int, offsets: Array) -> None:
    """Minimise the sum of trust * (offsets[x + period] - offsets[x] - steps[x])^2 + prior * offsets[x]^2.

    The equations are tridiagonal, and are solved by one sweep each way.
    """
    diagonal = np.empty(len(offsets))
    for x in range(len(offsets)):
        diagonal[x] = prior
    for x in range(len(steps)):
        diagonal[x], offsets[x] = diagonal[x] + trust[x], offsets[x] - trust[x] * steps[x]
        diagonal[x + period] += trust[x] - trust[x] ** 2 / diagonal[x]
        offsets[x + period] += trust[x] * (steps[x] + offsets[x] / diagonal[x])
    for x in range(len(offsets) - 1, -1, -1):
        offsets[x] = (offsets[x] + (trust[x] * offsets[x + period] if x < len(steps) else 0)) / diagonal[x]
