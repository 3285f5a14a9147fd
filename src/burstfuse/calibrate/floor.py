"""Cameras that cut noise off at black, or near it, and so lift the mean of deep shadows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from burstfuse.calibrate.blocks import sample_blocks
from burstfuse.core.burst import Frame
from burstfuse.runtime.arrays import Array, Floats

_SIDE, _BLOCKS = 12, 3000
_HIGHEST_FLOOR = 0.01
_FLOAT_STEP = 1e-6  # Float samples this close count as equal.
_LEAST_PILE = 20
_TABLE_STEPS = 48
_RARELY_CUT = 1.2  # Standard deviations above the floor.

# A unit normal variable with these means, once it is cut off at 0: its mean and mean square.
_Z = np.linspace(-5, 5, 401)
_DENSITY = np.exp(-(_Z**2) / 2) / math.sqrt(2 * math.pi)
_ABOVE = np.array([math.erfc(-z / math.sqrt(2)) / 2 for z in _Z])
_CUT_MEAN = _Z * _ABOVE + _DENSITY
_CUT_SQUARE = (_Z**2 + 1) * _ABOVE + _Z * _DENSITY
_MOST_SKEW = 0.8  # As far as the first term of the Gram-Charlier series holds.


class Floor(NamedTuple):
    """The signal below which a camera records nothing, and the step between its values there."""

    level: float
    step: float


class Lift(NamedTuple):
    """What a floor takes away, tabulated against the mean that is observed: from `first`, by `step`.

    Attributes:
        of_mean: By how much it has raised that mean.
        depth: How far below the floor the samples on it would have been, on average.
    """

    first: float
    step: float
    of_mean: Floats
    depth: Floats

    def at(self, observed: Array) -> Array:
        return np.interp((observed - self.first) / self.step, np.arange(len(self.of_mean)), self.of_mean, right=0)


def find_floor(frames: Sequence[Frame]) -> Floor | None:
    """Return the floor, if there is one: a value on which samples pile up, with next to none below it."""
    signals = sample_blocks(frames, _SIDE, _BLOCKS).ravel()
    unit = _FLOAT_STEP if frames[0].samples.dtype.kind == "f" else 1 / frames[0].range_dn
    values, counts = np.unique(np.rint(signals[signals < _HIGHEST_FLOOR] / unit), return_counts=True)
    # Dead pixels and damaged rows read zero counts, wherever the floor is.
    is_zero = (values * unit < (0.5 - frames[0].black_dn.min()) / frames[0].range_dn) & (values < 0)
    beneath = np.cumsum(counts * ~is_zero) - counts
    piles = (counts[:-1] >= np.maximum(_LEAST_PILE, 1.3 * counts[1:])) & (beneath[:-1] < 0.1 * counts[:-1])
    if piles.any():
        index = np.flatnonzero(piles)[-1]
        return Floor(float(values[index] * unit), float((values[index + 1] - values[index]) * unit))
    # The darkest corner may have escaped the blocks.
    return None if counts[(values < 0) & ~is_zero].any() else Floor(0.0, unit)


def before_cut(mean: Array, variance: Array, skew: Array, floor: Floor) -> Array:
    """Return the means and variances that noises of a known skew had before the cut, and the share that was spared."""
    rows = []
    for height, own_variance, own_skew in zip(mean - floor.level, variance, skew.clip(0, _MOST_SKEW), strict=True):
        cut_mean = _CUT_MEAN - own_skew / 6 * _Z * _DENSITY
        cut_variance = _CUT_SQUARE + own_skew / 3 * _DENSITY - cut_mean**2
        z = np.interp(height / np.sqrt(own_variance), cut_mean / np.sqrt(cut_variance), _Z)
        whole = own_variance / np.interp(z, _Z, cut_variance)
        lift = np.sqrt(whole) * np.interp(z, _Z, cut_mean - _Z)
        rows.append((floor.level + height - lift, whole, np.interp(z, _Z, _ABOVE)))
    return np.array(rows).T


def tabulate_lift(floor: Floor, shot: float, read_variance: float, black: float) -> Lift:
    """Return E[max(x, floor)] - E[x] for a Poisson-Gaussian x whose mean is `black` without light.

    The normal case is corrected for the skew of shot noise (Gram-Charlier) and for whole counts (Euler-Maclaurin).
    """
    light = np.linspace(0, max(floor.level - black, 0) + 4 * math.sqrt(read_variance) + 8 * shot, 4 * _TABLE_STEPS)
    spread = np.sqrt(shot * light + read_variance)
    z = (light + black - floor.level) / spread
    density, skew = np.interp(z, _Z, _DENSITY), shot**2 * light / spread**3
    lift = spread * (np.interp(z, _Z, _CUT_MEAN - _Z) - skew / 6 * z * density) - floor.step**2 / 12 * density / spread
    lift = np.maximum(lift, 0)
    edge = z - floor.step / 2 / spread
    on_floor = np.interp(-edge, _Z, _ABOVE) - skew / 6 * (edge**2 - 1) * np.interp(edge, _Z, _DENSITY)
    # In bright surroundings, a sample on the floor belongs to something darker than they are.
    held = np.minimum(np.arange(len(z)), np.argmax(z > _RARELY_CUT))
    observed = np.maximum.accumulate(light + black + lift)
    means, step = np.linspace(observed[0], observed[-1], _TABLE_STEPS, retstep=True)
    tables = (np.interp(means, observed, it).astype(np.float32) for it in (lift, (lift / (on_floor + 1e-6))[held]))
    return Lift(float(means[0]), max(float(step), 1e-12), *tables)
