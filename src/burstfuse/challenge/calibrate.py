"""Fit a look to pairs of frames and ground truth."""

from collections.abc import Sequence

import numpy as np

from burstfuse.challenge.layout import Scene, read_truth
from burstfuse.challenge.look import GAMMA, KNOTS, Look
from burstfuse.errors import InputError
from burstfuse.pipeline import fuse
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.filters import block_means
from burstfuse.runtime.progress import tracked

_SCENES = 40
_SAMPLES = 30_000
_BLOCK_PX = 6
_LEVELS = 16


def fit_look(scenes: Sequence[Scene]) -> tuple[Look, float]:
    """Return the look of up to 40 scenes spread over `scenes`, and its error on flat areas in 8-bit steps."""
    chosen = scenes[:: -(-len(scenes) // _SCENES)]
    pairs = [_flat_blocks(scene, _SAMPLES // len(chosen)) for scene in tracked(chosen, "Measuring scenes")]
    radiance, display = (np.concatenate(part).astype(np.float64) for part in zip(*pairs, strict=True))
    look, error = fit_samples(radiance, display)
    if not error < 0.25 * 255 * display.std():
        raise InputError(
            f"{scenes[0].frames[0].parent} has ground truth that is blank or does not follow its frames; "
            "check that each Scene-NNN-gt.tif belongs to its scene."
        )
    return look, error


def _flat_blocks(scene: Scene, most: int) -> tuple[Array, Array]:
    """Return (B, 3) radiance and truth. Only in flat blocks does the curve of the mean equal the mean of the curve."""
    burst = scene.read()
    truth = read_truth(scene, burst)

    def means(image: Array) -> Array:
        return block_means(image, _BLOCK_PX).reshape(-1, 3)

    radiance, display = means(fuse(burst, fast=True).linear_srgb()), np.sqrt(means(truth**2))
    # Squares are nearly linear light, so their mean is nearly the mean radiance's.
    roughness = (display**2 - means(truth) ** 2).max(1)
    levels = (display.max(1) * _LEVELS).astype(int)
    picks = []
    for level in np.unique(levels):
        members = np.flatnonzero(levels == level)
        flatter = members[np.argsort(roughness[members])[: len(members) // 3 + 1]]
        picks.append(flatter[:: 1 + len(flatter) * _LEVELS // most])
    return radiance[np.concatenate(picks)], display[np.concatenate(picks)]


def fit_samples(radiance: Array, display: Array) -> tuple[Look, float]:
    """Fit (B, 3) pairs by robust Gauss-Newton steps, and return the look and its typical error in 8-bit steps."""
    # Clipped truth says nothing about the curve, which runs on past white so that the corner stays sharp.
    sample, colour = np.nonzero((display > 0.002) & (display < 0.995))
    if len(sample) < KNOTS:
        return Look(), np.inf
    gain = 1 / max(1.25 * float(radiance.max()), 1e-6)
    rgb, target, rows = gain * radiance[sample], display[sample, colour], np.arange(len(sample))
    matrix, curve = np.eye(3), np.zeros(KNOTS)
    # Priors: a smooth curve, a matrix near the identity, and one of mean row sum 1, since the gain is given.
    bend = np.diff(np.eye(KNOTS), 2, axis=0)
    prior = np.zeros((KNOTS + 9, KNOTS + 9))
    prior[:KNOTS, :KNOTS] = 3 * bend.T @ bend + 1e-9 * np.eye(KNOTS)
    prior[KNOTS:, KNOTS:] = 1e-3 * np.eye(9) + 1e3
    for _ in range(20):
        mixed = np.clip((matrix[colour] * rgb).sum(1), 1e-5, 1 - 1e-9)
        position = mixed ** (1 / GAMMA) * (KNOTS - 1)
        knot, fraction = position.astype(int), position % 1
        slope = np.diff(curve)[knot]
        residual = target - (curve[knot] + fraction * slope)
        typical = 1.5 * float(np.median(abs(residual))) + 1e-4
        weight = 1 / (1 + (residual / (3 * typical)) ** 2)
        jacobian = np.zeros((len(sample), KNOTS + 9))
        jacobian[rows, knot], jacobian[rows, knot + 1] = 1 - fraction, fraction
        columns = KNOTS + 3 * colour[:, None] + np.arange(3)
        jacobian[rows[:, None], columns] = (slope * position / (GAMMA * mixed))[:, None] * rgb
        weighted = jacobian.T * weight
        offset = np.concatenate([curve, (matrix - np.eye(3)).ravel()])
        step = np.linalg.solve(weighted @ jacobian + prior, weighted @ residual - prior @ offset)
        curve, matrix = curve + step[:KNOTS], matrix + step[KNOTS:].reshape(3, 3)
    return Look(gain=gain, matrix=matrix, curve=np.maximum.accumulate(curve)), 255 * typical
