"""The part of one frame that falls on a tile.

Weights are decided per cell of 2 x 2 pixels. A cell's colour is a (1, 3, 3, 1) average of the samples around it,
which centres red, green and blue on the same spot in any layout.
"""

import math
from dataclasses import dataclass

import numpy as np

from burstfuse.align.cells import BLUE, COVERED, GREEN, PEAK, RED, RESAMPLING, VIEW_PLANES
from burstfuse.align.colours import Margins, register_colours
from burstfuse.align.motion import NODE_PX
from burstfuse.align.pyramid import MUCH_SHORTER
from burstfuse.align.source import Source
from burstfuse.calibrate.bleeding import mend_bleeding
from burstfuse.calibrate.clipping import UNSAFE_FROM
from burstfuse.calibrate.flaws.correction import correct
from burstfuse.calibrate.uncut import sink_cut_samples
from burstfuse.core.tiles import Box
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import mirrored
from burstfuse.runtime.jit import helper, kernel, loop
from burstfuse.runtime.lanes import (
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

# A window reaches this far beyond the pixels that it shows. Their cells use samples up to the second distance.
_MARGIN_PX, _USED_PX = 6, 2
# The lines of `_average_cells`, which sum four rows: three colours' values, then their taps, and the highest sample.
_TAPS, _PEAKS = 3, 6
_KNEE_SIGMAS = 6.0  # No read noise reaches further below black.


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class View:
    """One frame, seen from one tile.

    Attributes:
        radiance: (layers, H, W), a window of the frame in its own geometry, mirrored where the frame ends.
        colours: The colour index of each of those samples.
        positions: (2, rows, columns): where in the window each of the tile's cells has its top-left pixel.
        cells: In the tile's geometry, and in the planes that `burstfuse.align.cells` names.
        box: The tile.
    """

    radiance: Floats
    colours: Array
    positions: Floats
    cells: Floats
    box: Box

    @property
    def covered(self) -> Floats:
        return self.cells[COVERED]

    @property
    def peak(self) -> Floats:
        return self.cells[PEAK]


def view_frame(source: Source, flow_yx_px: Floats, box: Box) -> View:
    """Return what `source` shows of `box`, given one of its flows. The box is at least 32 pixels a side."""
    frame, sensor, unit = source.frame, source.sensor, 1 / source.exposure
    black = frame.black_dn + sensor.black_error[frame.cfa] * np.float32(frame.range_dn)
    margins = Margins() if source.fringes is None else Margins.of(source.fringes, frame.period)
    with frame.reading() as samples:
        gain = np.float32(unit / frame.range_dn)
        margin = max(_MARGIN_PX, _USED_PX + margins.colours)
        radiance, colours, positions, corner = _cut(samples, frame.cfa, black, gain, flow_yx_px, tuple(box), margin)
    sink_cut_samples(radiance, colours, frame.period, sensor, source.exposure)
    if frame.development and len(radiance) == 3 and source.exposure < MUCH_SHORTER:
        mend_bleeding(radiance)
    correct(source.flaws, radiance[0], colours[0], corner, frame.shape, unit)
    if source.fringes is not None:
        levels = (
            np.float32(UNSAFE_FROM * unit) * sensor.clip,
            np.float32(_KNEE_SIGMAS * source.noise.read_variance**0.5),
        )
        register_colours(radiance, colours, frame.period, source.fringes, corner, frame.shape, margins, *levels)
    cells = _cells(radiance, colours, source.exposure / sensor.clip, positions, corner, frame.shape)
    return View(radiance=radiance, colours=colours, positions=positions, cells=cells, box=box)


@kernel
def _cut(
    samples: Array, cfa: Array, black: Floats, gain: np.float32, flow: Floats, box: tuple[int, ...], margin: int
) -> tuple[Floats, Array, Floats, tuple[int, int]]:
    """Return a view's radiance, colours and positions, and where (y, x) its window starts in the frame."""
    positions = np.empty((2, box[2] // 2, box[3] // 2), np.float32)
    top, height = _follow_flow(flow[0], box[0], box[1], 0, margin, positions[0])
    left, width = _follow_flow(flow[1], box[0], box[1], 1, margin, positions[1])
    radiance, colours = np.empty((len(cfa), height, width), np.float32), np.empty((len(cfa), height, width), np.uint8)
    _cut_window(samples, cfa, black, gain, top, left, radiance, colours)
    return radiance, colours, positions, (top, left)


@kernel
def _cells(
    radiance: Floats,
    colours: Array,
    per_clip: Floats,
    positions: Floats,
    corner: tuple[int, int],
    shape: tuple[int, int],
) -> Floats:
    """Average the window's own cells, and resample them to the tile's."""
    own = np.zeros((PEAK + 1, radiance.shape[1] // 2, radiance.shape[2] // 2), np.float32)
    cells, (top, left) = np.empty((VIEW_PLANES, *positions.shape[1:]), np.float32), corner
    _average_cells(radiance, colours, per_clip, own)
    _warp_cells(own, positions, (-top, -left, shape[0] - top, shape[1] - left), cells)
    return cells


@loop
def _follow_flow(flow: Floats, top: int, left: int, axis: int, margin: int, positions: Floats) -> tuple[int, int]:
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
    start, places = (math.floor(lowest(least)) - margin) // 2 * 2, positions.ravel()
    for at in range(len(places)):
        places[at] -= np.float32(start)
    return start, (math.ceil(highest(most)) + margin + 2 - start) // 2 * 2


@loop
def _cut_window(
    samples: Array, cfa: Array, black: Floats, gain: np.float32, top: int, left: int, radiance: Floats, colours: Array
) -> None:
    """Fill a window with (counts - black) * gain and with each sample's colour, mirroring the frame at its edges."""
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
    lines, pixels, inner = np.empty((_PEAKS + 1, width), np.float32), runs(0, width), runs(1, cells.shape[2] - 1)
    for row in range(1, cells.shape[1] - 1):
        for x in pixels:
            red = green = blue = reds = greens = blues = peak = counting(0) * 0
            for layer in range(layers):
                for step in range(4):
                    at, tap = (layer, 2 * row - 1 + step, x), 3 if 0 < step < 3 else 1
                    value, colour = load(radiance, at), load(colours, at)
                    r, g, b = (
                        where(colour == RED, tap, 0),
                        where(colour == GREEN, tap, 0),
                        where(colour == BLUE, tap, 0),
                    )
                    red, green, blue = red + r * value, green + g * value, blue + b * value
                    reds, greens, blues = reds + r, greens + g, blues + b
                    peak = max(peak, value * by_colour(colour, per_clip[RED], per_clip[GREEN], per_clip[BLUE]))
            for line, sums in enumerate((red, green, blue, reds, greens, blues, peak)):
                store(lines, (line, x), sums)
        for x in inner:
            for colour in range(3):
                store(cells, (colour, row, x), _across(lines, colour, x) / _across(lines, _TAPS + colour, x))
            before, after = (_PEAKS, 2 * x - 1), (_PEAKS, 2 * x + 1)
            peak = max(max(evens(lines, before), odds(lines, before)), max(evens(lines, after), odds(lines, after)))
            store(cells, (PEAK, row, x), peak)


@helper
def _across(lines: Floats, line: int, cell: int) -> Lanes:
    before, after = (line, 2 * cell - 1), (line, 2 * cell + 1)
    return evens(lines, before) + 3 * (odds(lines, before) + evens(lines, after)) + odds(lines, after)


@loop
def _warp_cells(own: Floats, positions: Floats, extent: tuple[int, ...], cells: Floats) -> None:
    """Resample the window's `own` cells bilinearly. `extent` is the frame's top, left, bottom and right in it."""
    stride, starts = own.shape[2], runs(0, cells.shape[2])
    top, left, bottom, right = extent[0] - 0.5, extent[1] - 0.5, extent[2] - 1.5, extent[3] - 1.5
    for row in range(cells.shape[1]):
        for column in starts:
            y, x = load(positions, (0, row, column)), load(positions, (1, row, column))
            store(cells, (COVERED, row, column), where((y >= top) & (x >= left) & (y < bottom) & (x < right), 1, 0))
            fy, fx = y - floor(y), x - floor(x)
            store(cells, (RESAMPLING, row, column), 0.5 * (fy - fy * fy + fx - fx * fx))
            i, j = floor(0.5 * y), floor(0.5 * x)
            fy, fx = 0.5 * y - i, 0.5 * x - j
            red = green = blue = peak = fy
            offsets = i * stride + j - counting(0)
            while some(offsets < DONE):
                at, taken, offsets = next_alike(offsets)
                red = where(taken, _between(own, RED, at, fy, fx), red)
                green = where(taken, _between(own, GREEN, at, fy, fx), green)
                blue = where(taken, _between(own, BLUE, at, fy, fx), blue)
                # A neighbour counts only if its samples are used.
                upper = max(load(own, (PEAK, 0, at)), where(fx > 0, load(own, (PEAK, 0, at + 1)), 0))
                lower = max(load(own, (PEAK, 1, at)), where(fx > 0, load(own, (PEAK, 1, at + 1)), 0))
                peak = where(taken, max(upper, where(fy > 0, lower, 0)), peak)
            for plane, values in enumerate((red, green, blue, peak)):
                store(cells, (plane, row, column), values)


@helper
def _between(planes: Floats, plane: int, at: int, fy: Lanes, fx: Lanes) -> Lanes:
    upper, lower = load(planes, (plane, 0, at)), load(planes, (plane, 1, at))
    upper += fx * (load(planes, (plane, 0, at + 1)) - upper)
    lower += fx * (load(planes, (plane, 1, at + 1)) - lower)
    return upper + fy * (lower - upper)
