"""Exact exposure ratios and the true black level, from blocks that show the same part of the scene in two frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from burstfuse.calibrate.blocks import block_grid, block_signals, colour_means
from burstfuse.calibrate.clipping import UNSAFE_FROM
from burstfuse.calibrate.sensor import Sensor
from burstfuse.core.burst import Frame
from burstfuse.runtime.arrays import Array, Floats

_SIDE = 6
_BLOCKS, _BLOCKS_IN_ALL = 12_000, 1_500_000
LEAST_BRACKET_EV = 0.5  # Exposures that are closer than this count as one.
# Shutter times are rounded and lamps flicker, so a rough ratio is worth about this much.
_PRIOR_ERROR = 0.1
# A black level is corrected when it is this many standard errors out, and never by more than this signal.
_BLACK_SIGMAS, _MOST_BLACK_ERROR = 6.0, 0.005
# Blur, flare and changing light move about this share of the shadows' light from one frame to the next.
_STRAY_SHARE = 0.004


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Patches:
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
    noise: Array
    shot: Array
    slip: Array
    seen: Array
    least: float

    def less(self, black_error: Floats) -> "Patches":
        return replace(self, means=self.means - black_error)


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
    blocks = block_signals(frame, inside, _SIDE)
    means = colour_means(frame, blocks)
    counts = (np.bincount(frame.cfa.ravel()) * (_SIDE / period) ** 2).astype(np.float32)
    noise = sensor.noise.variance(means)
    contrast = np.maximum(colour_means(frame, blocks * blocks) - means**2 - noise, 0)
    seen = colour_means(frame, (blocks >= UNSAFE_FROM * sensor.clip.min()).astype(np.float32)) == 0
    seen &= (corners == inside).all(1, keepdims=True) & (means + 2 * np.sqrt(noise) < 0.92 * sensor.clip.min())
    least = frame.development.black if frame.development else -np.inf
    if sensor.floor and sensor.lift:
        means = means - sensor.lift.at(means).astype(np.float32)
        least = sensor.floor.level + sensor.noise.read_variance**0.5
    shot = sensor.noise.shot / counts
    return Patches(means=means, noise=noise / counts, shot=shot, slip=0.2 * contrast, seen=seen, least=least)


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
    usable = patches.seen & other.seen
    ours, theirs, colour = patches.means[usable], other.means[usable], np.nonzero(usable)[1]
    our_variance, their_variance = ((it.noise + it.slip)[usable] for it in (patches, other))
    # Neither a patch's weight nor its use may follow the noise of its residual. This blend does not.
    blend = theirs + rough * their_variance * (ours - rough * theirs) / (our_variance + rough**2 * their_variance)
    clear, offsets = (blend > other.least) & (rough * blend > patches.least), np.zeros(3)
    if clear.sum() < (200 if with_offsets else 6):
        return rough, offsets, np.ones(3)
    ours, theirs, colour, blend = ours[clear], theirs[clear], colour[clear], np.maximum(blend[clear], 0)
    our_variance, their_variance = (
        variance[clear] + it.shot[colour] * (at - np.maximum(means, 0)) + (_STRAY_SHARE * at) ** 2
        for it, variance, means, at in (
            (patches, our_variance, ours, rough * blend),
            (other, their_variance, theirs, blend),
        )
    )
    ratio, prior = rough, 1 / (_PRIOR_ERROR * rough) ** 2
    for _ in range(8):
        variance = our_variance + ratio**2 * their_variance
        residual = ours - np.float64(ratio) * theirs - (offsets[colour] if with_offsets else 0)
        # The best estimate of the other frame's true level, whose noise is uncorrelated with the residual.
        level = theirs + ratio * their_variance * residual / variance
        squared = residual**2 / variance
        weight = 1 / variance / (1 + squared / (16 * max(float(np.median(squared)), 0.5))) ** 2
        normal, pull = np.eye(4), np.zeros(4)
        normal[3, 3] = np.sum(weight * level**2) + prior
        pull[3] = np.sum(weight * level * residual) + prior * (rough - ratio)
        if with_offsets:
            totals, normal[3, :3], pull[:3] = (np.bincount(colour, weight * it, 3) for it in (1, level, residual))
            normal[:3] += np.column_stack([np.diag(totals), normal[3, :3]])
        step = np.linalg.solve(normal, pull)
        ratio, offsets = float(np.clip(ratio + step[3], ratio / 2, ratio * 2)), offsets + step[:3]
    stray = _STRAY_SHARE * np.average(ours, weights=weight) + 0.1 * _STRAY_SHARE * ours.mean()
    return ratio, offsets, np.diag(np.linalg.inv(normal))[:3] + stray**2
