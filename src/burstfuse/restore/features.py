"""What the network reads, and how its answer is applied.

The network works on cells of 2 x 2 pixels and corrects a plain demosaic. Its inputs are divided, and its output is
multiplied, by a local scale: the noise or the fine contrast, whichever is greater. It therefore sees numbers near 1
at any ISO and brightness, and its correction vanishes on clean, flat input.

Users' checkpoints depend on these features: see `FEATURES_VERSION` in `burstfuse.restore.network`.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from burstfuse.align.cells import FADE_TO, GREEN
from burstfuse.merge.tile import MergedTile
from burstfuse.restore.channels import (
    BLUR,
    BRIGHTNESS,
    BROAD,
    CHANNELS,
    CLIPPING,
    COVERAGE,
    FINE,
    LEFTOVERS,
    MEDIUM,
    NOISE,
    PIXEL_PLANES,
    REFERENCE_BY_COLOUR,
    REFERENCE_BY_PIXEL,
    REFERENCE_NOISE,
)
from burstfuse.restore.demosaic import demosaic
from burstfuse.restore.deviation import reference_deviation
from burstfuse.restore.roots import PAD_PX, Roots, noise_gain, pad_cells, to_roots
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import box_mean
from burstfuse.runtime.jit import helper, kernel
from burstfuse.runtime.lanes import LANES, Lanes, counting, doubled, evens, floor, load, odds, runs, sqrt, store, where

__all__ = ["CHANNELS", "PIXEL_PLANES", "Features", "encode"]

_LIMIT = 8  # No feature passes this.
# The factors and offsets in this file only centre each feature, and give it a spread of about 1 on simulated bursts.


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
        """Return the (3, H, W) roots after the network's (12, H/2, W/2) answer, which may be padded."""
        out = np.empty_like(self.base)
        _correct(self.base, self.scale, correction, out)
        return out


def encode(tile: MergedTile, gains: Floats) -> Features:
    roots = to_roots(tile, gains)
    base = demosaic(roots)
    rows, columns = roots.variance.shape
    cells = np.stack([cv2.GaussianBlur(cv2.resize(plane, (columns, rows)), (3, 3), 0) for plane in base])
    energy = np.empty((rows, columns), np.float32)
    _fine_energy(base, cells, energy)
    scale = np.sqrt(roots.variance + 0.25 * cv2.GaussianBlur(energy, (5, 5), 0))

    channels = np.empty((CHANNELS, rows, columns), np.float32)
    channels[REFERENCE_BY_PIXEL:MEDIUM] = 0
    _pixel_planes(base, cells, roots.values, roots.weights, 1 / scale, channels)
    view, noise = tile.reference, tile.reference_sensor.noise
    reference_variance = pad_cells(noise.variance(tile.level)) * noise_gain(gains)
    reference_variance /= (2 * (cv2.resize(roots.knee_root, (columns, rows)) + np.maximum(cells[GREEN], 0))) ** 2
    unit = 1 / np.sqrt(reference_variance + scale**2)
    # Given the reference, the network would take out even a blend that the user asked for.
    _reference_planes(*reference_deviation(tile, roots, base), unit * np.float32(min(tile.deghost, 1)), channels)

    for colour, plane in enumerate(cells):
        medium = box_mean(plane, 5)
        _detail_planes(plane, medium, box_mean(medium, 13), scale, channels, colour)
        channels[BRIGHTNESS + colour] = 0.5 * np.log(1 + np.maximum(plane, 0) / scale) - 1
    channels[NOISE] = 3 * np.sqrt(roots.variance) / scale - 1.5
    channels[REFERENCE_NOISE] = 2 * unit * scale - 1
    channels[BLUR] = 2 * np.clip(roots.blur_px2, -0.5, 2) - 0.5
    channels[CLIPPING] = pad_cells(2 * tile.clipped - (view.peak > FADE_TO))
    return Features(channels=channels, base=base, scale=scale, roots=roots)


@helper
def _limited(value: Lanes) -> Lanes:
    """Nearly the identity for the usual values, and never beyond `_LIMIT`."""
    return value / sqrt(1 + value * value * (1 / _LIMIT**2))


@helper
def _site(planes: Array, plane: int, row: int, column: int, site: int) -> Lanes:
    """Return one of the four pixels of each cell."""
    at = plane, 2 * row + site // 2, 2 * column
    return odds(planes, at) if site % 2 else evens(planes, at)


@kernel
def _detail_planes(fine: Floats, medium: Floats, broad: Floats, scale: Floats, out: Floats, colour: int) -> None:
    """Fill one colour's medium and broad detail, from its cells and their two means."""
    for at in runs(0, fine.size):
        middle, unit = load(medium, (0, at)), 1 / load(scale, (0, at))
        store(out, (MEDIUM + colour, 0, at), _limited((load(fine, (0, at)) - middle) * unit))
        store(out, (BROAD + colour, 0, at), _limited((middle - load(broad, (0, at))) * unit))


@kernel
def _fine_energy(base: Floats, cells: Floats, energy: Floats) -> None:
    """Fill in the mean square of each cell's twelve values about its smoothed colours."""
    starts = runs(0, energy.shape[1])
    for row in range(len(energy)):
        for x in starts:
            squares = counting(0) * 0
            for colour in range(3):
                for site in range(4):
                    step = _site(base, colour, row, x, site) - load(cells, (colour, row, x))
                    squares += step * step
            store(energy, (row, x), squares * (1 / 12))


@kernel
def _pixel_planes(base: Floats, cells: Floats, values: Floats, weights: Floats, unit: Floats, out: Floats) -> None:
    """Fill the fine detail, the leftovers and the coverage."""
    starts = runs(0, unit.shape[1])
    for colour in range(3):
        for row in range(len(unit)):
            for x in starts:
                mean, per_scale = load(cells, (colour, row, x)), load(unit, (row, x))
                for site in range(4):
                    estimate = _site(base, colour, row, x, site)
                    store(out, (FINE + 4 * colour + site, row, x), 0.7 * (estimate - mean) * per_scale)
                    if colour != GREEN:
                        value, weight = _site(values, colour, row, x, site), _site(weights, colour, row, x, site)
                        rest = _limited(4 * (value - estimate) * weight * per_scale)
                        store(out, (LEFTOVERS + 2 * colour + site, row, x), rest)
                        store(out, (COVERAGE + 2 * colour + site, row, x), 3 * weight - 0.75)


@kernel
def _reference_planes(steps: Floats, colours: Array, unit: Floats, out: Floats) -> None:
    """Add the reference's deviation to its channels, averaged over the layers of linear RGB."""
    layers, height, width = steps.shape
    edge, starts = PAD_PX // 2, runs(0, width // 2)
    for row in range(height // 2):
        for run, x in enumerate(starts):
            i, j, share = row + edge, x + edge, where(counting(x) >= run * LANES, 1 / layers, 0)
            for layer in range(layers):
                for site in range(4):
                    deviation = share * _limited(_site(steps, layer, row, x, site) * load(unit, (i, j)))
                    store(
                        out, (REFERENCE_BY_PIXEL + site, i, j), load(out, (REFERENCE_BY_PIXEL + site, i, j)) + deviation
                    )
                    for colour in range(3):
                        own = where(_site(colours, layer, row, x, site) == colour, deviation, 0)
                        store(
                            out,
                            (REFERENCE_BY_COLOUR + colour, i, j),
                            load(out, (REFERENCE_BY_COLOUR + colour, i, j)) + own,
                        )


@kernel
def _correct(base: Floats, scale: Floats, correction: Floats, out: Floats) -> None:
    """out = base + scale * correction, with the correction's channels shuffled back into pixels."""
    starts, is_even = runs(0, base.shape[2]), 2 * floor(0.5 * counting(0)) == counting(0)
    for colour in range(3):
        for y in range(base.shape[1]):
            first, row = 4 * colour + 2 * (y % 2), y // 2
            for x in starts:
                even, odd = doubled(correction, (first, row, x // 2)), doubled(correction, (first + 1, row, x // 2))
                step = doubled(scale, (row, x // 2)) * where(is_even, even, odd)
                store(out, (colour, y, x), load(base, (colour, y, x)) + step)
