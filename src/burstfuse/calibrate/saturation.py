"""Saturation that is no single level, because it varies by pixel, by column or across the frame.

In a histogram that looks like any bright, plain patch. So each bright block is asked whether it still answers to
light, in four ways. A way that also accuses the mid-tones is misled by these frames, and is not heard.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from burstfuse.calibrate.blocks import block_grid, block_signals, colour_moments
from burstfuse.calibrate.noise import NoiseModel
from burstfuse.core.burst import Frame
from burstfuse.core.cfa import tile_pattern
from burstfuse.runtime.arrays import Array, Floats

# Saturation lies at most this far below the brightest block of its colour.
WIDEST_SPREAD = 0.75

_SIDE, _BLOCKS = 12, 4000
_LOWEST = 0.5
_FROZEN = 0.15  # The share of the noise's variance below which samples cannot be following light.
_LEAST_BLOCKS = 3
_ALIKE = 0.97  # Colours within this share of each other have equal counts.
_MID_TONES = 0.2, 0.65  # As shares of the brightest block.


class BrightBlocks:
    """Blocks of the brightest of some frames that were taken at one gain. It comes last in `frames`."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self._frames, self._frame = frames, frames[-1]
        self._corners = block_grid(self._frame, _SIDE, _BLOCKS)
        self._blocks = block_signals(self._frame, self._corners, _SIDE)
        self._means, self._squares, _ = colour_moments(self._frame, self._blocks)
        self.tops: Floats = self._means.max(0)
        self._middle = (self._means > _MID_TONES[0] * self.tops) & (self._means < _MID_TONES[1] * self.tops)

    def lowest_saturation(self, clip: Floats, noise: NoiseModel) -> Floats:
        """Return the (3,) `clip`, lowered to where the first photosites of each colour are full."""
        frame, means = self._frame, self._means
        spreads = np.sqrt(np.maximum(self._squares - means**2, 0))
        bright = (means > np.maximum(WIDEST_SPREAD * self.tops, _LOWEST)) & (spreads < 0.04 * means)
        # Only blocks that lie mostly below the known level could change it.
        colours, found = tile_pattern(frame.cfa, _SIDE, _SIDE), np.full(3, np.inf, np.float32)
        below = colour_moments(frame, (self._blocks < 0.997 * clip[colours]).astype(np.float32)).means > 0.8
        if (bright & below).sum(0).max() < _LEAST_BLOCKS:
            return clip
        middle, full = self._middle, np.zeros_like(bright)
        for accused in self._accusations(noise.variance(means)):
            if (accused & middle).sum() <= 0.05 * middle.sum():
                full |= accused & bright
        # A few among many that the known level explains are something that moved.
        for colour in np.flatnonzero((full & below).sum(0) >= np.maximum(_LEAST_BLOCKS, 0.05 * full.sum(0))):
            found[colour] = np.percentile((means - 2.5 * spreads)[(full & below)[:, colour], colour], 5)
        # A colour that fills too few blocks, and stops where the others do, saturates as they do.
        shown = np.isfinite(found)
        if shown.any():
            peaks = np.array([self._blocks[:, colours == colour].max() for colour in range(3)])
            found[~shown & (peaks < 1.02 * peaks[shown].max()) & (full.sum(0) < _LEAST_BLOCKS)] = found.min()
        return np.minimum(clip, found)

    def _accusations(self, variance: Array) -> Iterator[Array]:
        """Yield (B, 3) masks of the blocks that seem saturated."""
        frame, blocks, means, step = self._frame, self._blocks, self._means, self._frame.period

        def lacks_noise(difference: Floats) -> Array:
            return colour_moments(frame, difference).squares < 2 * _FROZEN * variance

        yield lacks_noise(blocks[:, :, step:] - blocks[:, :, :-step]) | lacks_noise(
            blocks[..., step:] - blocks[..., :-step]
        )
        if frame.camera.colour.neutral.min() < 0.85:  # Equal counts in all colours would be a vivid magenta.
            yield (means.min(1) > _ALIKE * means.max(1))[:, None] & (self.tops.min() > _ALIKE * self.tops.max())
        if len(self._frames) > 1:
            yield lacks_noise(blocks - block_signals(self._frames[-2], self._corners, _SIDE))
            yield self._outshone()

    def _outshone(self) -> Array:
        """Return where the darkest frame shows more light than this one ever records, with room for shake."""
        darker = colour_moments(self._frame, block_signals(self._frames[0], self._corners, _SIDE)).means
        fair = self._middle & (darker > 0)
        ratio = np.median(self._means[fair] / darker[fair]) if fair.sum() > 10 else 0.0
        rows = len(np.unique(self._corners[:, 0]))
        least = cv2.erode(darker.reshape(rows, -1, 3), None).reshape(-1, 3)
        return ratio * least > 1.15 * self.tops
