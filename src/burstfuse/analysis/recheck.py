"""A second measurement of the noise, from the differences between aligned frames.

A single frame cannot tell noise from texture that covers the whole scene. Texture cancels between frames.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from burstfuse.align.cells import BLUE, COVERED, GREEN, GREY_VARIANCE, PEAK, RED, interpolated_variance
from burstfuse.align.source import Source
from burstfuse.align.view import view_frame
from burstfuse.calibrate.clipping import UNSAFE_FROM
from burstfuse.calibrate.noise import NoiseModel, checked_against, developed_noise
from burstfuse.core.tiles import Box
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.parallel import parallel_map

_BOX_PX, _BOXES_PER_SIDE = 128, 3
_FRAMES = 5
_BLOCK = 8  # Cells.
_FREEDOM = 52  # What fitting seven terms leaves of a block of such correlated noise.


def refined_noise(sources: Sequence[Source]) -> NoiseModel:
    """Return the noise of aligned frames that share one sensor measurement."""
    first = sources[0]
    # A file and its copy have no noise between them.
    distinct = {source.frame.fingerprint: source for source in sources}
    ordered = sorted(distinct.values(), key=lambda source: source.exposure)
    chosen = [ordered[index] for index in np.unique(np.linspace(0, len(ordered) - 1, _FRAMES).astype(int))]
    if len(chosen) < 2:
        return first.sensor.noise
    rows = []
    for short, long in pairwise(parallel_map(_grey_blocks, chosen)):
        # Each frame's part in the difference's read noise, and then in its shot noise.
        reads = short.gain / short.exposure**2, long.gain / long.exposure**2
        shots = reads[0] * short.exposure, reads[1] * long.exposure
        share = shots[0] / (shots[0] + shots[1])
        blend = short.grey + share[:, None] * (long.grey - short.grey)
        level, contrast = blend.mean(1), blend.var(1) / (share * (1 - share))
        usable = short.usable & long.usable
        if floor := first.sensor.floor:
            signal = level * short.exposure
            usable &= signal - floor.level > 1.5 * np.sqrt(first.sensor.noise.variance(signal))
        # As if each were the level and the variances of one sample.
        row = np.stack([level * (shots[0] + shots[1]), contrast, _unexplained(short.grey - long.grey, blend)])
        rows.append(row[:, usable] / (reads[0] + reads[1])[usable])
    noise = checked_against(first.sensor.noise, *np.concatenate(rows, 1))
    return developed_noise(noise, first.frame.development) if first.frame.development else noise


def _unexplained(difference: Floats, blend: Floats) -> Array:
    """Return each block's variance beyond what a slight shift, blur or change of contrast of `blend` would give."""
    image = blend.reshape(-1, _BLOCK, _BLOCK).astype(np.float64)
    down, across = np.gradient(image, axis=1), np.gradient(image, axis=2)
    padded = np.pad(image, ((0, 0), (1, 1), (1, 1)), "edge")
    bends = np.diff(padded[:, :, 1:-1], 2, 1), np.diff(padded[:, 1:-1], 2, 2), np.gradient(down, axis=2)
    causes = np.stack([np.ones_like(image), image, down, across, *bends], -1).reshape(len(image), _BLOCK**2, -1)
    explained = difference[:, None] @ np.linalg.qr(causes)[0]
    return (np.square(difference, dtype=np.float64).sum(1) - np.square(explained).sum((1, 2))) / _FREEDOM


class _Blocks(NamedTuple):
    """(B, 64) grey radiance, with each block's noise variance over a sample's, and whether it is whole."""

    grey: Floats
    gain: Array
    usable: Array
    exposure: float


def _grey_blocks(source: Source) -> _Blocks:
    spans = []
    for length in source.frame.shape:
        side = min(_BOX_PX, length // (2 * _BLOCK) * 2 * _BLOCK)
        starts = np.linspace(0, length - side, 2 * min(_BOXES_PER_SIDE, length // side) + 1)[1::2]
        spans.append([(int(start) // 2 * 2, side) for start in starts])
    boxes = [Box(top, left, height, width) for top, height in spans[0] for left, width in spans[1]]
    views = [view_frame(source, source.motion.flow_yx_px, box) for box in boxes]
    cells = _blocks(np.concatenate([view.cells for view in views], 1))
    fraction = _blocks(np.concatenate([view.positions for view in views], 1))[..., 4::9] / 2 % 1
    gain = GREY_VARIANCE * interpolated_variance(fraction).mean(1)
    if len(source.frame.cfa) == 3:
        gain *= 6 / 16
    usable = (cells[PEAK].max(1) < UNSAFE_FROM) & (cells[COVERED].min(1) > 0)
    return _Blocks((cells[RED] + 2 * cells[GREEN] + cells[BLUE]) / 4, gain, usable, source.exposure)


def _blocks(planes: Floats) -> Floats:
    count, height, width = planes.shape
    cut = planes.reshape(count, height // _BLOCK, _BLOCK, width // _BLOCK, _BLOCK)
    return cut.transpose(0, 1, 3, 2, 4).reshape(count, -1, _BLOCK**2)
