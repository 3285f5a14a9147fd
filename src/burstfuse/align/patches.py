"""What each 8 x 8 patch says about the motion: one Lucas-Kanade step, and how far to believe it."""

from dataclasses import dataclass

import numpy as np

from burstfuse.align.pyramid import PATCH, Level
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import flat
from burstfuse.runtime.jit import helper, kernel, loop
from burstfuse.runtime.lanes import Lanes, counting, total, two_rows

# The planes of the normal equations H u = pull, and then the rest of the `Evidence`.
YY, YX, XX, PULL_Y, PULL_X, _RESIDUAL, _CONTRAST, _MISMATCH, _PLANES = range(9)
HESSIAN, PULL = slice(YY, PULL_Y), slice(PULL_Y, _RESIDUAL)
# Filtered noise is correlated: gradients meet about this much of the density that it has at zero frequency.
_GRADIENT_DENSITY = 0.7
# Found on simulated bursts: the residual that noise alone seldom passes, and the mismatch that halves a patch's say.
_NOISE_RESIDUAL, _DOUBTFUL_MISMATCH = 1.3, 0.2
MATCHES_BELOW = 0.15


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Evidence:
    """Per node. A correction u to the flow, in sensor pixels, has the likelihood exp(pull . u - u' H u / 2).

    Attributes:
        normal: (5, rows, columns): `HESSIAN` and `PULL`.
        residual: The variance of the patches' difference, over that of noise.
        contrast: The sum of the two patches' variances, over that of noise. It is 0 outside the frame.
        mismatch: 0 where the patches agree, and about 1 where they are unrelated.
    """

    normal: Floats
    residual: Floats
    contrast: Floats
    mismatch: Floats


def measure(level: Level, flow_yx_px: Floats, active: Array | None = None) -> Evidence:
    """Compare the fixed image with the moving one displaced by (2, rows, columns) flow, at the `active` nodes."""
    active = np.ones(level.nodes, bool) if active is None else active
    out = _evidence(level, np.ascontiguousarray(flow_yx_px, np.float32), active)
    return Evidence(normal=out[:_RESIDUAL], residual=out[_RESIDUAL], contrast=out[_CONTRAST], mismatch=out[_MISMATCH])


@kernel
def _evidence(level: Level, flow_yx_px: Floats, active: Array) -> Floats:
    """Sum over each patch, and weigh the sums by how far they can be believed."""
    out, one, zero = np.zeros((_PLANES, *active.shape), np.float32), np.float32(1), np.float32(0)
    _patch_sums(
        level.fixed, level.moving, flow_yx_px, np.float32(1 / level.scale), active, np.float32(level.share), out
    )
    planes, per_noise = flat(out), np.float32(1 / level.noise)
    for i in range(active.size):
        residual, contrast = planes[_RESIDUAL, i] * per_noise, planes[_CONTRAST, i] * per_noise
        mismatch = max(residual - np.float32(_NOISE_RESIDUAL), zero) / (contrast + one)
        planes[_RESIDUAL, i], planes[_CONTRAST, i], planes[_MISMATCH, i] = residual, contrast, mismatch
        # Noise has gradients too, but they say nothing about motion.
        energy = planes[YY, i] + planes[XX, i] + np.float32(1e-12)
        real = max(one - np.float32(2 * PATCH**2 * level.gradient_noise) / energy, zero)
        doubt = max(residual, one) * (one + (mismatch * np.float32(1 / _DOUBTFUL_MISMATCH)) ** 2)
        worth = real / (np.float32(_GRADIENT_DENSITY) * doubt)
        for plane in range(_RESIDUAL):
            planes[plane, i] *= worth * (real if plane < PULL_Y else np.float32(level.scale))
    return out


@kernel
def after_step(normal: Floats, step_yx_px: Floats) -> None:
    """Update the pull in place for a step that has been taken."""
    planes, down, across = flat(normal), flat(step_yx_px)[0], flat(step_yx_px)[1]
    for i in range(len(down)):
        planes[PULL_Y, i] -= planes[YY, i] * down[i] + planes[YX, i] * across[i]
        planes[PULL_X, i] -= planes[YX, i] * down[i] + planes[XX, i] * across[i]


@kernel
def solve(normal: Floats, damping: float) -> Floats:
    """Return the most likely (2, rows, columns) step under a prior of precision `damping`."""
    step, planes = np.empty((2, *normal.shape[1:]), np.float32), flat(normal)
    down, across = flat(step)[0], flat(step)[1]
    for i in range(len(down)):
        yy, yx, xx = planes[YY, i] + damping, np.float64(planes[YX, i]), planes[XX, i] + damping
        determinant = max(yy * xx - yx * yx, 1e-5 * yy * xx + 1e-20)
        down[i] = (xx * planes[PULL_Y, i] - yx * planes[PULL_X, i]) / determinant
        across[i] = (yy * planes[PULL_X, i] - yx * planes[PULL_Y, i]) / determinant
    return step


@loop
def _patch_sums(
    fixed: Floats, moving: Floats, flow: Floats, per_px: np.float32, active: Array, share: np.float32, out: Floats
) -> None:
    """Sum, per patch, g g' and g d, where g is the gradient of the two images' blend and d their difference."""
    height, width = fixed.shape
    side = PATCH + 2
    count = np.float32(PATCH * PATCH)
    for i in range(out.shape[1]):
        for j in range(out.shape[2]):
            # Patches at the border slide inwards, far enough for both images to cover them.
            down, across = flow[0, i, j] * per_px, flow[1, i, j] * per_px
            shift_y, shift_x = int(np.floor(down)), int(np.floor(across))
            top = min(max(i * PATCH - 1, 0, -shift_y), height - side, height - side - 1 - shift_y)
            left = min(max(j * PATCH - 1, 0, -shift_x), width - side, width - side - 1 - shift_x)
            slide = max(abs(top - i * PATCH), abs(left - j * PATCH))
            if not active[i, j] or slide > PATCH - 2 or min(top, left, top + shift_y, left + shift_x) < 0:
                continue
            motion = shift_y, shift_x, down - np.float32(shift_y), across - np.float32(shift_x)
            origin, x = fixed[top + side // 2, left + side // 2], left + 1
            yy = yx = xx = yd = xd = sum_y = sum_x = sum_d = dd = sum_b = bb = bd = counting(0) * 0
            for y in range(top + 1, top + 1 + PATCH, 2):
                b, d = _compare(fixed, moving, y, x, motion, share)
                above, below = (
                    _compare(fixed, moving, y - 1, x, motion, share)[0],
                    _compare(fixed, moving, y + 1, x, motion, share)[0],
                )
                before, after = (
                    _compare(fixed, moving, y, x - 1, motion, share)[0],
                    _compare(fixed, moving, y, x + 1, motion, share)[0],
                )
                gy, gx, b = 0.5 * (below - above), 0.5 * (after - before), b - origin
                yy, yx, xx, yd, xd = yy + gy * gy, yx + gy * gx, xx + gx * gx, yd + gy * d, xd + gx * d
                sum_y, sum_x, sum_d, sum_b = sum_y + gy, sum_x + gx, sum_d + d, sum_b + b
                dd, bb, bd = dd + d * d, bb + b * b, bd + b * d
            # Means are taken out, so that a wrong exposure ratio or flicker does not look like motion.
            mean_y, mean_x = total(sum_y) / count, total(sum_x) / count
            mean_d, mean_b = total(sum_d) / count, total(sum_b) / count
            out[YY, i, j], out[XX, i, j] = max(total(yy - sum_y * mean_y), 0), max(total(xx - sum_x * mean_x), 0)
            out[YX, i, j] = total(yx - sum_y * mean_x)
            out[PULL_Y, i, j], out[PULL_X, i, j] = total(yd - sum_y * mean_d), total(xd - sum_x * mean_d)
            dd, bb, bd = dd - sum_d * mean_d, bb - sum_b * mean_b, bd - sum_b * mean_d
            both = 2 * bb + (share * share + (1 - share) ** 2) * dd + (4 * share - 2) * bd
            out[_RESIDUAL, i, j], out[_CONTRAST, i, j] = max(total(dd), 0) / count, max(total(both), 0) / count


@helper
def _compare(
    fixed: Floats, moving: Floats, y: int, x: int, motion: tuple[int, int, np.float32, np.float32], share: np.float32
) -> tuple[Lanes, Lanes]:
    """Return the blend and the difference of two rows of a patch."""
    i, j, fy, fx = y + motion[0], x + motion[1], motion[2], motion[3]
    value, upper, lower = two_rows(fixed, (y, x)), two_rows(moving, (i, j)), two_rows(moving, (i + 1, j))
    upper += fx * (two_rows(moving, (i, j + 1)) - upper)
    lower += fx * (two_rows(moving, (i + 1, j + 1)) - lower)
    difference = value - upper - fy * (lower - upper)
    return value - share * difference, difference
