"""How much more blurred one aligned frame is than another."""

import cv2
import numpy as np

from burstfuse.align.patches import Evidence
from burstfuse.align.pyramid import PATCH, Level
from burstfuse.runtime.arrays import Array, Floats

_PATCHES = 400


def relative_blur(level: Level, flow_yx_px: Floats, evidence: Evidence) -> float:
    """Return the variance per axis, in square sensor pixels, of the blur that turns the fixed image into the moving.

    It is negative when the moving image is the sharper one. To second order a blur of variance v adds v / 2 times
    the Laplacian, so v is the slope of the difference against the Laplacian on the most contrasty patches.
    """
    merit = np.where(evidence.mismatch < 0.5, evidence.contrast, 0)
    merit[[0, -1]] = merit[:, [0, -1]] = 0
    count = min(_PATCHES, merit.size // 4, int((merit > 4).sum()))
    if count < 3:
        return 0.0
    rows, columns = np.unravel_index(np.argpartition(merit.ravel(), -count)[-count:], merit.shape)
    grid = np.mgrid[-2 : PATCH + 2, -2 : PATCH + 2][:, None] + PATCH * np.stack([rows, columns])[..., None, None]
    fixed = _sample(level.fixed, grid)
    moving = _sample(level.moving, grid + flow_yx_px[:, rows, columns, None, None] / level.scale)
    # This blend's noise is uncorrelated with that of the difference, so noise does not pass for blur.
    blend = fixed + level.share * (moving - fixed)
    laplacian = (
        blend[:, :-2, 1:-1] + blend[:, 2:, 1:-1] + blend[:, 1:-1, :-2] + blend[:, 1:-1, 2:] - 4 * blend[:, 1:-1, 1:-1]
    )
    # Contrast enters the fit too, so that a wrong exposure ratio does not pass for blur either.
    planes = np.stack([laplacian, blend[:, 1:-1, 1:-1], (moving - fixed)[:, 1:-1, 1:-1]]).astype(np.float64)
    planes -= planes.mean((2, 3), keepdims=True)
    planes /= np.sqrt(np.maximum(evidence.residual[rows, columns], 1))[:, None, None]
    moments = np.einsum("apyx,bpyx->ab", planes, planes)
    slope = np.linalg.lstsq(moments[:2, :2], moments[:2, 2])[0][0]
    return float(2 * slope * level.scale**2)


def _sample(image: Floats, grid_yx: Array) -> Floats:
    y, x = grid_yx.reshape(2, grid_yx.shape[1], -1).astype(np.float32)
    return cv2.remap(image, x, y, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE).reshape(grid_yx.shape[1:])
