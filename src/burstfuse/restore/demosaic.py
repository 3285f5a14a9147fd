"""Edge-aware colour reconstruction from sums and weights, for any layout and any sub-pixel shifts.

Colour differences (red minus green, blue minus green) are smooth where brightness is not. They are measured along
rows and along columns, and each direction counts by how steady its result is, as in Zhang and Wu's directional
demosaicking (2005). Every sample, less its colour difference, then gives the green at its own position.
"""

import cv2
import numpy as np

from burstfuse.arrays import Floats
from burstfuse.jit import kernel

_PAD_PX = 6


def demosaic(sums: Floats, weights: Floats, gains: Floats, variance: Floats) -> Floats:
    """Return (3, H, W): green, red minus green, and blue minus green, all after `gains`.

    Args:
        gains: (3,), factors that make the three colours about equally bright.
        variance: (H, W), the noise of one pixel.
    """
    # The kernels run over flattened planes, so rows are padded to keep them apart.
    sums, weights, variance = _padded(sums), _padded(weights), _padded(variance[None])[0]
    height, width = variance.shape
    sums, weights = sums.reshape(3, -1), weights.reshape(3, -1)
    estimates = []
    for step in (1, width):
        raw, smooth = np.zeros((2, 4, height * width), np.float32)
        roughness = np.zeros(height * width, np.float32)
        _differences(sums, weights, gains, step, raw)
        _smooth_along(raw, step, smooth, roughness)
        estimates.append((smooth, cv2.blur(roughness.reshape(height, width), (5, 5)).ravel()))
    out = np.zeros((3, height * width), np.float32)
    _blend(*estimates[0], *estimates[1], variance.ravel(), width, out)
    _green(sums, weights, gains, out)
    return out.reshape(3, height, width)[:, _PAD_PX:-_PAD_PX, _PAD_PX:-_PAD_PX].copy()


def _padded(planes: Floats) -> Floats:
    out = np.empty((len(planes), *np.add(planes.shape[1:], 2 * _PAD_PX)), np.float32)
    for plane, target in zip(planes, out, strict=True):
        cv2.copyMakeBorder(plane, _PAD_PX, _PAD_PX, _PAD_PX, _PAD_PX, cv2.BORDER_REFLECT_101, dst=target)
    return out


@kernel
def _differences(sums: Floats, weights: Floats, gains: Floats, step: int, out: Floats) -> None:
    """For red and blue, fill a plane of confidence times difference, and one of confidence."""
    count, two = sums.shape[1] - 2 * step, np.float32(2)
    for side in range(2):
        gain, green_gain = gains[2 * side], gains[1]
        s, w, green_s, green_w = sums[2 * side], weights[2 * side], sums[1], weights[1]
        weighted, confidence = out[2 * side, step:], out[2 * side + 1, step:]
        for index in range(count):
            a = np.uint64(index)
            b, c = a + np.uint64(step), a + np.uint64(2 * step)
            own, own_w = gain * (s[a] + two * s[b] + s[c]), w[a] + two * w[b] + w[c]
            green, green_weight = green_gain * (green_s[a] + two * green_s[b] + green_s[c]), green_w[a] + two * green_w[b] + green_w[c]
            scale = np.float32(1) / (own_w + green_weight + np.float32(1e-6))
            weighted[a] = (own * green_weight - green * own_w) * scale
            confidence[a] = own_w * green_weight * scale


@kernel
def _smooth_along(raw: Floats, step: int, smooth: Floats, roughness: Floats) -> None:
    count, two, s = raw.shape[1] - 4 * step, np.float32(2), np.uint64(step)
    for plane in range(4):
        values, out = raw[plane], smooth[plane, 2 * step :]
        for index in range(count):
            a = np.uint64(index)
            out[a] = values[a] + values[a + s + s + s + s] + two * (values[a + s] + values[a + s + s] + values[a + s + s + s])
    tiny = np.float32(1e-4)
    for i in range(len(roughness)):
        red = raw[0, i] - raw[1, i] * smooth[0, i] / (smooth[1, i] + tiny)
        blue = raw[2, i] - raw[3, i] * smooth[2, i] / (smooth[3, i] + tiny)
        roughness[i] = (red * red + blue * blue) / (raw[1, i] + raw[3, i] + tiny)


@kernel
def _blend(rows: Floats, row_roughness: Floats, columns: Floats, column_roughness: Floats, variance: Floats, width: int, out: Floats) -> None:
    size, one, across = len(variance), np.float32(1), np.float32(0.35)
    share = np.empty(size, np.float32)
    for i in range(size):
        floor = np.float32(0.5) * variance[i] + np.float32(1e-20)
        ratio = (row_roughness[i] + floor) / (row_roughness[i] + column_roughness[i] + floor + floor)
        share[i] = (one - ratio) ** 2 / ((one - ratio) ** 2 + ratio**2)
    down, right = np.uint64(width), np.uint64(1)
    for side in range(2):
        row_sum, row_w = rows[2 * side], rows[2 * side + 1]
        column_sum, column_w = columns[2 * side], columns[2 * side + 1]
        difference = out[1 + side]
        for index in range(size - 2 * width):
            i = np.uint64(index) + down
            along_rows, along_columns = share[i], one - share[i]
            total = along_rows * (row_sum[i] + across * (row_sum[i - down] + row_sum[i + down]))
            total += along_columns * (column_sum[i] + across * (column_sum[i - right] + column_sum[i + right]))
            weight = along_rows * (row_w[i] + across * (row_w[i - down] + row_w[i + down]))
            weight += along_columns * (column_w[i] + across * (column_w[i - right] + column_w[i + right]))
            difference[i] = total / (weight + np.float32(1e-12))


@kernel
def _green(sums: Floats, weights: Floats, gains: Floats, out: Floats) -> None:
    red, green, blue = gains[0], gains[1], gains[2]
    for i in range(out.shape[1]):
        total = red * sums[0, i] + green * sums[1, i] + blue * sums[2, i]
        out[0, i] = total - weights[0, i] * out[1, i] - weights[2, i] * out[2, i]
