"""What a lens, and the filter behind it, do to (H, W, 3) light that has `fineness` pixels for each of the sensor's."""

import cv2
import numpy as np

from burstfuse.runtime.arrays import Floats
from burstfuse.simulate.settings import Optics

_RED, _BLUE = 0, 2


def focused(light: Floats, optics: Optics, fineness: int) -> Floats:
    """Return the light after the lens's blur and the anti-aliasing filter."""
    if optics.softness_px:
        light = cv2.GaussianBlur(light, (0, 0), fineness * optics.softness_px)
    if optics.defocus_px:
        green, light = light[..., 1], cv2.GaussianBlur(light, (0, 0), fineness * optics.defocus_px)
        light[..., 1] = green
    if optics.low_pass_px:
        half = fineness * optics.low_pass_px / 2
        places = np.arange(-np.ceil(half), np.ceil(half) + 1)
        taps = sum(np.maximum(1 - abs(places - spot), 0) for spot in (-half, half)) / 2
        light = cv2.sepFilter2D(light, -1, taps, taps)
    return light


def with_fringes(light: Floats, optics: Optics, fineness: int) -> Floats:
    """Return the light with red enlarged about the centre, and blue reduced."""
    if not optics.aberration_px:
        return light
    planes, size = list(cv2.split(light)), light.shape[1::-1]
    growth = fineness * optics.aberration_px / (np.hypot(*size) / 2)
    for colour, zoom in ((_RED, 1 + growth), (_BLUE, 1 - growth)):
        matrix = cv2.getRotationMatrix2D(((size[0] - 1) / 2, (size[1] - 1) / 2), 0, zoom)
        planes[colour] = cv2.warpAffine(planes[colour], matrix, size, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT_101)
    return cv2.merge(planes)
