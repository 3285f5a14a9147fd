"""PSNR and SSIM."""

from collections.abc import Sequence

import cv2
import numpy as np

from burstfuse.runtime.arrays import Array

SSIM_WINDOW = 7
_BEST_PSNR = 100.0  # Stands for identical images, since JSON has no infinity.
_GREY = np.array([0.2125, 0.7154, 0.0721])


def psnr(result: Array, truth: Array, peak: float = 1) -> float:
    squared = float(np.mean(np.square(np.subtract(result, truth, dtype=np.float64))))
    return float(10 * np.log10(peak**2 / squared)) if squared else _BEST_PSNR


def mu_psnr(result: Array, truth: Array, mu: float) -> float:
    """Return the PSNR after log(1 + mu x) / log(1 + mu), where x = 1 is the truth's peak if that lies above 1."""
    peak = max(float(truth.max()), 1)
    first, second = (np.log1p(mu * np.clip(image / peak, 0, 1, dtype=np.float64)) for image in (result, truth))
    return psnr(first, second, np.log1p(mu))


def ssim(result: Array, truth: Array, data_ranges: Sequence[float]) -> list[float]:
    """Return the SSIM (Wang et al. 2004) of the greys, from 0 to 1, of 8-bit RGB, for each assumed data range.

    As scikit-image's by default: even 7 x 7 windows that lie wholly inside, and sample covariances.
    """

    def means(image: Array) -> Array:
        edge = SSIM_WINDOW // 2
        return cv2.blur(image, (SSIM_WINDOW, SSIM_WINDOW))[edge:-edge, edge:-edge]

    a, b = (image @ (_GREY / 255) for image in (result, truth))
    mean_a, mean_b, unbiased = means(a), means(b), SSIM_WINDOW**2 / (SSIM_WINDOW**2 - 1)
    product, squares = 2 * mean_a * mean_b, mean_a**2 + mean_b**2
    covariances, variances = unbiased * (2 * means(a * b) - product), unbiased * (means(a * a + b * b) - squares)
    return [
        float(np.mean((product + c1) * (covariances + c2) / ((squares + c1) * (variances + c2))))
        for c1, c2 in (((0.01 * span) ** 2, (0.03 * span) ** 2) for span in data_ranges)
    ]
