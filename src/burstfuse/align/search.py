"""A first guess at large motion, by trying every shift and a few turns on thumbnails."""

import cv2
import numpy as np

from burstfuse.align.pyramid import Level
from burstfuse.runtime.arrays import Floats

_REACH = 0.14  # Of the frame's height and width.
_TURNS_DEG = (0.0, -1.3, 1.3, -2.6, 2.6)


def search_rigid(level: Level) -> tuple[float, float, float]:
    """Return the shift (y, x) in sensor pixels and the turn in radians that match the two images best."""
    fixed, moving = structure(level.fixed, level.noise), structure(level.moving, level.noise)
    height, width = fixed.shape
    reach_y, reach_x = int(_REACH * height) + 1, int(_REACH * width) + 1
    padded = cv2.copyMakeBorder(moving, reach_y, reach_y, reach_x, reach_x, cv2.BORDER_CONSTANT, value=0)
    shifts_y, shifts_x = np.mgrid[-reach_y : reach_y + 1, -reach_x : reach_x + 1]
    overlap = (1 - abs(shifts_y) / height) * (1 - abs(shifts_x) / width)
    # Of equally good matches, as on stripes, the smallest motion is the likeliest.
    preference = (1 - 0.1 * np.hypot(shifts_y / reach_y, shifts_x / reach_x)) / np.sqrt(overlap)
    energy = float(np.sqrt(np.sum(fixed**2) * np.sum(moving**2))) + 1e-12
    # A match has to beat what unrelated noise reaches by chance.
    best, best_score = (0.0, 0.0, 0.0), 8 / np.sqrt(fixed.size)
    for turn in _TURNS_DEG:
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), -turn, 1)
        turned = cv2.warpAffine(fixed, matrix, (width, height))
        scores = cv2.matchTemplate(padded, turned, cv2.TM_CCORR) * preference * (1 - 0.005 * abs(turn)) / energy
        peak = np.unravel_index(np.argmax(scores), scores.shape)
        if scores[peak] > best_score:
            best_score = scores[peak]
            best = float(shifts_y[peak] * level.scale), float(shifts_x[peak] * level.scale), float(np.radians(turn))
    return best


def structure(image: Floats, noise: float) -> Floats:
    """Band-pass, and even out contrast so that one bright moving subject cannot outvote the scene."""
    band = cv2.GaussianBlur(image, (0, 0), 0.7) - cv2.GaussianBlur(image, (0, 0), 2.5)
    energy = cv2.GaussianBlur(band * band, (0, 0), 3)
    return band / np.sqrt(energy + np.float32(2 * noise + 0.1 * energy.mean()))
