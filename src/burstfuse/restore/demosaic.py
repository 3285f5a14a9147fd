"""Edge-aware colour reconstruction from sums and weights, for any layout and any sub-pixel shifts.

Colour differences (red minus green, blue minus green) are smooth where brightness is not. They are measured along
rows and along columns, and each direction counts by how steady its result is, as in Zhang and Wu's directional
demosaicking (2005). Every sample, less its colour difference, then gives the green at its own position.
"""

import numpy as np

from burstfuse.align.cells import BLUE, GREEN, RED
from burstfuse.restore.roots import Roots
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.jit import helper, kernel
from burstfuse.runtime.lanes import Lanes, doubled, load, runs, store

# The three passes follow one another down the tile, so each keeps only this many rows, which stay in the cache.
_ROWS = 8
# A row's planes for each way: red less green times its confidence, that confidence, the same for blue, and how unsteady
# the two differences are along that way.
_RED_SUM, _RED_WEIGHT, _BLUE_SUM, _BLUE_WEIGHT, _ROUGHNESS = range(5)
_DOWN, _ACROSS = range(2)
_NOISE_ROUGHNESS = 12.5  # What noise of unit variance adds to the roughness of 5 x 5 pixels.
_SIDEWAYS = 0.35  # The weight of the lines to either side, which hold the colour that a pixel's own line lacks.


def demosaic(roots: Roots) -> Floats:
    """Return (3, H, W) RGB roots. The padding's outer pixels come out rough."""
    if not roots.is_mosaic:
        return roots.values.copy()
    out = np.empty_like(roots.values)
    raw, smooth = (np.zeros((_ROWS, 2, planes, out.shape[2]), np.float32) for planes in (_ROUGHNESS, _ROUGHNESS + 1))
    _demosaic(roots.values, roots.weights, roots.variance, raw, smooth, out)
    return out


@kernel
def _demosaic(values: Floats, weights: Floats, variance: Floats, raw: Floats, smooth: Floats, out: Floats) -> None:
    """Run three passes down the tile: differences, their means along each way, and the blend of the two ways."""
    _, height, width = out.shape
    starts, roughness = runs(2, width - 2), np.zeros((2, width), np.float32)
    for y in range(-4, height):
        for x in starts:
            _differences(values, weights, min(max(y + 4, 1), height - 2), x, raw, (y + 4) % _ROWS)
        for x in starts:
            _smooth_along(raw, (y + 2) % _ROWS, x, smooth)
        if y < 0:
            continue
        for x in starts:
            for way in range(2):
                sums = load(smooth, (y % _ROWS, way, _ROUGHNESS, x))
                for step in (-2, -1, 1, 2):
                    sums += load(smooth, ((y + step) % _ROWS, way, _ROUGHNESS, x))
                store(roughness, (way, x), sums)
        for x in starts:
            noise = _NOISE_ROUGHNESS * doubled(variance, (y // 2, x // 2)) + 1e-19
            down, across = _sum_of_five(roughness, _DOWN, x) + noise, _sum_of_five(roughness, _ACROSS, x) + noise
            ratio = across / (across + down)
            along_rows = (1 - ratio) * (1 - ratio) / ((1 - ratio) * (1 - ratio) + ratio * ratio)
            red = _blend(smooth, _RED_SUM, y, x, along_rows) / max(_blend(smooth, _RED_WEIGHT, y, x, along_rows), 1e-9)
            blue = _blend(smooth, _BLUE_SUM, y, x, along_rows) / max(
                _blend(smooth, _BLUE_WEIGHT, y, x, along_rows), 1e-9
            )
            green = load(weights, (GREEN, y, x)) * load(values, (GREEN, y, x))
            green += load(weights, (RED, y, x)) * (load(values, (RED, y, x)) - red)
            green += load(weights, (BLUE, y, x)) * (load(values, (BLUE, y, x)) - blue)
            store(out, (RED, y, x), green + red)
            store(out, (GREEN, y, x), green)
            store(out, (BLUE, y, x), green + blue)
        for colour in range(3):
            out[colour, y, 0] = out[colour, y, 1] = out[colour, y, 2]
            out[colour, y, width - 1] = out[colour, y, width - 2] = out[colour, y, width - 3]


@helper
def _pooled(values: Floats, weights: Floats, colour: int, y: int, x: int, way: int) -> tuple[Lanes, Lanes]:
    """Return a colour's weighted sum and weight over three pixels along one way."""
    before, here, after = (colour, y - 1 + way, x - way), (colour, y, x), (colour, y + 1 - way, x + way)
    a, b, c = load(weights, before), 2 * load(weights, here), load(weights, after)
    return a * load(values, before) + b * load(values, here) + c * load(values, after), a + b + c


@helper
def _differences(values: Floats, weights: Floats, y: int, x: int, raw: Floats, row: int) -> None:
    """Store red and blue less green, each with the harmonic mean of the two colours' weights as its confidence."""
    for way in range(2):
        green_sum, green_weight = _pooled(values, weights, GREEN, y, x, way)
        for side in range(0, 3, 2):
            own_sum, own_weight = _pooled(values, weights, side, y, x, way)
            scale = 1 / (own_weight + green_weight + 1e-6)
            store(raw, (row, way, side, x), (own_sum * green_weight - green_sum * own_weight) * scale)
            store(raw, (row, way, side + 1, x), own_weight * green_weight * scale)


@helper
def _along(raw: Floats, row: int, way: int, plane: int, x: int) -> Lanes:
    sums = 2 * load(raw, (row, way, plane, x))
    for step in range(1, 3):
        rows, columns = step * (1 - way), step * way
        pair = load(raw, ((row - rows) % _ROWS, way, plane, x - columns))
        sums += (3 - step) * (pair + load(raw, ((row + rows) % _ROWS, way, plane, x + columns)))
    return sums


@helper
def _smooth_along(raw: Floats, row: int, x: int, smooth: Floats) -> None:
    """Store the sums over five pixels along each way, and how far the middle one lies from their mean."""
    for way in range(2):
        squares = weight = load(raw, (row, way, 0, x)) * 0
        for side in range(0, 3, 2):
            weighted, confidence = _along(raw, row, way, side, x), _along(raw, row, way, side + 1, x)
            store(smooth, (row, way, side, x), weighted)
            store(smooth, (row, way, side + 1, x), confidence)
            own = load(raw, (row, way, side + 1, x))
            step = load(raw, (row, way, side, x)) - own * weighted / (confidence + 1e-4)
            squares, weight = squares + step * step, weight + own
        store(smooth, (row, way, _ROUGHNESS, x), squares / (weight + 1e-4))


@helper
def _sum_of_five(lines: Floats, line: int, x: int) -> Lanes:
    sums = load(lines, (line, x - 2))
    for step in range(-1, 3):
        sums += load(lines, (line, x + step))
    return sums


@helper
def _blend(smooth: Floats, plane: int, y: int, x: int, along_rows: Lanes) -> Lanes:
    """Mix the two ways' sums, with the share `along_rows` for the one across."""
    above, here, below = (y - 1) % _ROWS, y % _ROWS, (y + 1) % _ROWS
    across = _SIDEWAYS * (load(smooth, (above, _ACROSS, plane, x)) + load(smooth, (below, _ACROSS, plane, x)))
    down = _SIDEWAYS * (load(smooth, (here, _DOWN, plane, x - 1)) + load(smooth, (here, _DOWN, plane, x + 1)))
    across, down = across + load(smooth, (here, _ACROSS, plane, x)), down + load(smooth, (here, _DOWN, plane, x))
    return along_rows * across + (1 - along_rows) * down
