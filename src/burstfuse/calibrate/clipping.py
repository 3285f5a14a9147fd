"""Where the sensor really saturates, which is often not the stated white level."""

from collections.abc import Sequence

import numpy as np

from burstfuse.core.burst import Frame
from burstfuse.core.cfa import tile_pattern
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import kernel
from burstfuse.runtime.parallel import parallel_map

# From this share of its clipping level, a sample is not trusted: noise and the sensor's shoulder reach that far down.
UNSAFE_FROM = 0.97

_BINS_PER_UNIT = 2000
_LOWEST, _HIGHEST = 0.25, 1.25  # The signals between which a plateau is believed.
_USUAL = 0.72  # Below this signal, a plateau must also be a sharp cut.
_PLATEAU_BINS = 16
_STRAY_SAMPLES = 8
_BAND_ROWS = 384
_FIRST_BIN = int(_LOWEST * _BINS_PER_UNIT) - 5 * _PLATEAU_BINS


def estimate_clipping(frames: Sequence[Frame]) -> Floats:
    """Return the (3,) signal at which each colour clips, for frames taken at one gain. The brightest comes last.

    Saturation piles samples up on a plateau with nothing above it. A colour without one has not been seen to clip,
    so it keeps the stated white: the brightest sample is not taken for saturation.
    """
    frame = frames[-1]
    colours = np.ascontiguousarray(tile_pattern(frame.cfa, frame.period, frame.shape[1]))
    black, scale = float(frame.black_dn.mean()), _BINS_PER_UNIT / frame.range_dn

    def count_band(top: int) -> Array:
        counts = np.zeros((3, int(_HIGHEST * _BINS_PER_UNIT) + 1), np.int64)
        with frame.reading() as samples:
            _count_bright(samples, top, colours, black, scale, counts)
        return counts

    counts = np.sum(parallel_map(count_band, range(0, frame.shape[0], _BAND_ROWS)), 0)
    plateaus = [_plateau(row) for row in counts]
    # Float data may never have been clipped at all; then nothing below its peak is.
    unclipped = frame.stated_clip
    if frame.samples.dtype.kind == "f" and counts[:, int(1.02 * _BINS_PER_UNIT) :].sum() > _STRAY_SAMPLES:
        unclipped = (1.2 * (max(map(_peak, frames)) - black) / frame.range_dn,) * 3
    return np.array([plateau or stated for plateau, stated in zip(plateaus, unclipped, strict=True)], np.float32)


def _peak(frame: Frame) -> float:
    with frame.reading() as samples:
        return float(samples.max())


def _plateau(counts: Array) -> float | None:
    from_top = np.cumsum(counts[::-1])
    if from_top[-1] <= 2 * _STRAY_SAMPLES:
        return None
    top = len(counts) - 1 - int(np.argmax(from_top > _STRAY_SAMPLES + 1e-5 * from_top[-1]))
    start = top - _PLATEAU_BINS
    band, below = counts[start : top + 1], counts[start - 4 * _PLATEAU_BINS : start]
    if not _LOWEST * _BINS_PER_UNIT <= top < len(counts) - 1 or band.sum() <= max(below.sum(), 2 * _STRAY_SAMPLES):
        return None
    centre = int(np.argmax(np.cumsum(band) >= band.sum() / 2))
    # Far below the stated white, a plain patch is likelier, unless the cut is sharp and the scene runs up to it.
    is_cut = band[max(centre - 1, 0) : centre + 2].sum() > 0.6 * band.sum() and below.sum() > band.sum() / 500
    if top < _USUAL * _BINS_PER_UNIT and not is_cut:
        return None
    # A noisy plateau reaches as far below its centre as above it.
    return (start + max(2 * centre - _PLATEAU_BINS, 0)) / _BINS_PER_UNIT


@kernel
def _count_bright(samples: Array, top: int, colours: Array, black: float, scale: float, counts: Array) -> None:
    """Add the bright samples of a band of rows to each colour's histogram."""
    last = counts.shape[1] - 1
    threshold = np.float32(black + _FIRST_BIN / scale)
    for layer in range(samples.shape[0]):
        for y in range(top, min(top + _BAND_ROWS, samples.shape[1])):
            row, row_colours = samples[layer, y], colours[layer, y % colours.shape[1]]
            for x in range(len(row)):
                if row[x] > threshold:
                    counts[row_colours[x], int(min((row[x] - black) * scale + 0.5, last))] += 1
