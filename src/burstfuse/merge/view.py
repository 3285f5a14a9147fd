"""The part of one frame that falls on a tile.

Weights are decided per cell of 2 x 2 pixels. A cell's colour is a (1, 3, 3, 1) average of the samples around it,
which centres red, green and blue on the same spot in any layout.
"""

import math
from dataclasses import dataclass

import numpy as np

from burstfuse.align.motion import NODE_PX
from burstfuse.arrays import Array, Floats
from burstfuse.filters import box_mean, mirrored
from burstfuse.jit import helper, kernel, loop
from burstfuse.lanes import (
    DONE,
    LANES,
    Lanes,
    by_colour,
    counting,
    evens,
    floor,
    highest,
    load,
    lowest,
    next_alike,
    odds,
    runs,
    some,
    store,
    where,
)
from burstfuse.merge.source import Source
from burstfuse.tiles import Box

_MARGIN_PX = 6


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class View:
    """One frame, seen from one tile.

    Attributes:
        radiance: (layers, H, W), a window of the frame in its own geometry, mirrored where the frame ends.
        colours: The colour index of each of those samples.
        positions: (2, rows, columns): where in the window each of the tile's cells has its top-left pixel.
        cells: (6, rows, columns) in the tile's geometry: red, green and blue radiance; the highest sample nearby as a
            share of its clipping level; 1 where the frame covers the cell; and the blur that bilinear interpolation
            adds, as a variance per axis.
        lift: (3, rows, columns), what was taken off the cells because noise was cut at black; else no planes.
    """

    radiance: Floats
    colours: Array
    positions: Floats
    cells: Floats
    lift: Floats

    @property
    def covered(self) -> Floats:
        return self.cells[4]


def view_frame(source: Source, flow_yx_px: Floats, box: Box) -> View:
    """Return what `source` shows of `box`, given one of its flows. The box is at least 32 pixels a side."""
    frame, sensor, noise = source.frame, source.sensor, source.noise
    gain, per_clip = np.float32(1 / (frame.range_dn * source.exposure)), source.exposure / sensor.clip
    layout = frame.samples, frame.cfa, frame.black_dn
    radiance, colours, positions, cells = _view(*layout, *source.repairs, gain, per_clip, flow_yx_px, tuple(box))
    lift = _take_off_lift(cells, noise.shot, noise.read_variance**0.5) if sensor.cut_at_black else cells[:0]
    return View(radiance=radiance, colours=colours, positions=positions, cells=cells, lift=lift)


@kernel
def _view(
    samples: Array,
    cfa: Array,
    black: Floats,
    bad_sites: Array,
    repairs: Floats,
    gain: np.float32,
    per_clip: Floats,
    flow: Floats,
    box: tuple[int, ...],
) -> tuple[Floats, Array, Floats, Floats]:
    positions, cells = (
        np.empty((2, box[2] // 2, box[3] // 2), np.float32),
        np.empty((6, box[2] // 2, box[3] // 2), np.float32),
    )
    top, height = _follow_flow(flow[0], box[0], box[1], 0, positions[0])
    left, width = _follow_flow(flow[1], box[0], box[1], 1, positions[1])
    radiance, colours = np.empty((len(cfa), height, width), np.float32), np.empty((len(cfa), height, width), np.uint8)
    _cut_window(samples, cfa, black, gain, top, left, radiance, colours)
    for index in range(len(repairs)):
        y, x = bad_sites[index, 0] - top, bad_sites[index, 1] - left
        if 0 <= y < height and 0 <= x < width:
            radiance[0, y, x] = gain * repairs[index]
    own_cells = np.zeros((4, height // 2, width // 2), np.float32)
    _average_cells(radiance, colours, per_clip, own_cells)
    _warp_cells(own_cells, positions, (-top, -left, samples.shape[1] - top, samples.shape[2] - left), cells)
    return radiance, colours, positions, cells


@kernel
def _take_off_lift(cells: Floats, shot: float, spread: float) -> Floats:
    """Subtract and return E[max(x, 0)] - E[x] for Poisson-Gaussian x, by a fit to the mean that is observed."""
    at_black, decay = 0.4 * spread, spread / 2.3 + 0.9 * shot
    lift, starts = np.zeros((3, *cells.shape[1:]), np.float32), runs(0, cells[0].size)
    for colour in range(3):
        least = counting(1e30)
        for at in starts:
            least = min(least, load(cells, (colour, 0, at)))
        if lowest(least) < at_black + 6 * decay:
            means = box_mean(cells[colour], 5)
            for at in starts:
                power = 1 + min(max((at_black - load(means, (0, at))) / decay, -20), 0.5) / 4096
                for _ in range(12):  # The exponential, as a limit.
                    power *= power
                store(lift, (colour, 0, at), at_black * power)
            plane, lifted = cells[colour].ravel(), lift[colour].ravel()
            for at in range(len(plane)):
                plane[at] -= lifted[at]
    return lift


@loop
def _follow_flow(flow: Floats, top: int, left: int, axis: int, positions: Floats) -> tuple[int, int]:
    """Fill one axis of the positions, and return where the window that they count from starts, and its side."""
    (node_rows, node_columns), (rows, columns) = flow.shape, positions.shape
    first = min(max(int((top + 1) / NODE_PX - 0.5), 0), node_rows - 2)
    lines, starts = np.empty((min(2 * rows // NODE_PX + 3, node_rows - first), columns), np.float32), runs(0, columns)
    for column in range(columns):
        node_x = (left + 2 * column + 1) / NODE_PX - 0.5
        j = min(max(int(node_x), 0), node_columns - 2)
        for line in range(len(lines)):
            before, after = flow[first + line, j], flow[first + line, j + 1]
            lines[line, column] = before + np.float32(node_x - j) * (after - before)
    least, most = counting(1e30), counting(-1e30)
    for row in range(rows):
        node_y = (top + 2 * row + 1) / NODE_PX - 0.5
        i = min(max(int(node_y), 0), node_rows - 2)
        for x in starts:
            above, below = load(lines, (i - first, x)), load(lines, (i - first + 1, x))
            place = above + (node_y - i) * (below - above)
            place = place + (left + 2 * counting(x)) if axis else place + (top + 2 * row)
            store(positions, (row, x), place)
            least, most = min(least, place), max(most, place)
    start, places = (math.floor(lowest(least)) - _MARGIN_PX) // 2 * 2, positions.ravel()
    for at in range(len(places)):
        places[at] -= np.float32(start)
    return start, (math.ceil(highest(most)) + _MARGIN_PX + 2 - start) // 2 * 2


@loop
def _cut_window(
    samples: Array, cfa: Array, black: Floats, gain: np.float32, top: int, left: int, radiance: Floats, colours: Array
) -> None:
    layers, height, width = radiance.shape
    period, columns = cfa.shape[1], np.empty(width, np.int64)
    row_colours, row_black = np.empty((period, width), np.uint8), np.empty((period, width), np.float32)
    for x in range(width):
        columns[x] = mirrored(left + x, samples.shape[2])
    # The columns from `start` to `stop` need no mirroring.
    start, stop = max(-left, 0), min(samples.shape[2] - left, width)
    if stop - start < LANES:
        start = stop = 0
    starts = runs(start, stop)
    for layer in range(layers):
        for x in range(width):
            site = columns[x] % period
            for phase in range(period):
                row_colours[phase, x], row_black[phase, x] = cfa[layer, phase, site], black[layer, phase, site]
        for y in range(height):
            row = mirrored(top + y, samples.shape[1])
            phase = row % period
            for x in starts:
                counts = load(samples, (layer, row, left + x)) - load(row_black, (phase, x))
                store(radiance, (layer, y, x), counts * gain)
            for outer in range(width - (stop - start)):
                x = outer if outer < start else outer + stop - start
                radiance[layer, y, x] = (np.float32(samples[layer, row, columns[x]]) - row_black[phase, x]) * gain
            for x in range(width):
                colours[layer, y, x] = row_colours[phase, x]


@loop
def _average_cells(radiance: Floats, colours: Array, per_clip: Floats, cells: Floats) -> None:
    """Fill all cells but the outermost, which the window's margin keeps out of use."""
    layers, _, width = radiance.shape
    # Down each column: three sums, three counts and the peak.
    lines, pixels, inner = np.empty((7, width), np.float32), runs(0, width), runs(1, cells.shape[2] - 1)
    for row in range(1, cells.shape[1] - 1):
        for x in pixels:
            red = green = blue = reds = greens = blues = peak = counting(0) * 0
            for layer in range(layers):
                for step in range(4):
                    at, tap = (layer, 2 * row - 1 + step, x), 3 if 0 < step < 3 else 1
                    value, colour = load(radiance, at), load(colours, at)
                    r, g, b = where(colour == 0, tap, 0), where(colour == 1, tap, 0), where(colour == 2, tap, 0)
                    red, green, blue = red + r * value, green + g * value, blue + b * value
                    reds, greens, blues = reds + r, greens + g, blues + b
                    peak = max(peak, value * by_colour(colour, per_clip[0], per_clip[1], per_clip[2]))
            for line, sums in enumerate((red, green, blue, reds, greens, blues, peak)):
                store(lines, (line, x), sums)
        for x in inner:
            for colour in range(3):
                store(cells, (colour, row, x), _across(lines, colour, x) / _across(lines, 3 + colour, x))
            before, after = (6, 2 * x - 1), (6, 2 * x + 1)
            peak = max(max(evens(lines, before), odds(lines, before)), max(evens(lines, after), odds(lines, after)))
            store(cells, (3, row, x), peak)


@helper
def _across(lines: Floats, line: int, cell: int) -> Lanes:
    before, after = (line, 2 * cell - 1), (line, 2 * cell + 1)
    return evens(lines, before) + 3 * (odds(lines, before) + evens(lines, after)) + odds(lines, after)


@loop
def _warp_cells(own: Floats, positions: Floats, extent: tuple[int, ...], cells: Floats) -> None:
    stride, starts = own.shape[2], runs(0, cells.shape[2])
    top, left, bottom, right = extent[0] - 0.5, extent[1] - 0.5, extent[2] - 1, extent[3] - 1
    for row in range(cells.shape[1]):
        for column in starts:
            y, x = load(positions, (0, row, column)), load(positions, (1, row, column))
            store(cells, (4, row, column), where((y >= top) & (x >= left) & (y < bottom) & (x < right), 1, 0))
            fy, fx = y - floor(y), x - floor(x)
            store(cells, (5, row, column), 0.5 * (fy - fy * fy + fx - fx * fx))
            i, j = floor(0.5 * y), floor(0.5 * x)
            fy, fx = 0.5 * y - i, 0.5 * x - j
            red = green = blue = peak = fy
            offsets = i * stride + j - counting(0)
            while some(offsets < DONE):
                at, taken, offsets = next_alike(offsets)
                red = where(taken, _between(own, 0, at, fy, fx), red)
                green = where(taken, _between(own, 1, at, fy, fx), green)
                blue = where(taken, _between(own, 2, at, fy, fx), blue)
                # A neighbour counts only if its samples are used.
                upper = max(load(own, (3, 0, at)), where(fx > 0, load(own, (3, 0, at + 1)), 0))
                lower = max(load(own, (3, 1, at)), where(fx > 0, load(own, (3, 1, at + 1)), 0))
                peak = where(taken, max(upper, where(fy > 0, lower, 0)), peak)
            for plane, values in enumerate((red, green, blue, peak)):
                store(cells, (plane, row, column), values)


@helper
def _between(planes: Floats, plane: int, at: int, fy: Lanes, fx: Lanes) -> Lanes:
    upper, lower = load(planes, (plane, 0, at)), load(planes, (plane, 1, at))
    upper += fx * (load(planes, (plane, 0, at + 1)) - upper)
    lower += fx * (load(planes, (plane, 1, at + 1)) - lower)
    return upper + fy * (lower - upper)
