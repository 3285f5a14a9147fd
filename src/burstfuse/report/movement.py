"""Small aligned copies of the frames, and what moved between them."""

from typing import NamedTuple

import cv2
import numpy as np

from burstfuse.align.cells import BLUE, CELL_VARIANCE, FADE_FROM
from burstfuse.align.source import Source
from burstfuse.align.view import view_frame
from burstfuse.core.tiles import Box, split
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.parallel import parallel_map

BLOCK_PX = 4
_TILE_PX = 512
_SMOOTHED_SAMPLES = 8  # About how many independent cells a smoothed block holds.
# A difference counts from so many deviations of the noise plus this share of the light, and fully at twice that.
_DEVIATIONS, _SHARE = 3.0, 0.12


class Glimpse(NamedTuple):
    """A frame in the reference's geometry, in blocks of `BLOCK_PX`.

    Attributes:
        camera_rgb: (h, w, 3) radiance.
        unclipped, covered: (h, w), 1 where that holds for a block and its neighbours.
    """

    source: Source
    camera_rgb: Floats
    unclipped: Array
    covered: Array


def glimpse(source: Source) -> Glimpse:
    height, width = (side // BLOCK_PX * BLOCK_PX for side in source.frame.shape)
    planes = np.empty((height // 2, width // 2, 5), np.float32)

    def look(box: Box) -> None:
        view = view_frame(source, source.motion.flow_yx_px, box)
        flaws = ((view.peak > FADE_FROM).astype(np.float32), 1 - view.covered)
        planes[Box(*(side // 2 for side in box)).slices] = cv2.merge([*view.cells[: BLUE + 1], *flaws])

    parallel_map(look, split((height, width), _TILE_PX))
    size = width // BLOCK_PX, height // BLOCK_PX
    camera_rgb, flaws = (cv2.resize(it, size, interpolation=cv2.INTER_AREA) for it in np.split(planes, [3], 2))
    return Glimpse(source, camera_rgb, *cv2.split(cv2.erode((flaws <= 0).astype(np.uint8), None)))


def movement(reference: Glimpse, other: Glimpse) -> Floats:
    """Return how surely each block shows something else in the two frames, from 0 to 1.

    Each must lie outside all that the other shows nearby. Blur, aliasing and slight misalignment only mix neighbours,
    so they do not count.
    """
    ours, theirs = (cv2.GaussianBlur(it.camera_rgb, (3, 3), 0) for it in (reference, other))

    def brighter(values: Floats, than: Floats, unclipped: Array) -> Floats:
        """A clipped value may be higher than it reads, so nothing is known to be brighter."""
        return np.minimum(values - cv2.dilate(than, None), cv2.erode(values, None) - than) * unclipped[..., None]

    gap = np.maximum(brighter(ours, theirs, other.unclipped), brighter(theirs, ours, reference.unclipped))
    light = np.maximum(np.minimum(ours, theirs), 0)
    variance = reference.source.noise.variance(light) + other.source.noise.variance(light)
    allowed = _DEVIATIONS * np.sqrt(variance * np.array(CELL_VARIANCE, np.float32) / _SMOOTHED_SAMPLES) + _SHARE * light
    excess = np.maximum.reduce(cv2.split(gap / allowed))
    return cv2.medianBlur((np.clip(excess - 1, 0, 1) * other.covered).astype(np.float32), 3)
