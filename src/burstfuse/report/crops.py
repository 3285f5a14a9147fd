"""Choose the parts of a picture that show what merging did."""

import cv2
import numpy as np

from burstfuse.core.tiles import Box
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import block_means

CROP_PX = 288
_STEPS = 6  # Places tried along a crop's side.
_SHADOW, _HIGHLIGHT = 110, 170  # Of 255.
_STRONG_EDGE = 6  # Levels. A single edge beyond this counts no more than texture.
_LEAST_MOVED, _LEAST_REGAINED = 0.01, 8


def telling_crops(before: Array, after: Array, moved: Floats) -> list[tuple[str, Box]]:
    """Return labelled squares that do not overlap. One that would show nothing is left out."""
    step = max(min(CROP_PX, *after.shape[:2]) // _STEPS, 1)
    steps = min(_STEPS, *after.shape[:2])
    ours, theirs = (cv2.cvtColor(it, cv2.COLOR_RGB2GRAY) for it in (after, before))

    def blocks(levels: Array) -> Floats:
        return block_means(levels.astype(np.float32), step)

    # Between the scales of grain and of lighting.
    detail = blocks(np.minimum(cv2.absdiff(cv2.blur(ours, (3, 3)), cv2.blur(ours, (9, 9))), _STRONG_EDGE))
    level, change = blocks(ours), blocks(cv2.absdiff(ours, theirs))
    regained = np.abs(level - blocks(theirs)) * (level > _HIGHLIGHT)
    merits = {
        "Movement": (cv2.resize(moved, level.shape[::-1], interpolation=cv2.INTER_AREA), _LEAST_MOVED),
        "Highlights": (regained * np.minimum(detail + 0.5, 1), _LEAST_REGAINED),
        "Shadows": (detail * change * np.clip(1 - level / _SHADOW, 0, 1), 0),
        "Detail": (detail, -1),
    }
    crops, free = [], np.ones(np.subtract(level.shape, steps - 1), bool)
    for label, (merit, least) in merits.items():
        means = np.lib.stride_tricks.sliding_window_view(merit, (steps, steps)).mean((2, 3))
        # A subject should be in the middle of its crop, not just within it.
        centred = np.where(free, cv2.GaussianBlur(means, (0, 0), 1), -1)
        row, column = divmod(int(centred.argmax()), means.shape[1])
        if free[row, column] and means[row, column] > least:
            crops.append((label, Box(row * step, column * step, steps * step, steps * step)))
            free[max(row - steps + 1, 0) : row + steps, max(column - steps + 1, 0) : column + steps] = False
    return crops
