"""Frames from a sensor without colour filters. They are merged and restored as a Bayer mosaic of a grey world."""

import cv2
import numpy as np

from burstfuse.core.cfa import parse_cfa, tile_pattern
from burstfuse.merge.tile import MergedTile
from burstfuse.runtime.arrays import Floats

# Detail of this many standard deviations of the merge's noise is halved.
_GRID_SIGMAS, _PIT_SIGMAS = 1.0, 0.7


def as_grey(camera_rgb: Floats, tile: MergedTile) -> Floats:
    """Return the (H, W) brightness of a restored tile.

    Restoration takes the very finest stripes for colour, so each pixel's own colour holds them. Where that differs from
    the brightness by less than noise, it is a faint grid instead. Lone pits of that size are what is left of noise too.
    """
    size = camera_rgb.shape[:0:-1]
    variance = cv2.resize(tile.shot * np.maximum(tile.level, 0) + tile.read_variance, size)
    brightness = (camera_rgb[0] + 2 * camera_rgb[1] + camera_rgb[2]) / 4
    stripes = np.take_along_axis(camera_rgb, tile_pattern(parse_cfa("RGGB"), *size[::-1]), 0)[0] - brightness
    grey = brightness + _shrunk(stripes, cv2.blur(stripes**2, (3, 3)), _GRID_SIGMAS**2 * variance)
    smooth = cv2.medianBlur(grey, 3)
    return smooth + _shrunk(grey - smooth, (grey - smooth) ** 2, _PIT_SIGMAS**2 * variance)


def _shrunk(detail: Floats, energy: Floats, noise: Floats) -> Floats:
    return detail * energy / (energy + noise)
