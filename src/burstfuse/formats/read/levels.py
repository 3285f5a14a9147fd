"""Exact levels. LibRaw rounds a DNG's black down, averages away its larger patterns and rows, and keeps one white."""

import numpy as np

from burstfuse.core.tags import Code, Compression, Directory
from burstfuse.errors import InputError
from burstfuse.formats.read.decoded import Decoded
from burstfuse.runtime.arrays import Array, Floats


def exact_black(decoded: Decoded, tags: Directory, samples: Array) -> tuple[Floats, Array]:
    """Return each site's black level, and the samples less whatever varies beyond that."""
    sites, origin = decoded.cfa, decoded.origin
    stated, (layers, height, width) = tags.numbers(Code.BlackLevel), samples.shape
    rows, columns = np.resize(tags.numbers(Code.BlackLevelRepeatDim), 2).clip(1, 64).astype(int)
    if Compression.of(tags) == Compression.LOSSY_JPEG or stated.size not in (1, rows * columns * layers):
        return decoded.black_dn, samples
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


def exact_white(decoded: Decoded, tags: Directory) -> Floats:
    """Return each site's white level."""
    stated = tags.numbers(Code.WhiteLevel)
    if len(stated) == len(decoded.cfa) == 3 and np.ptp(stated) and Compression.of(tags) != Compression.LOSSY_JPEG:
        return stated.astype(np.float32)[decoded.cfa]
    return np.full(decoded.cfa.shape, decoded.white_dn, np.float32)


def stated_white(
    name: str, white: Array, black: Array, cfa: Array, white_dn: float | None = None
) -> tuple[float, tuple[float, float, float]]:
    """Return one white level, by default the sites' highest, and each colour's saturation as a signal against it."""
    if not (white > black).all():
        site = np.argmin(white - black)
        raise InputError(
            f"{name}: its white level ({white.flat[site]:g}) is not above its black level ({black.flat[site]:g}); "
            "correct the levels."
        )
    white_dn = white_dn or float(white.max())
    signals = (white - black) / (np.float32(white_dn) - black)
    red, green, blue = (float(signals[cfa == colour].min()) for colour in range(3))
    return white_dn, (red, green, blue)
