"""Refine a frame's motion, and find its blur, against the estimate: Lucas-Kanade with three more unknowns."""

import cv2
import numpy as np

from burstfuse.align.motion import enlarge_nodes
from burstfuse.merge.running import Traits
from burstfuse.refine.estimate import BLOCK_CELLS, Estimate
from burstfuse.refine.prediction import BLUR_XX, BLUR_YY, CHANGES, PREDICTED, Samples
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.jit import helper, kernel
from burstfuse.runtime.lanes import LANES, Lanes, by_colour, load, store

# For each change, in its own unit: how large it usually is, and the most that a linear model can stand for.
_USUAL = np.array([0.25, 0.25, 0.5, 0.5, 0.35], np.float32)
_MOST = np.array([0.7, 0.7, 1.5, 1.5, 1.0], np.float32)
# The reference differs from the estimate only by what the other frames did to it.
_REFERENCE_SHARE = 0.4
_LEAST_BLUR_PX2, _MOST_BLUR_PX2 = -0.2, 0.8
_OUTLIER_SIGMAS = 3.0


def fitted_changes(samples: Samples, estimate: Estimate, frame: Traits, allowed: Floats, is_reference: bool) -> Floats:
    """Return the (CHANGES, block rows, block columns) that best turn the estimate into the frame.

    Each block is solved with its eight neighbours, which makes a window of about 14 pixels' standard deviation.
    """
    blur_px2 = np.float32(np.clip(frame.blur_px2, _LEAST_BLUR_PX2, _MOST_BLUR_PX2))
    sums = _normal_equations(samples, estimate.leeway, frame, blur_px2, allowed)
    pooled = cv2.GaussianBlur(sums.reshape(*sums.shape[:2], -1), (3, 3), 0, borderType=cv2.BORDER_CONSTANT)
    system = np.ascontiguousarray(pooled.reshape(sums.shape).transpose(2, 3, 0, 1), np.float64)
    for index, usual in enumerate(_USUAL * (_REFERENCE_SHARE if is_reference else 1)):
        system[index, index] += usual**-2
    for index in range(CHANGES):  # Gauss-Jordan, on all blocks at once. The matrix is positive definite.
        pivot = system[index] / system[index, index]
        system -= system[:, index, None] * pivot
        system[index] = pivot
    changes = system[:, CHANGES].astype(np.float32)
    changes[[BLUR_YY, BLUR_XX]] += blur_px2
    return np.clip(changes, -_MOST[:, None, None], _MOST[:, None, None])


def by_cell(changes: Floats) -> Floats:
    return enlarge_nodes(changes, (BLOCK_CELLS * changes.shape[1], BLOCK_CELLS * changes.shape[2]), BLOCK_CELLS)


@helper
def tolerance(samples: Samples, leeway: Floats, frame: Traits, plane: int, row: int, x: int) -> Lanes:
    """Return the variance that a run of residuals has where nothing moves."""
    red, green, blue = load(leeway, (0, row, x)), load(leeway, (1, row, x)), load(leeway, (2, row, x))
    noise = frame.shot * max(load(samples.terms, (plane, PREDICTED, row, x)), 0) + frame.read_variance
    return noise + by_colour(load(samples.colours, (plane, row, x)), red, green, blue)


@kernel
def _normal_equations(samples: Samples, leeway: Floats, frame: Traits, blur_px2: np.float32, allowed: Floats) -> Floats:
    """Return each block's (CHANGES, CHANGES + 1) weighted products of the derivatives, and last of the residual."""
    (planes, rows, columns), terms = samples.radiance.shape, samples.terms
    out = np.zeros((rows // BLOCK_CELLS, columns // BLOCK_CELLS, CHANGES, CHANGES + 1), np.float32)
    sums, factors = np.empty((CHANGES, CHANGES + 1, LANES), np.float32), np.empty((CHANGES + 1, LANES), np.float32)
    for block in range(len(out)):
        for x in range(0, columns, LANES):
            sums[:] = 0
            for row in range(block * BLOCK_CELLS, (block + 1) * BLOCK_CELLS):
                for plane in range(planes):
                    for change in range(CHANGES):
                        store(factors, (change, 0), load(terms, (plane, change, row, x)))
                    residual = load(samples.radiance, (plane, row, x)) - load(terms, (plane, PREDICTED, row, x))
                    residual -= blur_px2 * (load(factors, (BLUR_YY, 0)) + load(factors, (BLUR_XX, 0)))
                    store(factors, (CHANGES, 0), residual)
                    variance = tolerance(samples, leeway, frame, plane, row, x)
                    weight = load(allowed, (row, x)) / (variance + residual * residual * _OUTLIER_SIGMAS**-2)
                    for i in range(CHANGES):
                        weighted = weight * load(factors, (i, 0))
                        for j in range(i, CHANGES + 1):
                            store(sums, (i, j, 0), load(sums, (i, j, 0)) + weighted * load(factors, (j, 0)))
            for half in range(LANES // BLOCK_CELLS):
                for i in range(CHANGES):
                    for j in range(i, CHANGES + 1):
                        total = np.float32(0)
                        for lane in range(BLOCK_CELLS):
                            total += sums[i, j, half * BLOCK_CELLS + lane]
                        out[block, x // BLOCK_CELLS + half, i, j] = total
                        if j < CHANGES:
                            out[block, x // BLOCK_CELLS + half, j, i] = total
    return out
