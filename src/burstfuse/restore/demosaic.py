"""Edge-aware colour reconstruction from sums and weights, for any layout and any sub-pixel shifts.

Colour differences (red minus green, blue minus green) are smooth where brightness is not. They are measured along
rows and along columns, and each direction counts by how steady its result is, as in Zhang and Wu's directional
demosaicking (2005). Every sample, less its colour difference, then gives the green at its own position.
"""

import numpy as np

from burstfuse.restore.roots import Roots
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.jit import helper, kernel
from burstfuse.runtime.lanes import Lanes, doubled, load, runs, store

# The three passes follow one another down the tile, so each keeps only this many rows, which stay in the cache.
_ROWS = 8
_ROUGHNESS = 4


def demosaic(roots: Roots) -> Floats:
    """Return (3, H, W) RGB roots. The padding's outer pixels come out rough."""
    if not roots.is_mosaic:
        return roots.values.copy()
    out = np.empty_like(roots.values)
    # By row and direction (down, then across): for red and for blue, confidence times difference, and confidence.
    raw, smooth = (np.zeros((_ROWS, 2, planes, out.shape[2]), np.float32) for planes in (4, 5))
    _demosaic(roots.values, roots.weights, roots.variance, raw, smooth, out)
    return out


@kernel
def _demosaic(values: Floats, weights: Floats, variance: Floats, raw: Floats, smooth: Floats, out: Floats) -> None:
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
            noise = 12.5 * doubled(variance, (y // 2, x // 2)) + 1e-19
            down, across = _sum_of_five(roughness, 0, x) + noise, _sum_of_five(roughness, 1, x) + noise
            ratio = across / (across + down)
            along_rows = (1 - ratio) * (1 - ratio) / ((1 - ratio) * (1 - ratio) + ratio * ratio)
            red = _blend(smooth, 0, y, x, along_rows) / max(_blend(smooth, 1, y, x, along_rows), 1e-9)
            blue = _blend(smooth, 2, y, x, along_rows) / max(_blend(smooth, 3, y, x, along_rows), 1e-9)
            green = load(weights, (1, y, x)) * load(values, (1, y, x))
            green += load(weights, (0, y, x)) * (load(values, (0, y, x)) - red)
            green += load(weights, (2, y, x)) * (load(values, (2, y, x)) - blue)
            store(out, (0, y, x), green + red)
            store(out, (1, y, x), green)
            store(out, (2, y, x), green + blue)
        for colour in range(3):
            out[colour, y, 0] = out[colour, y, 1] = out[colour, y, 2]
            out[colour, y, width - 1] = out[colour, y, width - 2] = out[colour, y, width - 3]


@helper
def _pooled(values: Floats, weights: Floats, colour: int, y: int, x: int, way: int) -> tuple[Lanes, Lanes]:
    before, here, after = (colour, y - 1 + way, x - way), (colour, y, x), (colour, y + 1 - way, x + way)
    a, b, c = load(weights, before), 2 * load(weights, here), load(weights, after)
    return a * load(values, before) + b * load(values, here) + c * load(values, after), a + b + c


@helper
def _differences(values: Floats, weights: Floats, y: int, x: int, raw: Floats, row: int) -> None:
    for way in range(2):
        green_sum, green_weight = _pooled(values, weights, 1, y, x, way)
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
    above, here, below = (y - 1) % _ROWS, y % _ROWS, (y + 1) % _ROWS
    across = 0.35 * (load(smooth, (above, 1, plane, x)) + load(smooth, (below, 1, plane, x)))
    down = 0.35 * (load(smooth, (here, 0, plane, x - 1)) + load(smooth, (here, 0, plane, x + 1)))
    across, down = across + load(smooth, (here, 1, plane, x)), down + load(smooth, (here, 0, plane, x))
    return along_rows * across + (1 - along_rows) * down
