"""The domain in which tiles are restored: root = sqrt(radiance + knee) - sqrt(knee).

On linear values, an error that is slight beside a bright pixel swamps its dark neighbour. Square roots spread errors
as the eye does, and even out shot noise. Below the knee, which follows the noise, the curve is nearly straight.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from burstfuse.align.cells import GREEN
from burstfuse.merge.tile import MergedTile
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import box_mean, mirrored
from burstfuse.runtime.jit import helper, kernel
from burstfuse.runtime.lanes import LANES, Lanes, counting, doubled, load, runs, sqrt, store, total, where

PAD_PX = 8
_KNEE_SIGMAS = 2.0
_LARGEST_STEP = 1.5  # In roots of the knee: six times the noise of a dark pixel.
_STEPS, _WEIGHTS = range(2)  # The planes of `_shortfall`.
# Restoration takes out the blur of resampling, and little of any more. At strong edges, beyond this step in roots of
# the knee, it takes out too little of it to count on.
_MOST_UNDONE_PX2, _MOST_MOVED = 0.25, 0.08


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Roots:
    """A merged tile in the root domain, after the balancing gains, mirrored by `PAD_PX` on every side.

    Attributes:
        values: (3, H, W), the root of each colour's weighted mean; 0 where it has no weight.
        weights: (3, H, W). A pixel's weights add up to 1 for a mosaic, and are each 1 for linear RGB.
        knee_root: (H, W), the square root of the knee.
        variance: (H/2, W/2), the noise of one pixel's root.
        blur_px2: (H/2, W/2), as in `MergedTile`.
        gains: (3,), as from `balancing_gains`.
    """

    values: Floats
    weights: Floats
    knee_root: Floats
    variance: Floats
    blur_px2: Floats
    gains: Floats
    is_mosaic: bool


def balancing_gains(mean_rgb: Floats) -> Floats:
    """Return gains that make the scene about grey. They come from the pixels, so merging ignores white balance."""
    level = np.maximum(mean_rgb, 1e-6)
    return np.clip(level[GREEN] / level, 0.5, 2.5).astype(np.float32)


def noise_gain(gains: Floats) -> np.float32:
    """Return the factor by which balancing raises the variance of a Bayer mosaic's average sample."""
    return np.float32(gains**2 @ (0.25, 0.5, 0.25))


def pad_cells(plane: Floats) -> Floats:
    return cv2.copyMakeBorder(plane, *(PAD_PX // 2,) * 4, cv2.BORDER_REFLECT)


def to_roots(tile: MergedTile, gains: Floats) -> Roots:
    level = np.maximum(box_mean(tile.level, 3), 0)
    variance = (tile.shot * level + tile.read_variance) * noise_gain(gains)
    knee = np.float32(_KNEE_SIGMAS) * np.sqrt(box_mean(variance, 5))
    knee_root = cv2.resize(pad_cells(np.sqrt(knee)), None, fx=2, fy=2)
    values, weights = np.empty((2, 3, *knee_root.shape), np.float32)
    _take_roots(tile.sums, tile.weights, tile.weight, gains, knee_root, values, weights)
    of_roots: Array = variance / (4 * (level * gains.mean() + knee))
    variance = pad_cells(of_roots)
    return Roots(
        values=values,
        weights=weights,
        knee_root=knee_root,
        variance=variance,
        blur_px2=pad_cells(tile.blur_px2),
        gains=gains,
        is_mosaic=tile.is_mosaic,
    )


def from_roots(estimate: Floats, roots: Roots, mean_px: int, grain: float) -> Floats:
    """Return the unpadded (3, H, W) camera RGB of an estimate in the root domain.

    Args:
        mean_px: The side of the blocks whose means are matched to the samples', up to 16. Averaging noisy roots falls
            short of the root of their mean, which would darken and tint the shadows.
        grain: The share of the samples' noise to put back, in brightness alone.
    """
    _, height, width = estimate.shape
    if grain:
        estimate = np.add(estimate, grain * np.average(roots.values - estimate, 0, roots.weights), dtype=np.float32)
    out = np.empty((3, height - 2 * PAD_PX, width - 2 * PAD_PX), np.float32)
    for colour, plane in enumerate(estimate):
        sums = np.zeros((2, -(-height // mean_px), -(-width // mean_px)), np.float32)
        _shortfall(roots.values[colour], roots.weights[colour], plane, roots.knee_root, roots.blur_px2, mean_px, sums)
        shortfall, weight = (cv2.GaussianBlur(part, (3, 3), 0) for part in sums)
        steps = cv2.resize(shortfall / (weight + np.float32(1e-6)), None, fx=mean_px, fy=1)
        _undo_roots(plane, steps, mean_px, roots.knee_root, 1 / roots.gains[colour], out[colour])
    return out


@helper
def radiance_of(root: Lanes, knee_root: Lanes) -> Lanes:
    """Undo a root. Below black the curve runs on straight."""
    return root * (knee_root + knee_root + max(root, 0))


@kernel
def _take_roots(
    sums: Floats,
    weights: Floats,
    weight: Floats,
    gains: Floats,
    knee_root: Floats,
    values: Floats,
    shares: Floats,
) -> None:
    """Fill the padded `values` and `shares` of `Roots`, as root = radiance / (sqrt(radiance + knee) + sqrt(knee))."""
    _, height, width = sums.shape
    starts, last = runs(0, width), PAD_PX + width - 1
    for y in range(height + 2 * PAD_PX):
        row = mirrored(y - PAD_PX, height)
        for x in starts:
            knee, per_weight = load(knee_root, (y, PAD_PX + x)), 1 / doubled(weight, (row // 2, x // 2))
            for colour in range(3):
                share = load(weights, (colour, row, x)) * per_weight
                part = load(sums, (colour, row, x)) * per_weight
                mean = gains[colour] * part / (share + 1e-12)
                store(values, (colour, y, PAD_PX + x), mean / (sqrt(max(mean, 0) + knee * knee) + knee))
                store(shares, (colour, y, PAD_PX + x), share)
        for colour in range(3):
            for x in range(1, PAD_PX + 1):
                for outer, inner in ((PAD_PX - x, PAD_PX + x), (last + x, last - x)):
                    values[colour, y, outer] = values[colour, y, inner]
                    shares[colour, y, outer] = shares[colour, y, inner]


@kernel
def _undo_roots(estimate: Floats, steps: Floats, side: int, knee_root: Floats, gain: np.float32, out: Floats) -> None:
    """Add `steps`, which has a row for each `side` rows, and leave the root domain and the padding."""
    starts = runs(PAD_PX, PAD_PX + out.shape[1])
    for y in range(PAD_PX, PAD_PX + out.shape[0]):
        place = min(max((y + 0.5) / side - 0.5, 0), len(steps) - 1)
        above, below = int(place), min(int(place) + 1, len(steps) - 1)
        for x in starts:
            step = load(steps, (above, x))
            root = load(estimate, (y, x)) + step + (place - above) * (load(steps, (below, x)) - step)
            store(out, (y - PAD_PX, x - PAD_PX), gain * radiance_of(root, load(knee_root, (y, x))))


@kernel
def _shortfall(
    values: Floats, weights: Floats, estimate: Floats, knee_root: Floats, blur_px2: Floats, side: int, sums: Floats
) -> None:
    """Sum, per block, the weights and the steps in root that would make up the difference in radiance."""
    height, width = values.shape
    lines, starts = np.zeros((2, width + LANES), np.float32), runs(1, width - 1)
    for block in range(sums.shape[1]):
        for x in range(width):
            lines[_STEPS, x] = lines[_WEIGHTS, x] = 0
        for y in range(max(block * side, 1), min((block + 1) * side, height - 1)):
            for run, x in enumerate(starts):
                knee, root = load(knee_root, (y, x)), load(estimate, (y, x))
                weight = where(counting(x) > run * LANES, load(weights, (y, x)), 0)
                # Dark pixels set the step. The neighbours say how dark, so that a pixel's own noise has no say.
                around = spread = counting(0) * 0
                for i in (y - 1, y + 1):
                    for j in (x - 1, x + 1):
                        neighbour = load(estimate, (i, j))
                        around, spread = around + neighbour, spread + radiance_of(neighbour, knee)
                slope = knee + knee + max(max(0.5 * around, root + root - knee), 0)
                # The samples are blurred, and the estimate is not. Light that blur has moved must not come back.
                own = radiance_of(root, knee)
                moved = min(max(doubled(blur_px2, (y // 2, x // 2)), 0), _MOST_UNDONE_PX2) * (0.25 * spread - own)
                step = (radiance_of(load(values, (y, x)), knee) - own) / slope
                step -= min(max(moved / slope, -_MOST_MOVED * knee), _MOST_MOVED * knee)
                # What is far beyond noise was a ghost or a hot pixel, and must not come back as a glow.
                store(
                    lines,
                    (_STEPS, x),
                    load(lines, (_STEPS, x)) + where(abs(step) < _LARGEST_STEP * knee, weight * step, 0),
                )
                store(lines, (_WEIGHTS, x), load(lines, (_WEIGHTS, x)) + weight)
        for column in range(sums.shape[2]):
            within = counting(0) < side
            sums[_STEPS, block, column] = total(where(within, load(lines, (_STEPS, column * side)), 0))
            sums[_WEIGHTS, block, column] = total(where(within, load(lines, (_WEIGHTS, column * side)), 0))
