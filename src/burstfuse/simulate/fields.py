"""Random smooth fields, from which scenes, depth and lighting are made."""

import cv2
import numpy as np

from burstfuse.runtime.arrays import Floats


def waves(rng: np.random.Generator, shape: tuple[int, int], length_px: float | tuple[float, float]) -> Floats:
    """Return a field of about unit variance whose features are `length_px` (or that many down and across) wide."""
    knots = np.ceil(np.divide(shape, length_px)).astype(int) + 1
    return cv2.resize(rng.standard_normal(knots, np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)


def fractal(
    rng: np.random.Generator, shape: tuple[int, int], length_px: float, roughness: float = 0.5, stretch: float = 1.0
) -> Floats:
    """Return waves of every length from `length_px` down to two pixels, `stretch` times as wide as they are tall."""
    octaves = range(max(1, int(np.log2(length_px))))
    total = sum(roughness**n * waves(rng, shape, (length_px / 2**n, stretch * length_px / 2**n)) for n in octaves)
    return np.asarray(total / np.sqrt(sum(roughness ** (2 * n) for n in octaves)), np.float32)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
