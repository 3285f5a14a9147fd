"""Exact exposure ratios, from blocks that show the same part of the scene in two frames."""

from dataclasses import dataclass

import numpy as np

from burstfuse.arrays import Array, Floats
from burstfuse.burst import Frame
from burstfuse.calibrate.blocks import block_grid, block_signals, colour_means
from burstfuse.calibrate.sensor import Sensor

_SIDE = 6
_BLOCKS = 12000
# Shutter times are rounded and lamps flicker, so a rough ratio is worth about this much.
_PRIOR_ERROR = 0.1


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Patches:
    """The (B, 3) mean signal of scene patches in one frame, its variance, and whether it can be used."""

    means: Floats
    variances: Array
    usable: Array


def patch_centres(reference: Frame) -> Array:
    """Return the (B, 2) positions (y, x) at which exposures are compared."""
    return block_grid(reference, _SIDE, _BLOCKS) + (_SIDE - 1) / 2


def measure_patches(frame: Frame, sensor: Sensor, centres_yx: Array) -> Patches:
    """Measure the blocks next to the given positions in this frame."""
    period = frame.period
    # Rounded at random: if all blocks slipped the same way, a gradient across the scene would pass for exposure.
    dither = np.random.default_rng(0).uniform(0.01, 0.99, centres_yx.shape)
    corners = np.floor((centres_yx - (_SIDE - 1) / 2) / period + dither).astype(int) * period
    inside = np.clip(corners, 0, (np.array(frame.shape) - _SIDE) // period * period)
    blocks = block_signals(frame, inside, _SIDE)
    means = colour_means(frame, blocks)
    counts = np.bincount(frame.cfa.ravel()) * (_SIDE / period) ** 2
    noise = sensor.noise.variance(means)
    # A block sits up to a period from its place, which matters as much as the block has contrast.
    contrast = np.maximum(colour_means(frame, blocks * blocks) - means**2 - noise, 0)
    usable = colour_means(frame, (blocks >= 0.97 * sensor.clip.min()).astype(np.float32)) == 0
    usable &= (corners == inside).all(1, keepdims=True) & (means + 2 * np.sqrt(noise) < 0.92 * sensor.clip.min())
    if sensor.cut_at_black:
        # Judged by the neighbouring colours too, so that a block's own noise does not select it.
        usable &= np.minimum(means, means.mean(1, keepdims=True)) > 2 * np.sqrt(sensor.noise.read_variance)
    variances = noise / counts + contrast * 0.2 + (0.005 * means) ** 2
    return Patches(means=means, variances=variances, usable=usable)


def exposure_ratio(patches: Patches, other: Patches, rough: float) -> float:
    """Return the exposure of `patches` over that of `other`, by a robust fit with noise in both."""
    usable = patches.usable & other.usable
    if usable.sum() < 6:
        return rough
    ours, theirs = patches.means[usable].astype(np.float64), other.means[usable].astype(np.float64)
    our_variance, their_variance = patches.variances[usable], other.variances[usable]
    ratio = rough
    for _ in range(8):
        variance = our_variance + ratio**2 * their_variance
        residual = ours - ratio * theirs
        # The best estimate of the other frame's true level, whose noise is uncorrelated with the residual.
        level = theirs + ratio * their_variance * residual / variance
        squared = residual**2 / variance
        weight = 1 / variance / (1 + squared / (16 * max(float(np.median(squared)), 0.5))) ** 2
        prior = 1 / (_PRIOR_ERROR * rough) ** 2
        step = (np.sum(weight * level * residual) + prior * (rough - ratio)) / (np.sum(weight * level**2) + prior)
        ratio = float(np.clip(ratio + step, ratio / 2, ratio * 2))
    return ratio
