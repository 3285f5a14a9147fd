"""Capture sharpening and fine grain, both sized by the noise that merging left."""

from functools import cache

import cv2
import numpy as np

from burstfuse.core.result import Capture
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.jit import kernel

MARGIN_PX = 3  # How far a pixel's sharpening looks.
_BLUR_PX, _MOST_BLUR_PX = 0.9, 1.4  # What a lens, a sensor's pixel and demosaicking leave, as a deviation.
_AMOUNT = 1.8
# Edges are made steeper, not outlined: a root passes its darkest or brightest neighbour's by this share at most.
_OVERSHOOT = np.float32(0.006)
_NOISE_LEFT = np.float32(0.3)  # Detail of this share of the merged variance is sharpened by half.
# Grain is this share of the merged noise, within limits that are shares of the screen's range.
_GRAIN, _LEAST_GRAIN, _MOST_GRAIN = np.float32(0.5), np.float32(0.4 / 255), np.float32(3.2 / 255)
_GRAIN_TILE_PX = 509


def sharpen(
    luminance: Floats,
    gains: Floats,
    capture: Capture,
    scale: float,
    amounts: tuple[float, float],
    corner: tuple[int, int],
) -> Floats:
    """Work the sharpening into `gains`, and return the grain to add to the screen's square root.

    Args:
        scale: The picture's pixels for each of the sensor's.
        amounts: Of sharpening and of grain.
        corner: Where (y, x) these pixels lie in the whole picture, so that every part has the same grain.
    """
    grain = np.zeros_like(luminance)
    if any(amounts):
        root = np.sqrt(luminance)
        blurred = cv2.GaussianBlur(root, (2 * MARGIN_PX + 1,) * 2, min(_BLUR_PX * max(scale, 1), _MOST_BLUR_PX))
        averaged = min(scale, 1) ** 2 / 4  # A root has a quarter of the relative variance.
        noise = np.float32(capture.shot * averaged), np.float32(capture.read_variance * averaged)
        strengths = np.float32(_AMOUNT * amounts[0] * (1 + min(scale, 1)) / 2), np.float32(amounts[1])
        bounds = cv2.erode(root, None), cv2.dilate(root, None)
        _sharpen(root, blurred, bounds, noise, strengths, _specks(), corner, gains, grain)
    return grain


@cache
def _specks() -> Floats:
    """Return a tile of unit noise."""
    return np.random.default_rng(0).standard_normal((_GRAIN_TILE_PX,) * 2, np.float32)


@kernel
def _sharpen(
    root: Floats,
    blurred: Floats,
    bounds: tuple[Floats, Floats],
    noise: tuple[np.float32, np.float32],
    strengths: tuple[np.float32, np.float32],
    specks: Floats,
    corner: tuple[int, int],
    gains: Floats,
    grain: Floats,
) -> None:
    """Scale the gains by an unsharp mask of the detail that stands above the noise, and fill in the grain."""
    width, (shot, read_variance), (amount, graininess) = root.shape[1], noise, strengths
    line, variances = np.empty(width + _GRAIN_TILE_PX, np.float32), np.empty(width, np.float32)
    for y in range(len(root)):
        tile_row, shift = specks[(corner[0] + y) % _GRAIN_TILE_PX], corner[1] % _GRAIN_TILE_PX
        for start in range(0, width + shift, _GRAIN_TILE_PX):
            piece = line[start : start + _GRAIN_TILE_PX]
            for x in range(len(piece)):
                piece[x] = tile_row[x]
        own, mean, least, most = root[y], blurred[y], bounds[0][y], bounds[1][y]
        gain, out, shifted = gains[y], grain[y], line[shift:]
        for x in range(width):
            variances[x] = shot + read_variance / (mean[x] * mean[x]) + np.float32(1e-20)
            size = min(max(_GRAIN * np.sqrt(variances[x] * gain[x]), _LEAST_GRAIN), _MOST_GRAIN)
            out[x] = graininess * size * shifted[x]
        for x in range(width):
            detail = own[x] - mean[x]
            wanted = own[x] + amount * detail * (detail * detail / (detail * detail + _NOISE_LEFT * variances[x]))
            bounded = min(max(wanted, least[x] - _OVERSHOOT * least[x]), most[x] + _OVERSHOOT * most[x])
            ratio = bounded / own[x]
            gain[x] *= ratio * ratio
