"""Exact black levels. LibRaw rounds a DNG's down, and averages away its larger patterns and its rows."""

from typing import Any

import numpy as np

from burstfuse.arrays import Array, Floats
from burstfuse.tiff import Code, Directory

_LOSSY_JPEG = 34892


def exact_black(raw: Any, sites: Array, tags: Directory, origin: Array, samples: Array) -> tuple[Floats, Array]:
    """Return each site's black level, and the samples less whatever varies beyond that.

    Args:
        sites: The layout in LibRaw's four colour indices.
        origin: Where (y, x) the samples start in the file's active area.
    """
    stated, (layers, height, width) = tags.numbers(Code.BlackLevel), samples.shape
    rows, columns = np.resize(tags.numbers(Code.BlackLevelRepeatDim), 2).clip(1, 64).astype(int)
    if tags.number(Code.Compression) == _LOSSY_JPEG or stated.size not in (1, rows * columns * layers):
        return np.array(raw.black_level_per_channel, np.float32)[sites], samples
    pattern = np.resize(stated, (rows, columns, layers)).transpose(2, 0, 1).astype(np.float32)
    y, x = np.arange(height) + origin[0], np.arange(width) + origin[1]
    down, across = (
        deltas[index].astype(np.float32)
        if len(deltas := tags.numbers(code)) > index[-1]
        else np.zeros(len(index), "f4")
        for code, index in ((Code.BlackLevelDeltaV, y), (Code.BlackLevelDeltaH, x))
    )
    period = sites.shape[1]
    if not (down.any() or across.any()) and (period % rows == period % columns == 0 or np.ptp(pattern) == 0):
        return pattern[:, y[:period] % rows][:, :, x[:period] % columns], samples
    black = pattern[:, y % rows][:, :, x % columns] + down[:, None] + across
    mean = np.float32(black.mean(dtype=np.float64))
    return np.full(sites.shape, mean), np.ascontiguousarray(samples - (black - mean))
