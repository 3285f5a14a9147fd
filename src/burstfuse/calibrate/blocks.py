"""Sparse samples of a frame, so that calibration costs the same at any resolution."""

from collections.abc import Sequence

import numpy as np

from burstfuse.core.burst import Frame
from burstfuse.core.cfa import tile_pattern
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import kernel


def block_grid(frame: Frame, side: int, most: int) -> Array:
    """Return the (B, 2) top-left corners (y, x) of up to about `most` disjoint blocks spread over the frame."""
    height, width = frame.shape
    step = max(side, int(np.sqrt(height * width / most)))
    step += -step % frame.period
    return np.mgrid[: height - side + 1 : step, : width - side + 1 : step].reshape(2, -1).T


def block_signals(frame: Frame, corners_yx: Array, side: int) -> Floats:
    """Return the (B, layers, side, side) signal of blocks whose corners are multiples of the pattern's period."""
    blocks = np.empty((len(corners_yx), len(frame.cfa), side, side), np.float32)
    black = np.ascontiguousarray(tile_pattern(frame.black_dn, side, side))
    with frame.reading() as samples:
        _cut_blocks(samples, np.ascontiguousarray(corners_yx), black, np.float32(1 / frame.range_dn), blocks)
    return blocks


def sample_blocks(frames: Sequence[Frame], side: int, most: int) -> Floats:
    """Return up to about `most` blocks, spread over the frames."""
    each = max(most // len(frames), 1)
    return np.concatenate([block_signals(frame, block_grid(frame, side, each), side) for frame in frames])


def colour_means(frame: Frame, blocks: Floats) -> Floats:
    """Return the (B, 3) mean of each colour in (B, layers, side, side) blocks."""
    masks = tile_pattern(frame.cfa, *blocks.shape[2:]).reshape(-1, 1) == np.arange(3)
    return blocks.reshape(len(blocks), masks.shape[0]) @ (masks / masks.sum(0)).astype(np.float32)


@kernel
def _cut_blocks(samples: Array, corners_yx: Array, black: Floats, gain: np.float32, blocks: Floats) -> None:
    """Fill each block with (counts - black) * gain."""
    count, layers, side, _ = blocks.shape
    for block in range(count):
        top, left = np.uint64(corners_yx[block, 0]), np.uint64(corners_yx[block, 1])
        for layer in range(layers):
            for y in range(side):
                for x in range(side):
                    counts = np.float32(samples[layer, top + np.uint64(y), left + np.uint64(x)])
                    blocks[block, layer, y, x] = (counts - black[layer, y, x]) * gain
