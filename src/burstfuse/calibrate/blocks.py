"""Sparse samples of a frame, so that calibration costs the same at any resolution."""

from collections.abc import Sequence
from typing import NamedTuple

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


class Moments(NamedTuple):
    """(B, 3): the mean, the mean square and the highest of each colour's samples in blocks."""

    means: Floats
    squares: Floats
    peaks: Floats


def colour_moments(frame: Frame, blocks: Floats) -> Moments:
    """Measure (B, layers, side, side) blocks."""
    colours = tile_pattern(frame.cfa, *blocks.shape[2:]).ravel()
    order, starts = np.argsort(colours, kind="stable"), np.append(0, np.bincount(colours, minlength=3).cumsum())
    return Moments(*_moments(blocks.reshape(len(blocks), len(colours)), order, starts))


@kernel
def _moments(blocks: Floats, order: Array, starts: Array) -> Floats:
    """`order` lists a block's samples by colour, and `starts` says where each colour begins in it."""
    out = np.empty((3, len(blocks), 3), np.float32)
    for block in range(len(blocks)):
        for colour in range(3):
            sums, squares, peak = np.float32(0), np.float32(0), np.float32(-1)
            for at in range(np.uint64(starts[colour]), np.uint64(starts[colour + 1])):
                value = blocks[block, np.uint64(order[at])]
                sums, squares, peak = sums + value, squares + value * value, max(peak, value)
            share = np.float32(1 / (starts[colour + 1] - starts[colour]))
            out[0, block, colour], out[1, block, colour], out[2, block, colour] = share * sums, share * squares, peak
    return out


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
