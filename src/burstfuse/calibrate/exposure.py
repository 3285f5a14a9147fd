"""Exact exposure ratios and the true black level, from blocks that show the same part of the scene in two frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from burstfuse.calibrate.blocks import block_grid, block_signals, colour_moments
from burstfuse.calibrate.clipping import UNSAFE_FROM
from burstfuse.calibrate.sensor import Sensor
from burstfuse.core.burst import Frame
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import level_passed_by
from burstfuse.runtime.jit import kernel

_SIDE = 6
_BLOCKS, _BLOCKS_IN_ALL = 12_000, 1_500_000
LEAST_BRACKET_EV = 0.5  # Exposures that are closer than this count as one.
# Shutter times are rounded and lamps flicker, so a rough ratio is worth about this much.
_PRIOR_ERROR = 0.1
# A black level is corrected when it is this many standard errors out, and never by more than this signal.
_BLACK_SIGMAS, _MOST_BLACK_ERROR = 6.0, 0.005
# Blur, flare and changing light move about this share of the shadows' light from one frame to the next.
_STRAY_SHARE = 0.004
_NO_LEAST = -1e30
_SETTLED = 2e-5  # A fit ends at a step of this share.
# The rows of `_pairs`.
_OURS, _THEIRS, _OUR_VARIANCE, _THEIR_VARIANCE, _COLOUR, _ROWS = range(6)
_RATIO = 3  # Among the unknowns, it follows the three offsets.


class Patches(NamedTuple):
    """Patches of the scene in one frame. Arrays are (B, 3).

    Attributes:
        means: Signal, without the lift of a floor.
        noise: The variance of a mean.
        shot: (3,), how that variance grows with the signal.
        slip: The variance that a mean gains by being taken up to a period from its place.
        seen: The patch is in the frame, and not clipped.
        least: The signal below which a floor hides too much of the noise.
    """

    means: Floats
    noise: Floats
    shot: Floats
    slip: Floats
    seen: Array
    least: float

    def less(self, black_error: Floats) -> Patches:
        return self._replace(means=self.means - black_error)


def patch_centres(reference: Frame, count: int) -> Array:
    """Return the (B, 2) positions (y, x) at which the exposures of `count` frames are compared."""
    return block_grid(reference, _SIDE, min(_BLOCKS, _BLOCKS_IN_ALL // count)) + (_SIDE - 1) / 2


def measure_patches(frame: Frame, sensor: Sensor, centres_yx: Array) -> Patches:
    """Measure the blocks next to the given positions in this frame."""
    period = frame.period
    # Rounded at random: if all blocks slipped the same way, a gradient across the scene would pass for exposure.
    dither = np.random.default_rng(0).uniform(0.01, 0.99, centres_yx.shape)
    corners = np.floor((centres_yx - (_SIDE - 1) / 2) / period + dither).astype(int) * period
    inside = np.clip(corners, 0, (np.array(frame.shape) - _SIDE) // period * period)
    means, squares, peaks = colour_moments(frame, block_signals(frame, inside, _SIDE))
    counts = (np.bincount(frame.cfa.ravel()) * (_SIDE / period) ** 2).astype(np.float32)
    noise = sensor.noise.variance(means)
    contrast = np.maximum(squares - means**2 - noise, 0)
    seen = peaks < UNSAFE_FROM * sensor.clip.min()
    seen &= (corners == inside).all(1, keepdims=True) & (means + 2 * np.sqrt(noise) < 0.92 * sensor.clip.min())
    least = frame.development.black if frame.development else _NO_LEAST
    if sensor.floor and sensor.lift:
        means = means - sensor.lift.at(means).astype(np.float32)
        least = sensor.floor.level + sensor.noise.read_variance**0.5
    planes = means, noise / counts, sensor.noise.shot / counts, 0.2 * contrast
    means, noise, shot, slip = (np.asarray(it, np.float32) for it in planes)
    return Patches(means=means, noise=noise, shot=shot, slip=slip, seen=seen, least=float(least))


def exposure_ratio(patches: Patches, other: Patches, rough: float) -> float:
    """Return the exposure of `patches` over that of `other`."""
    return _fit(patches, other, rough, with_offsets=False)[0]


def black_error(pairs: Sequence[tuple[Patches, Patches, float]]) -> Floats:
    """Return the (3,) signal that frames have without light, given pairs of them with their rough ratios.

    An error b makes one frame's signal r times the other's plus b (1 - r), so only a bracket shows it. It is believed
    where it is far beyond its uncertainty, and all pairs agree on it.
    """
    errors, variances = [], []
    for patches, other, rough in pairs:
        ratio, offsets, variance = _fit(patches, other, rough, with_offsets=True)
        if abs(np.log2(ratio)) > LEAST_BRACKET_EV:
            errors.append(offsets / (1 - ratio))
            variances.append(variance / (1 - ratio) ** 2)
    if not errors:
        return np.zeros(3, np.float32)
    weights = 1 / np.array(variances)
    each, common = np.average(errors, 0, weights), np.average(errors, weights=weights)
    found = each if np.sum((each - common) ** 2 * weights.sum(0)) > _BLACK_SIGMAS**2 else np.full(3, common)
    discord = max(float(np.mean((errors - found) ** 2 * weights)), 1)
    believed = np.sum(found**2 * weights) > _BLACK_SIGMAS**2 * discord and abs(found).max() < _MOST_BLACK_ERROR
    return (found * believed).astype(np.float32)


def _fit(patches: Patches, other: Patches, rough: float, *, with_offsets: bool) -> tuple[float, Array, Array]:
    """Fit patches = ratio * other + offset of the colour, robustly and with noise in both.

    Returns:
        The ratio, the (3,) offsets, and their variances.
    """
    pairs, offsets = _pairs(patches, other, rough), np.zeros(3)
    if pairs.shape[1] < (200 if with_offsets else 6):
        return rough, offsets, np.ones(3)
    ratio, prior, free = rough, 1 / (_PRIOR_ERROR * rough) ** 2, slice(0 if with_offsets else _RATIO, None)
    for _ in range(8):
        normal, pull, mean = _normal_equations(pairs, ratio, offsets)
        normal[_RATIO, _RATIO] += prior
        pull[_RATIO] += prior * (rough - ratio)
        step = np.zeros(_RATIO + 1)
        step[free] = np.linalg.solve(normal[free, free], pull[free])
        ratio, offsets = min(max(ratio + float(step[_RATIO]), ratio / 2), ratio * 2), offsets + step[:_RATIO]
        if abs(step[_RATIO]) < _SETTLED * ratio and abs(step[:_RATIO]).max() < _SETTLED * abs(mean):
            break
    stray = _STRAY_SHARE * (mean + 0.1 * pairs[_OURS].mean())
    return ratio, offsets, np.diag(np.linalg.inv(normal))[:_RATIO] + stray**2 if with_offsets else np.ones(3)


@kernel
def _pairs(patches: Patches, other: Patches, rough: float) -> Floats:
    """Return the (`_ROWS`, count) means that both frames measure well, one for each patch and colour."""
    out, count = np.empty((_ROWS, patches.means.size), np.float32), 0
    for patch in range(len(patches.means)):
        for colour in range(3):
            at = patch, colour
            ours, our_variance = patches.means[at], patches.noise[at] + patches.slip[at]
            theirs, their_variance = other.means[at], other.noise[at] + other.slip[at]
            # Neither a patch's weight nor its use may follow the noise of its residual. This blend does not.
            blend = theirs + rough * their_variance * (ours - rough * theirs) / (
                our_variance + rough**2 * their_variance
            )
            if patches.seen[at] and other.seen[at] and blend > other.least and rough * blend > patches.least:
                level = max(blend, 0)
                our_variance += (
                    patches.shot[colour] * (rough * level - max(ours, 0)) + (_STRAY_SHARE * rough * level) ** 2
                )
                their_variance += other.shot[colour] * (level - max(theirs, 0)) + (_STRAY_SHARE * level) ** 2
                out[_OURS, count], out[_THEIRS, count], out[_COLOUR, count] = ours, theirs, colour
                out[_OUR_VARIANCE, count], out[_THEIR_VARIANCE, count] = our_variance, their_variance
                count += 1
    return out[:, :count].copy()


@kernel
def _normal_equations(pairs: Floats, ratio: float, offsets: Array) -> tuple[Array, Array, float]:
    """Return those of a step in the offsets and the ratio, with outliers played down; and our weighted mean."""
    count = pairs.shape[1]
    residuals, per_variance, squares = np.empty(count), np.empty(count), np.empty(count, np.float32)
    for i in range(count):
        per_variance[i] = 1 / (pairs[_OUR_VARIANCE, i] + ratio**2 * pairs[_THEIR_VARIANCE, i])
        residuals[i] = pairs[_OURS, i] - ratio * pairs[_THEIRS, i] - offsets[np.uint64(pairs[_COLOUR, i])]
        squares[i] = residuals[i] ** 2 * per_variance[i]
    per_outlier = 1 / (16 * level_passed_by(squares, count / 2, 0.5))
    normal, pull, weights, mean = np.zeros((_RATIO + 1, _RATIO + 1)), np.zeros(_RATIO + 1), 0.0, 0.0
    for colour in range(3):
        total = levels = level_squares = steps = products = 0.0
        for i in range(count):
            weight = (pairs[_COLOUR, i] == colour) * per_variance[i] / (1 + squares[i] * per_outlier) ** 2
            # The best estimate of the other frame's true level, whose noise is uncorrelated with the residual.
            level = pairs[_THEIRS, i] + ratio * pairs[_THEIR_VARIANCE, i] * residuals[i] * per_variance[i]
            total, levels, level_squares = total + weight, levels + weight * level, level_squares + weight * level**2
            steps, products = steps + weight * residuals[i], products + weight * level * residuals[i]
            mean += weight * pairs[_OURS, i]
        normal[colour, colour], pull[colour], weights = 1 + total, steps, weights + total
        normal[colour, _RATIO] = normal[_RATIO, colour] = levels
        normal[_RATIO, _RATIO] += level_squares
        pull[_RATIO] += products
    return normal, pull, mean / weights
