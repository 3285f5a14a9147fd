"""How much more blurred one aligned frame is than another."""

import math

import numpy as np

from burstfuse.align.patches import Evidence
from burstfuse.align.pyramid import PATCH, Level
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import PHASES, lanczos_taps
from burstfuse.runtime.jit import kernel, loop

_PATCHES = 400
_SIDE, _LOBES = PATCH + 4, 4  # A patch is read with two more pixels on every side.
_LANCZOS = lanczos_taps(_LOBES)


def relative_blur(level: Level, flow_yx_px: Floats, evidence: Evidence) -> float:
    """Return the variance per axis, in square sensor pixels, of the blur that turns the fixed image into the moving.

    It is negative when the moving image is the sharper one. To second order a blur of variance v adds v / 2 times
    the Laplacian, so v is the slope of the difference against the Laplacian on the most contrasty patches.
    """
    merit = np.where(evidence.mismatch < 0.5, evidence.contrast, 0)
    merit[[0, -1]] = merit[:, [0, -1]] = 0
    count = min(_PATCHES, merit.size // 4, int((merit > 4).sum()))
    if count < 3:
        return 0.0
    moments = _moments(level, flow_yx_px, evidence.residual, np.argpartition(merit.ravel(), -count)[-count:])
    slope = np.linalg.lstsq(moments[:2, :2], moments[:2, 2])[0][0]
    return float(2 * slope * level.scale**2)


@kernel
def _moments(level: Level, flow_yx_px: Floats, residual: Floats, nodes: Array) -> Array:
    """Return the (3, 3) covariances of the Laplacian, the level and the difference, summed over the given patches.

    The level enters the fit so that a wrong exposure ratio does not pass for blur.
    """
    moments, planes, count = np.zeros((3, 3)), np.empty((3, (_SIDE - 2) ** 2)), (_SIDE - 2) ** 2
    for node in nodes:
        row, column = divmod(node, residual.shape[1])
        top, left, shift = PATCH * row - 2, PATCH * column - 2, flow_yx_px[:, row, column]
        blend = _patch(level.fixed, top, left, _SIDE)
        step = _shifted_patch(level.moving, top + shift[0] / level.scale, left + shift[1] / level.scale)
        for y, x in np.ndindex(_SIDE, _SIDE):
            step[y, x] -= blend[y, x]
            # This blend's noise is uncorrelated with that of the difference, so noise does not pass for blur.
            blend[y, x] += level.share * step[y, x]
        for at in range(count):
            y, x = 1 + at // (_SIDE - 2), 1 + at % (_SIDE - 2)
            around = blend[y - 1, x] + blend[y + 1, x] + blend[y, x - 1] + blend[y, x + 1]
            planes[0, at], planes[1, at], planes[2, at] = around - 4 * blend[y, x], blend[y, x], step[y, x]
        for i, j in np.ndindex(3, 3):
            products = ours = theirs = 0.0
            for at in range(count):
                products, ours, theirs = (
                    products + planes[i, at] * planes[j, at],
                    ours + planes[i, at],
                    theirs + planes[j, at],
                )
            moments[i, j] += (products - ours * theirs / count) / max(residual[row, column], 1)
    return moments


@loop
def _patch(image: Floats, top: int, left: int, side: int) -> Floats:
    """Return a square of an image, whose edges repeat."""
    patch = np.empty((side, side), np.float32)
    for y in range(side):
        line = image[min(max(top + y, 0), len(image) - 1)]
        for x in range(side):
            patch[y, x] = line[min(max(left + x, 0), len(line) - 1)]
    return patch


@loop
def _shifted_patch(image: Floats, top: float, left: float) -> Floats:
    """Return a patch that starts between pixels, by Lanczos interpolation."""
    patch = _patch(image, math.floor(top) + 1 - _LOBES, math.floor(left) + 1 - _LOBES, _SIDE + 2 * _LOBES - 1)
    for start in (top, left):  # Each pass filters down the columns, and transposes.
        taps, out = _LANCZOS[int(start % 1 * PHASES + 0.5)], np.empty((patch.shape[1], _SIDE), np.float32)
        for x in range(len(out)):
            for y in range(_SIDE):
                value = np.float32(0)
                for tap in range(2 * _LOBES):
                    value += taps[tap] * patch[y + tap, x]
                out[x, y] = value
        patch = out
    return patch
