"""What to show where even the shortest frame is clipped."""

import cv2
import numpy as np

from burstfuse.arrays import Floats
from burstfuse.jit import helper, kernel


def repair_highlights(camera_rgb: Floats, clipped: Floats, ceiling: Floats, clip: Floats, neutral: Floats) -> None:
    """Rebuild clipped colours of a (3, H, W) tile in place.

    One clipped colour rises to the mean of the other two, after white balance. With two or three clipped the hue is
    unknown, and the pixel becomes neutral. Left alone, equal clipping would turn magenta under white balance.

    Args:
        clipped, ceiling: As in `MergedTile`.
        clip: (3,), the signal at which each colour clips.
        neutral: (3, 1, 1) or (3, H, W), the camera's response to white.
    """
    if clipped.max() > 0.02:
        size = camera_rgb.shape[:0:-1]
        share, ceiling = cv2.resize(cv2.dilate(clipped, None), size), cv2.resize(ceiling, size)
        _repair(camera_rgb.reshape(3, -1), share.ravel(), ceiling.ravel(), clip[1] / clip, neutral.reshape(3, -1))


@helper
def _lost(share_of_ceiling: np.float32) -> np.float32:
    return min(max((share_of_ceiling - np.float32(0.8)) * np.float32(1 / 0.16), np.float32(0)), np.float32(1))


@kernel
def _repair(rgb: Floats, share: Floats, ceiling: Floats, per_clip: Floats, neutral: Floats) -> None:
    zero, half = np.float32(0), np.float32(0.5)
    for i in range(len(share)):
        if share[i] > zero:
            amount = min(share[i] + share[i], np.float32(1))
            lost_r = amount * _lost(rgb[0, i] * per_clip[0] / ceiling[i])
            lost_g = amount * _lost(rgb[1, i] * per_clip[1] / ceiling[i])
            lost_b = amount * _lost(rgb[2, i] * per_clip[2] / ceiling[i])
            k = min(i, neutral.shape[1] - 1)
            r, g, b = rgb[0, i] / neutral[0, k], rgb[1, i] / neutral[1, k], rgb[2, i] / neutral[2, k]
            top = max(r, g, b)
            second = max(min(lost_r, lost_g), min(max(lost_r, lost_g), lost_b))
            r, g, b = (
                r + lost_r * max((g + b) * half - r, zero),
                g + lost_g * max((r + b) * half - g, zero),
                b + lost_b * max((r + g) * half - b, zero),
            )
            rgb[0, i] = (r + second * (top - r)) * neutral[0, k]
            rgb[1, i] = (g + second * (top - g)) * neutral[1, k]
            rgb[2, i] = (b + second * (top - b)) * neutral[2, k]
