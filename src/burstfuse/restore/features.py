"""What the network reads, and how its answer is applied.

The network works on cells of 2 x 2 pixels and corrects a plain demosaic. Its inputs are divided, and its output is
multiplied, by a local scale: the noise or the fine contrast, whichever is greater. It therefore sees numbers near 1
at any ISO and brightness, and its correction vanishes on clean, flat input.

Users' checkpoints depend on these features: see `FEATURES_VERSION` in `burstfuse.restore.network`.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from burstfuse.arrays import Array, Floats
from burstfuse.filters import box_mean
from burstfuse.jit import helper, kernel
from burstfuse.merge.tile import MergedTile
from burstfuse.restore.demosaic import demosaic
from burstfuse.restore.deviation import reference_deviation
from burstfuse.restore.roots import PAD_PX, Roots, pad_cells, to_roots

# The first planes have a value per pixel, and so four channels each, in the order of a pixel unshuffle:
# fine detail (RGB), red and blue samples less the demosaic, red and blue weights, and the reference's deviation.
PIXEL_PLANES = 8
# The rest have one channel each: the reference's deviation (RGB), medium and broad detail (RGB each), brightness (RGB),
# noise, the reference's noise, blur, and clipping (1 in all frames, -1 in the reference alone).
CHANNELS = 4 * PIXEL_PLANES + 16
_CELLS = 4 * PIXEL_PLANES


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Features:
    """One tile, as the network sees it.

    Attributes:
        channels: (CHANNELS, H/2, W/2), over the padded tile.
        base: (3, H, W), the demosaicked roots.
        scale: (H/2, W/2), the unit of the network's input and output.
    """

    channels: Floats
    base: Floats
    scale: Floats
    roots: Roots

    def corrected(self, correction: Floats) -> Floats:
        """Return the (3, H, W) roots after the network's (12, H/2, W/2) answer."""
        out = np.empty_like(self.base)
        _correct(self.base, self.scale, correction, out)
        return out


def encode(tile: MergedTile, gains: Floats) -> Features:
    roots = to_roots(tile, gains)
    base = demosaic(roots, cv2.resize(roots.variance, None, fx=2, fy=2))
    rows, columns = roots.variance.shape
    cells = np.stack([cv2.GaussianBlur(cv2.resize(plane, (columns, rows)), (3, 3), 0) for plane in base])
    energy = np.zeros((rows, columns), np.float32)
    _fine_energy(base, cells, energy)
    scale = np.sqrt(roots.variance + 0.25 * cv2.GaussianBlur(energy, (5, 5), 0))

    channels = np.zeros((CHANNELS, rows, columns), np.float32)
    _pixel_planes(base, cells, roots.values, roots.weights, 1 / scale, channels)
    view, noise = tile.reference, tile.reference_sensor.noise
    reference_variance = pad_cells(noise.variance(tile.level)) * np.float32(gains**2 @ (0.25, 0.5, 0.25))
    reference_variance /= (2 * (cv2.resize(roots.knee_root, (columns, rows)) + np.maximum(cells[1], 0))) ** 2
    unit = 1 / np.sqrt(reference_variance + scale**2)
    # Given the reference, the network would take out even a blend that the user asked for.
    _reference_planes(*reference_deviation(tile, roots, base), unit * np.float32(min(tile.deghost, 1)), channels)

    for colour, plane in enumerate(cells):
        medium = box_mean(plane, 5)
        broad = box_mean(medium, 13)
        channels[_CELLS + 3 + colour], channels[_CELLS + 6 + colour] = plane - medium, medium - broad
        channels[_CELLS + 9 + colour] = 0.5 * np.log1p(np.maximum(plane, 0) / scale) - 1
    for plane in channels[_CELLS + 3 : _CELLS + 9]:
        _soften(plane.ravel(), scale.ravel())
    channels[_CELLS + 12] = 3 * np.sqrt(roots.variance) / scale - 1.5
    channels[_CELLS + 13] = 2 * unit * scale - 1
    channels[_CELLS + 14] = pad_cells(2 * np.clip(tile.blur_px2, -0.5, 2) - 0.5)
    channels[_CELLS + 15] = pad_cells(2 * tile.clipped - (view.cells[3] > 0.97))
    return Features(channels=channels, base=base, scale=scale, roots=roots)


@helper
def _limited(value: np.float32) -> np.float32:
    """Nearly the identity for the usual values, and never beyond 8."""
    return value / np.sqrt(np.float32(1) + value * value * np.float32(1 / 64))


@kernel
def _soften(values: Floats, scale: Floats) -> None:
    for i in range(len(values)):
        values[i] = _limited(values[i] / scale[i])


@kernel
def _fine_energy(base: Floats, cells: Floats, energy: Floats) -> None:
    for colour in range(3):
        for y in range(base.shape[1]):
            row, mean, out = base[colour, y], cells[colour, y // 2], energy[y // 2]
            for x in range(len(out)):
                out[x] += ((row[2 * x] - mean[x]) ** 2 + (row[2 * x + 1] - mean[x]) ** 2) * np.float32(1 / 12)


@kernel
def _pixel_planes(base: Floats, cells: Floats, values: Floats, weights: Floats, unit: Floats, out: Floats) -> None:
    for y in range(base.shape[1]):
        row, per_scale = y // 2, unit[y // 2]
        for colour in range(3):
            for right in range(2):
                site = 2 * (y % 2) + right
                estimate, mean, detail = base[colour, y, right:], cells[colour, row], out[4 * colour + site, row]
                for x in range(len(detail)):
                    detail[x] = (estimate[2 * x] - mean[x]) * per_scale[x] * np.float32(0.7)
                if colour != 1:
                    value, weight = values[colour, y, right:], weights[colour, y, right:]
                    rest, share = out[12 + 2 * colour + site, row], out[20 + 2 * colour + site, row]
                    for x in range(len(rest)):
                        rest[x] = _limited(
                            (value[2 * x] - estimate[2 * x]) * weight[2 * x] * per_scale[x] * np.float32(4)
                        )
                    for x in range(len(share)):
                        share[x] = np.float32(3) * weight[2 * x] - np.float32(0.75)


@kernel
def _reference_planes(steps: Floats, colours: Array, unit: Floats, out: Floats) -> None:
    layers, height, width = steps.shape
    edge, share = PAD_PX // 2, np.float32(1 / layers)
    for layer in range(layers):
        for y in range(height):
            row = y // 2 + edge
            for x in range(width):
                column = x // 2 + edge
                deviation = _limited(steps[layer, y, x] * unit[row, column]) * share
                out[28 + 2 * (y % 2) + x % 2, row, column] += deviation
                out[_CELLS + colours[layer, y, x], row, column] += deviation


@kernel
def _correct(base: Floats, scale: Floats, correction: Floats, out: Floats) -> None:
    for colour in range(3):
        for y in range(base.shape[1]):
            first = 4 * colour + 2 * (y % 2)
            even, odd, unit = correction[first, y // 2], correction[first + 1, y // 2], scale[y // 2]
            row, target = base[colour, y], out[colour, y]
            for x in range(len(unit)):
                target[2 * x], target[2 * x + 1] = row[2 * x] + unit[x] * even[x], row[2 * x + 1] + unit[x] * odd[x]
