"""Edge-aware colour reconstruction from sums and weights, for any layout and any sub-pixel shifts.

Colour differences (red minus green, blue minus green) are smooth where brightness is not. They are measured along
rows and along columns, and each direction counts by how steady its result is, as in Zhang and Wu's directional
demosaicking (2005). Every sample, less its colour difference, then gives the green at its own position.
"""

import numpy as np

from burstfuse.arrays import Floats
from burstfuse.filters import box_mean
from burstfuse.jit import kernel
from burstfuse.restore.roots import Roots


def demosaic(roots: Roots, variance: Floats) -> Floats:
    """Return (3, H, W) RGB roots, given the (H, W) noise of one pixel.

    The kernels run over flattened planes, so the padding's outer pixels come out wrong.
    """
    if not roots.is_mosaic:
        return roots.values.copy()
    height, width = variance.shape
    values, weights = roots.values.reshape(3, -1), roots.weights.reshape(3, -1)
    raw = np.zeros((4, height * width), np.float32)
    estimates = []
    for step in (width, 1):
        smooth, roughness = np.zeros_like(raw), np.empty_like(variance)
        _differences(values, weights, step, raw)
        _smooth_along(raw, step, smooth, roughness.ravel())
        estimates.append((smooth, box_mean(roughness, 5).ravel()))
    out = np.zeros((3, height * width), np.float32)
    _blend(*estimates[0], *estimates[1], variance.ravel(), width, out)
    _add_green(values, weights, out)
    return out.reshape(3, height, width)


@kernel
def _differences(values: Floats, weights: Floats, step: int, out: Floats) -> None:
    """For red and blue, fill a plane of confidence times difference, and one of confidence."""
    two, green, green_w = np.float32(2), values[1], weights[1]
    for side in (0, 2):
        own, own_w, weighted, confidence = values[side], weights[side], out[side, step:], out[side + 1, step:]
        for index in range(len(own) - 2 * step):
            a = np.uint64(index)
            b, c = a + np.uint64(step), a + np.uint64(2 * step)
            own_sum = own[a] * own_w[a] + two * own[b] * own_w[b] + own[c] * own_w[c]
            green_sum = green[a] * green_w[a] + two * green[b] * green_w[b] + green[c] * green_w[c]
            own_weight, green_weight = own_w[a] + two * own_w[b] + own_w[c], green_w[a] + two * green_w[b] + green_w[c]
            scale = np.float32(1) / (own_weight + green_weight + np.float32(1e-6))
            weighted[a] = (own_sum * green_weight - green_sum * own_weight) * scale
            confidence[a] = own_weight * green_weight * scale


@kernel
def _smooth_along(raw: Floats, step: int, smooth: Floats, roughness: Floats) -> None:
    count, two, s = raw.shape[1] - 4 * step, np.float32(2), np.uint64(step)
    for plane in range(4):
        values, out = raw[plane], smooth[plane, 2 * step :]
        for index in range(count):
            a = np.uint64(index)
            out[a] = (
                values[a]
                + values[a + s + s + s + s]
                + two * (values[a + s] + values[a + s + s] + values[a + s + s + s])
            )
    tiny = np.float32(1e-4)
    for i in range(len(roughness)):
        red = raw[0, i] - raw[1, i] * smooth[0, i] / (smooth[1, i] + tiny)
        blue = raw[2, i] - raw[3, i] * smooth[2, i] / (smooth[3, i] + tiny)
        roughness[i] = (red * red + blue * blue) / (raw[1, i] + raw[3, i] + tiny)


@kernel
def _blend(
    columns: Floats,
    column_roughness: Floats,
    rows: Floats,
    row_roughness: Floats,
    variance: Floats,
    width: int,
    out: Floats,
) -> None:
    size, one, across = len(variance), np.float32(1), np.float32(0.35)
    share = np.empty(size, np.float32)
    for index in range(size):
        floor = np.float32(0.5) * variance[index] + np.float32(1e-20)
        ratio = (row_roughness[index] + floor) / (row_roughness[index] + column_roughness[index] + floor + floor)
        share[index] = (one - ratio) ** 2 / ((one - ratio) ** 2 + ratio**2)
    down, right = np.uint64(width), np.uint64(1)
    for side in range(2):
        row_sum, row_w = rows[2 * side], rows[2 * side + 1]
        column_sum, column_w = columns[2 * side], columns[2 * side + 1]
        difference = out[2 * side]
        for index in range(size - 2 * width):
            i = np.uint64(index) + down
            along_rows, along_columns = share[i], one - share[i]
            total = along_rows * (row_sum[i] + across * (row_sum[i - down] + row_sum[i + down]))
            total += along_columns * (column_sum[i] + across * (column_sum[i - right] + column_sum[i + right]))
            weight = along_rows * (row_w[i] + across * (row_w[i - down] + row_w[i + down]))
            weight += along_columns * (column_w[i] + across * (column_w[i - right] + column_w[i + right]))
            difference[i] = total / (weight + np.float32(1e-12))


@kernel
def _add_green(values: Floats, weights: Floats, out: Floats) -> None:
    red, green, blue = out[0], out[1], out[2]
    for i in range(len(green)):
        level = weights[0, i] * (values[0, i] - red[i]) + weights[1, i] * values[1, i]
        green[i] = level + weights[2, i] * (values[2, i] - blue[i])
    for i in range(len(green)):
        red[i] += green[i]
        blue[i] += green[i]
