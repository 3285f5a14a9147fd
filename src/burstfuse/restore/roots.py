"""The domain in which tiles are restored: root = sqrt(radiance + knee) - sqrt(knee).

On linear values, an error that is slight beside a bright pixel swamps its dark neighbour. Square roots spread errors
as the eye does, and even out shot noise. Below the knee, which follows the noise, the curve is nearly straight.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from burstfuse.arrays import Floats
from burstfuse.filters import box_mean
from burstfuse.jit import helper, kernel
from burstfuse.merge.tile import MergedTile

PAD_PX = 8
_KNEE_SIGMAS = 2.0


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Roots:
    """A merged tile in the root domain, after the balancing gains, mirrored by `PAD_PX` on every side.

    Attributes:
        values: (3, H, W), the root of each colour's weighted mean; 0 where it has no weight.
        weights: (3, H, W), as in `MergedTile`.
        knee_root: (H, W), the square root of the knee.
        variance: (H/2, W/2), the noise of one pixel's root.
        gains: (3,), as from `balancing_gains`.
    """

    values: Floats
    weights: Floats
    knee_root: Floats
    variance: Floats
    gains: Floats
    is_mosaic: bool


def balancing_gains(mean_rgb: Floats) -> Floats:
    """Return gains that make the scene about grey. They come from the pixels, so merging ignores white balance."""
    level = np.maximum(mean_rgb, 1e-6)
    return np.clip(level[1] / level, 0.5, 2.5).astype(np.float32)


def pad_cells(plane: Floats) -> Floats:
    return cv2.copyMakeBorder(plane, *(PAD_PX // 2,) * 4, cv2.BORDER_REFLECT)


def to_roots(tile: MergedTile, gains: Floats) -> Roots:
    level = np.maximum(box_mean(tile.level, 3), 0)
    variance = (tile.shot * level + tile.read_variance) * np.float32(gains**2 @ (0.25, 0.5, 0.25))
    knee = np.float32(_KNEE_SIGMAS) * np.sqrt(box_mean(variance, 5))
    knee_root = cv2.resize(pad_cells(np.sqrt(knee)), None, fx=2, fy=2)
    values, weights = np.empty((2, 3, *knee_root.shape), np.float32)
    _take_roots(tile.sums, tile.weights, gains, knee_root, values, weights)
    variance = pad_cells(variance / (4 * (level * gains.mean() + knee)))
    return Roots(
        values=values, weights=weights, knee_root=knee_root, variance=variance, gains=gains, is_mosaic=tile.is_mosaic
    )


def from_roots(estimate: Floats, roots: Roots, mean_px: int, grain: float) -> Floats:
    """Return the unpadded (3, H, W) camera RGB of an estimate in the root domain.

    Args:
        mean_px: The side of the blocks whose means are matched to the samples'. Averaging noisy roots falls short of
            the root of their mean, which would darken and tint the shadows.
        grain: The share of the samples' noise to put back, in brightness alone.
    """
    _, height, width = estimate.shape
    if grain:
        estimate = np.add(estimate, grain * np.average(roots.values - estimate, 0, roots.weights), dtype=np.float32)
    out = np.empty((3, height - 2 * PAD_PX, width - 2 * PAD_PX), np.float32)
    for colour, plane in enumerate(estimate):
        sums = np.zeros((2, -(-height // mean_px), -(-width // mean_px)), np.float32)
        _shortfall(roots.values[colour], roots.weights[colour], plane, roots.knee_root, mean_px, sums)
        shortfall, weight = (cv2.GaussianBlur(part, (3, 3), 0) for part in sums)
        plane = (
            plane + cv2.resize(shortfall / (weight + np.float32(1e-6)), None, fx=mean_px, fy=mean_px)[:height, :width]
        )
        _undo_roots(plane, roots.knee_root, 1 / roots.gains[colour], out[colour])
    return out


@helper
def _radiance(root: np.float32, knee_root: np.float32) -> np.float32:
    return root * (knee_root + knee_root + max(root, np.float32(0)))


@kernel
def _take_roots(
    sums: Floats, weights: Floats, gains: Floats, knee_root: Floats, values: Floats, shares: Floats
) -> None:
    _, height, width = sums.shape
    for colour in range(3):
        gain = gains[colour]
        for y in range(height + 2 * PAD_PX):
            inner = height - 1 - abs(height - 1 - abs(y - PAD_PX))
            total, weight, knee = sums[colour, inner], weights[colour, inner], knee_root[y, PAD_PX:]
            value, share = values[colour, y, PAD_PX:], shares[colour, y, PAD_PX:]
            for x in range(width):
                mean = gain * total[x] / (weight[x] + np.float32(1e-12))
                value[x] = mean / (np.sqrt(max(mean, np.float32(0)) + knee[x] * knee[x]) + knee[x])
                share[x] = weight[x]
            for row in (values[colour, y], shares[colour, y]):
                for x in range(1, PAD_PX + 1):
                    row[PAD_PX - x], row[PAD_PX + width - 1 + x] = row[PAD_PX + x], row[PAD_PX + width - 1 - x]


@kernel
def _undo_roots(estimate: Floats, knee_root: Floats, gain: np.float32, out: Floats) -> None:
    for y in range(out.shape[0]):
        row, knee = estimate[y + PAD_PX, PAD_PX:], knee_root[y + PAD_PX, PAD_PX:]
        for x in range(out.shape[1]):
            out[y, x] = gain * _radiance(row[x], knee[x])


@kernel
def _shortfall(values: Floats, weights: Floats, estimate: Floats, knee_root: Floats, side: int, sums: Floats) -> None:
    """Sum, per block, the weights and the steps in root that would make up the difference in radiance."""
    height, width = values.shape
    steps, totals = np.empty(width, np.float32), np.empty(width, np.float32)
    for block in range(sums.shape[1]):
        for x in range(width):
            steps[x] = totals[x] = 0
        for y in range(max(block * side, 1), min((block + 1) * side, height - 1)):
            for x in range(1, width - 1):
                knee, root = knee_root[y, x], estimate[y, x]
                # Dark pixels set the step. The neighbours say how dark, so that a pixel's own noise has no say.
                around = (
                    estimate[y - 1, x - 1] + estimate[y - 1, x + 1] + estimate[y + 1, x - 1] + estimate[y + 1, x + 1]
                )
                slope = knee + knee + max(np.float32(0.5) * around, root + root - knee, np.float32(0))
                step = (_radiance(values[y, x], knee) - _radiance(root, knee)) / slope
                # What is far beyond noise was a ghost, a blur or a hot pixel, and must not come back as a glow.
                steps[x] += weights[y, x] * step * np.float32(abs(step) < np.float32(1.5) * knee)
                totals[x] += weights[y, x]
        for column in range(sums.shape[2]):
            for x in range(column * side, min((column + 1) * side, width)):
                sums[0, block, column] += steps[x]
                sums[1, block, column] += totals[x]
