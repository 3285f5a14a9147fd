"""The difference between a Bayer sensor's two greens, which demosaicking would turn into a grid or a maze."""

import numpy as np

from burstfuse.calibrate.blocks import block_grid
from burstfuse.calibrate.flaws.correction import EQUAL_GREENS, Greens
from burstfuse.calibrate.flaws.stack import Stack
from burstfuse.core.burst import Frame
from burstfuse.runtime.arrays import Array

_SIDE, _BLOCKS = 8, 3000
_WINDOW = np.array([1, 7, 21, 35, 35, 21, 7, 1], np.float32) / 64  # Its even and odd taps have one centre and width.
_USUAL_SIZE = 0.02
# The difference is corrected when it is this many standard errors from none, and its size lies between these.
_SIGMAS, _LEAST, _MOST = 7.0, 0.003, 0.12


def measure_greens(stack: Stack, frame: Frame) -> Greens:
    """Fit the difference on flat blocks. It varies with the angle of the light, and with the colours next door."""
    if frame.period != 2:
        return EQUAL_GREENS
    corners, parity = block_grid(frame, _SIDE, _BLOCKS), int(frame.cfa[0, 0, 0] != 1)
    blocks = np.lib.stride_tricks.sliding_window_view(stack.signal, (_SIDE, _SIDE))[*corners.T].reshape(-1, _SIDE**2)
    taps = _WINDOW * (np.arange(_SIDE) % 2 == np.arange(2)[:, None])
    sites = (0, parity), (1, 1 - parity), (0, 1 - parity), (1, parity)
    windows = np.stack([np.outer(taps[y], taps[x]).ravel() for y, x in sites], 1)
    upper, lower, even, odd = (blocks @ windows).T.astype(np.float64)
    green, difference = (upper + lower) / 2, upper - lower
    contrast = np.square(blocks) @ windows[:, :2].mean(1) - (upper**2 + lower**2) / 2
    variance = 2 * np.square(windows[:, 0]).sum() * stack.noise.variance(green) + 0.1 * contrast + (0.002 * green) ** 2
    precision = (blocks.max(1) < stack.ceiling) / variance
    places = [np.linspace(-1, 1, side) for side in frame.shape]
    y, x = (place[start + _SIDE // 2] for place, start in zip(places, corners.T, strict=True))
    design = np.column_stack([green, *(green * it for it in (y, y * y - 0.33, x, x * x - 0.33)), even, odd])
    terms, weight = np.zeros(7), precision
    for _ in range(5):
        normal = design.T @ (weight[:, None] * design)
        terms = np.linalg.solve(normal + np.eye(7) / _USUAL_SIZE**2, design.T @ (weight * difference))
        weight = precision / (1 + (difference - design @ terms) ** 2 * precision / 4) ** 2
    fitted = design @ terms
    size = np.sqrt(terms @ normal @ terms / (normal[0, 0] + 1e-12))
    if terms @ normal @ terms < _SIGMAS**2 or not _LEAST < size < _MOST:
        return EQUAL_GREENS
    squares = blocks.reshape(-1, _SIDE, _SIDE)
    if not _is_everywhere(squares[:, ::2, parity::2] - squares[:, 1::2, 1 - parity :: 2], corners, fitted, weight):
        return EQUAL_GREENS
    by_row, by_column = (
        terms[at] * it + terms[at + 1] * (it * it - 0.33) for at, it in zip((1, 3), places, strict=True)
    )
    return Greens((terms[0] + by_row).astype("f4"), by_column.astype("f4"), terms[5:].astype("f4"), parity)


def _is_everywhere(differences: Array, corners_yx: Array, fitted: Array, weight: Array) -> bool:
    """Tell whether the fit holds in most rows and most columns of the blocks' (B, 4, 4) cells.

    Thin wires or joints that keep falling on one of the greens give the same mean, but from a few lines alone.
    """
    for axis in (0, 1):
        lines = (corners_yx[:, axis, None] // 2 + np.arange(_SIDE // 2)).ravel()
        shown = np.bincount(lines, ((weight * fitted)[:, None] * differences.mean(2 - axis)).ravel())
        expected = np.bincount(lines, (weight * fitted**2).repeat(_SIDE // 2))
        if np.median(shown[expected > 0] / expected[expected > 0]) < 0.6:
            return False
    return True
