"""Sparse samples of a frame, so that calibration costs the same at any resolution."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from burstfuse.arrays import Array, Floats
from burstfuse.burst import Frame
from burstfuse.cfa import tile_pattern


def block_grid(frame: Frame, side: int, most: int) -> Array:
    """Return the (B, 2) top-left corners (y, x) of up to about `most` disjoint blocks spread over the frame."""
    height, width = frame.shape
    step = max(side, int(np.sqrt(height * width / most)))
    step += -step % frame.period
    return np.mgrid[: height - side + 1 : step, : width - side + 1 : step].reshape(2, -1).T


def block_signals(frame: Frame, corners_yx: Array, side: int) -> Floats:
    """Return the (B, layers, side, side) signal of blocks whose corners are multiples of the pattern's period."""
    windows = sliding_window_view(frame.samples, (side, side), axis=(1, 2)).transpose(1, 2, 0, 3, 4)
    blocks = windows[corners_yx[:, 0], corners_yx[:, 1]].astype(np.float32)
    blocks -= tile_pattern(frame.black_dn, side, side)
    blocks *= np.float32(1 / frame.range_dn)
    return blocks


def colour_means(frame: Frame, blocks: Floats) -> Floats:
    """Return the (B, 3) mean of each colour in (B, layers, side, side) blocks."""
    masks = tile_pattern(frame.cfa, *blocks.shape[2:]).reshape(-1, 1) == np.arange(3)
    return blocks.reshape(len(blocks), masks.shape[0]) @ (masks / masks.sum(0)).astype(np.float32)
