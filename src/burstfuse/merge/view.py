"""The part of one frame that falls on a tile.

Weights are decided per cell of 2 x 2 pixels. A cell's colour is a (1, 3, 3, 1) average of the samples around it,
which centres red, green and blue on the same spot in any layout.
"""

from dataclasses import dataclass

import numpy as np

from burstfuse.align.motion import NODE_PX
from burstfuse.arrays import Array, Floats
from burstfuse.calibrate.defects import Repairs
from burstfuse.filters import box_mean
from burstfuse.jit import helper, kernel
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
    """Return what `source` shows of `box`, given one of its flows."""
    frame, rows, columns = source.frame, box.height // 2, box.width // 2
    positions, bounds = np.empty((2, rows, columns), np.float32), np.empty(4, np.float32)
    _follow_flow(flow_yx_px, box.top, box.left, positions, bounds)
    top, left = ((np.floor(bounds[:2]).astype(int) - _MARGIN_PX) // 2 * 2).tolist()
    height, width = ((np.ceil(bounds[2:]).astype(int) + _MARGIN_PX + 2 - (top, left)) // 2 * 2).tolist()
    positions -= np.array([top, left], np.float32)[:, None, None]

    radiance = np.empty((len(frame.cfa), height, width), np.float32)
    colours = np.empty(radiance.shape, np.uint8)
    gain = np.float32(1 / (frame.range_dn * source.exposure))
    _cut_window(frame.samples, frame.cfa, frame.black_dn, gain, top, left, radiance, colours)
    _repair(source.repairs, gain, top, left, radiance[0])
    own_cells = np.zeros((4, height // 2, width // 2), np.float32)
    _average_cells(radiance, colours, (source.exposure / source.sensor.clip).astype(np.float32), own_cells)
    cells = np.empty((6, rows, columns), np.float32)
    extent = np.array([-top, -left, frame.shape[0] - top, frame.shape[1] - left], np.float32)
    _warp_cells(own_cells, positions, extent, cells)
    lift = _take_off_lift(source, cells[:3]) if source.sensor.cut_at_black else cells[:0]
    return View(
        radiance=radiance,
        colours=colours,
        positions=positions,
        cells=cells,
        lift=lift,
    )


def _repair(repairs: Repairs, gain: np.float32, top: int, left: int, window: Floats) -> None:
    if len(repairs.sites):
        rows = slice(*np.searchsorted(repairs.sites[:, 0], (top, top + len(window))))
        y, x = (repairs.sites[rows] - (top, left)).T
        inside = (x >= 0) & (x < window.shape[1])
        window[y[inside], x[inside]] = gain * repairs.values[rows][inside]


def _take_off_lift(source: Source, cells: Floats) -> Floats:
    """Subtract and return E[max(x, 0)] - E[x] for Poisson-Gaussian x, by a fit to the mean that is observed."""
    spread = source.noise.read_variance**0.5
    at_black, decay = 0.4 * spread, spread / 2.3 + 0.9 * source.noise.shot
    lift = np.zeros_like(cells)
    for plane, out in zip(cells, lift, strict=True):
        if plane.min() < at_black + 6 * decay:
            out[:] = at_black * np.exp(np.clip((at_black - box_mean(plane, 5)) / decay, -20, 0.5))
            plane -= out
    return lift


@kernel
def _follow_flow(flow: Floats, top: int, left: int, positions: Floats, bounds: Floats) -> None:
    _, node_rows, node_columns = flow.shape
    rows, columns = positions.shape[1:]
    lines = np.empty((2, columns), np.float32)
    for axis in range(2):
        lowest, highest, loaded = np.float32(1e30), np.float32(-1e30), -1
        for row in range(rows):
            node_y = (top + 2 * row + 1) / NODE_PX - 0.5
            i = min(max(int(node_y), 0), node_rows - 2)
            if i != loaded:
                loaded = i
                for column in range(columns):
                    node_x = (left + 2 * column + 1) / NODE_PX - 0.5
                    j = min(max(int(node_x), 0), node_columns - 2)
                    for k in range(2):
                        value = flow[axis, i + k, j] + (node_x - j) * (flow[axis, i + k, j + 1] - flow[axis, i + k, j])
                        lines[k, column] = value
            fy, out = np.float32(node_y - i), positions[axis, row]
            start, step = np.float32(left if axis else top + 2 * row), np.float32(2 * axis)
            for column in range(columns):
                out[column] = (
                    lines[0, column] + fy * (lines[1, column] - lines[0, column]) + (start + step * np.float32(column))
                )
            for column in range(columns):
                lowest, highest = min(lowest, out[column]), max(highest, out[column])
        bounds[axis], bounds[2 + axis] = lowest, highest


@helper
def _mirror(index: int, length: int) -> int:
    index = abs(index) % (2 * length - 2)
    return index if index < length else 2 * length - 2 - index


@kernel
def _cut_window(
    samples: Array, cfa: Array, black: Floats, gain: np.float32, top: int, left: int, radiance: Floats, colours: Array
) -> None:
    layers, height, width = radiance.shape
    period = cfa.shape[1]
    columns = np.empty(width, np.uint32)
    row_colours, row_black = np.empty((period, width), np.uint8), np.empty((period, width), np.float32)
    for x in range(width):
        columns[x] = _mirror(left + x, samples.shape[2])
    for layer in range(layers):
        for phase in range(period):
            for x in range(width):
                site = columns[x] % period
                row_colours[phase, x], row_black[phase, x] = cfa[layer, phase, site], black[layer, phase, site]
        for y in range(height):
            source_y = _mirror(top + y, samples.shape[1])
            row, out, phase = samples[layer, source_y], radiance[layer, y], source_y % period
            if left >= 0 and left + width <= len(row):
                inside = row[left:]
                for x in range(width):
                    out[x] = (np.float32(inside[x]) - row_black[phase, x]) * gain
            else:
                for x in range(width):
                    out[x] = (np.float32(row[columns[x]]) - row_black[phase, x]) * gain
            for x in range(width):
                colours[layer, y, x] = row_colours[phase, x]


@kernel
def _average_cells(radiance: Floats, colours: Array, per_clip: Floats, cells: Floats) -> None:
    """Fill all cells but the outermost, which the window's margin keeps out of use."""
    layers, _, width = radiance.shape
    sums, counts = np.empty(width, np.float32), np.empty(width, np.float32)
    peaks = np.empty(width, np.float32)
    zero, one, three = np.float32(0), np.float32(1), np.float32(3)
    for row in range(1, cells.shape[1] - 1):
        for x in range(width):
            peaks[x] = 0
        for colour in range(3):
            layer, wanted, scale = colour if layers == 3 else 0, np.uint8(colour), per_clip[colour]
            values, kinds = radiance[layer, 2 * row - 1 :], colours[layer, 2 * row - 1 :]
            for x in range(width):
                a, b = one if kinds[0, x] == wanted else zero, one if kinds[1, x] == wanted else zero
                c, d = one if kinds[2, x] == wanted else zero, one if kinds[3, x] == wanted else zero
                counts[x] = a + d + three * (b + c)
                a, b, c, d = a * values[0, x], b * values[1, x], c * values[2, x], d * values[3, x]
                sums[x] = a + d + three * (b + c)
                peaks[x] = max(peaks[x], scale * max(max(a, b), max(c, d)))
            out = cells[colour, row, 1:-1]
            for x in range(len(out)):
                total = sums[2 * x + 1] + sums[2 * x + 4] + three * (sums[2 * x + 2] + sums[2 * x + 3])
                out[x] = total / (
                    counts[2 * x + 1] + counts[2 * x + 4] + three * (counts[2 * x + 2] + counts[2 * x + 3])
                )
        out = cells[3, row, 1:-1]
        for x in range(len(out)):
            out[x] = max(max(peaks[2 * x + 1], peaks[2 * x + 4]), max(peaks[2 * x + 2], peaks[2 * x + 3]))


@kernel
def _warp_cells(own: Floats, positions: Floats, extent: Floats, cells: Floats) -> None:
    half, zero = np.float32(0.5), np.float32(0)
    flat, stride, plane = own.reshape(-1), np.uint64(own.shape[2]), np.uint64(own.shape[1] * own.shape[2])
    step = np.uint64(1)
    top, left, bottom, right = extent[0] - half, extent[1] - half, extent[2] - half, extent[3] - half
    for row in range(cells.shape[1]):
        for column in range(cells.shape[2]):
            y, x = positions[0, row, column], positions[1, row, column]
            i, j = np.int32(y * half), np.int32(x * half)
            fy, fx = y * half - np.float32(i), x * half - np.float32(j)
            at = np.uint64(i) * stride + np.uint64(j)
            for colour in range(3):
                upper = flat[at] + fx * (flat[at + step] - flat[at])
                lower = flat[at + stride] + fx * (flat[at + stride + step] - flat[at + stride])
                cells[colour, row, column] = upper + fy * (lower - upper)
                at += plane
            # A neighbour counts only if its samples are used.
            across, down = step if fx > zero else np.uint64(0), stride if fy > zero else np.uint64(0)
            cells[3, row, column] = max(
                max(flat[at], flat[at + across]), max(flat[at + down], flat[at + down + across])
            )
            cells[4, row, column] = (y >= top) & (x >= left) & (y < bottom - half) & (x < right - half)
        ys, xs, blur = positions[0, row], positions[1, row], cells[5, row]
        for column in range(len(blur)):
            fy, fx = ys[column] - np.floor(ys[column]), xs[column] - np.floor(xs[column])
            blur[column] = half * (fy - fy * fy + fx - fx * fx)
