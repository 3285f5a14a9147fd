"""A look through a burst's frames: each one's thumbnail, and a map of what moved in the picture."""

import cv2
import numpy as np

from burstfuse.core.burst import Burst
from burstfuse.core.grid import Grid
from burstfuse.core.tiles import Box
from burstfuse.image.fused import FusedImage
from burstfuse.render.orientation import upright
from burstfuse.report.movement import BLOCK_PX, Glimpse, glimpse, movement
from burstfuse.report.small import as_shot, fitted
from burstfuse.runtime.arrays import Array, Floats

_THUMBNAIL_PX = 240
_MOST_FRAMES = 14  # Of a longer burst, this many are shown and searched for movement.
_RED, _MOST_OPACITY = (255, 30, 30), 0.8


def survey(burst: Burst, image: FusedImage) -> tuple[dict[int, Array], Floats]:
    """Return the frames' thumbnails by their numbers, and the upright map of what moved in the picture."""
    used, sources, sensor_shape = image.analysis.used, image.analysis.sources(burst), image.grid.sensor_shape
    blocks = Grid.over(Box(0, 0, *sensor_shape), sensor_shape, 1 / BLOCK_PX)
    shown = blocks.pixels_of(image.grid.area_of(image.shown)).slices

    def thumbnail(it: Glimpse) -> Array:
        return as_shot(fitted(it.camera_rgb[shown], _THUMBNAIL_PX) * it.source.exposure, image.camera)

    reference = glimpse(sources[0])
    thumbnails, moved = {used[0]: thumbnail(reference)}, np.zeros(blocks.shape, np.float32)
    for at in np.linspace(0, len(used) - 1, min(len(used), _MOST_FRAMES)).round().astype(int)[1:]:
        other = glimpse(sources[at])
        thumbnails[used[at]], moved = thumbnail(other), np.maximum(moved, movement(reference, other))
    return thumbnails, np.ascontiguousarray(upright(moved[shown], image.camera.orientation))


def movement_tint(moved: Floats) -> Array:
    """Return the map as 8-bit RGBA, to be laid over the picture in grey."""
    tint = np.full((*moved.shape, 4), (*_RED, 0), np.uint8)
    tint[..., 3] = 255 * _MOST_OPACITY * cv2.dilate(moved, None)
    return tint
