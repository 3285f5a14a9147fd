"""What each raw sample should read if the estimate were right, and how that would change with motion and blur.

No sample is resampled. Each pixel takes the frame's nearest sample, and the estimate is interpolated to its place.
It is interpolated in square roots, since in linear light a bright edge rings far into its dark side.
"""

from typing import NamedTuple

import numpy as np

from burstfuse.align.view import View
from burstfuse.refine.estimate import BORDER_CELLS, SITES, Estimate
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import helper, kernel
from burstfuse.runtime.lanes import LANES, Lanes, counting, load, some, store, where

# The ways in which a frame may differ from the estimate: a shift in pixels, and a blur's covariance in square pixels.
SHIFT_Y, SHIFT_X, BLUR_YY, BLUR_XX, BLUR_YX, CHANGES = range(6)
# A prediction's planes are its derivatives by those, and then:
PREDICTED, TERMS = CHANGES, CHANGES + 1

_REACH_PX, _DEGREE = 3, 4
_TAPS = 2 * _REACH_PX + 1
_VALUE, _SLOPE, _BEND, _FILTERS = range(4)


class Samples(NamedTuple):
    """One frame's samples, by the pixel that each is nearest to. Linear RGB has three layers of `SITES` planes.

    Attributes:
        radiance, colours: (planes, rows, columns).
        offsets_yx_px: (2, rows, columns), from the centres of a cell's pixels to their samples; up to a half.
        terms: (planes, TERMS, rows, columns), the prediction.
    """

    radiance: Floats
    colours: Array
    offsets_yx_px: Floats
    terms: Floats


def predicted_samples(view: View, estimate: Estimate) -> Samples:
    shape = SITES * len(view.radiance), *estimate.level.shape
    samples = Samples(
        radiance=np.empty(shape, np.float32),
        colours=np.empty(shape, np.uint8),
        offsets_yx_px=np.empty((2, *shape[1:]), np.float32),
        terms=np.empty((shape[0], TERMS, *shape[1:]), np.float32),
    )
    _take_nearest(view.radiance, view.colours, view.positions, samples)
    _predict(estimate.bordered, estimate.knee, _POLYNOMIALS, samples)
    return samples


def _tap_polynomials() -> Floats:
    """Return (_FILTERS, _TAPS, _DEGREE + 1): each tap as a polynomial in the offset, the highest power first.

    The filters are a Lanczos kernel, and the first and second differences of narrower ones.
    """
    offsets = np.linspace(-0.5, 0.5, 33)

    def lanczos(shift: float, lobes: float) -> Array:
        distance = np.arange(-_REACH_PX, _REACH_PX + 1) - (offsets[:, None] + shift)
        taps = np.sinc(distance) * np.sinc(distance / lobes) * (abs(distance) < lobes)
        return taps / taps.sum(1, keepdims=True)

    filters = lanczos(0, 4), lanczos(0.5, 3) - lanczos(-0.5, 3), lanczos(1, 3) + lanczos(-1, 3) - 2 * lanczos(0, 3)
    return np.array([np.polyfit(offsets, taps, _DEGREE).T for taps in filters], np.float32)


_POLYNOMIALS = _tap_polynomials()


@kernel
def _take_nearest(radiance: Floats, colours: Array, positions: Floats, out: Samples) -> None:
    """Fill in all but the terms. The padding repeats the tile's last cells."""
    planes, rows, columns = out.radiance.shape
    values, hues, stride = radiance.ravel(), colours.ravel(), radiance.shape[2]
    starts = np.empty(columns, np.uint32)
    for row in range(rows):
        for column in range(columns):
            i, j = min(row, positions.shape[1] - 1), min(column, positions.shape[2] - 1)
            y, x = positions[0, i, j], positions[1, i, j]
            top, left = np.rint(y), np.rint(x)
            out.offsets_yx_px[0, row, column], out.offsets_yx_px[1, row, column] = top - y, left - x
            starts[column] = int(top) * stride + int(left)
        for plane in range(planes):
            first = (plane // SITES * radiance.shape[1] + plane % SITES // 2) * stride + plane % 2
            own_values, own_hues = values[first:], hues[first:]
            to_values, to_hues = out.radiance[plane, row], out.colours[plane, row]
            for column in range(columns):
                to_values[column], to_hues[column] = own_values[starts[column]], own_hues[starts[column]]


@kernel
def _predict(bordered: Floats, knee: np.float32, polynomials: Floats, samples: Samples) -> None:
    """Fill in the terms, each from the plane of its sample's own colour."""
    planes, rows, columns = samples.radiance.shape
    taps, colours, terms = np.empty((2, _FILTERS, _TAPS, LANES), np.float32), samples.colours, samples.terms
    steps = _steps(bordered)
    for row in range(rows):
        for x in range(0, columns, LANES):
            _fill_taps(polynomials, samples.offsets_yx_px, row, x, taps)
            for plane in range(planes):
                for colour in range(3):
                    own = load(colours, (plane, row, x))
                    if some(own == colour):
                        is_mixed = some(abs(own - colour) > 0)  # In a Bayer mosaic, few runs are.
                        found = _squared(_filtered(bordered, steps, taps, colour, plane % SITES, row, x), knee)
                        for term in range(TERMS):
                            at = plane, term, row, x
                            if is_mixed:
                                store(terms, at, where(own == colour, found[term], load(terms, at)))
                            else:
                                store(terms, at, found[term])


@helper
def _steps(bordered: Floats) -> Array:
    """Return how far in memory the taps of a cell's pixels lie from the cell: down, and across."""
    (_, _, rows, columns), steps = bordered.shape, np.empty((2, _TAPS + 1), np.int64)
    for tap in range(_TAPS + 1):
        cells, site = divmod(tap + 2 * BORDER_CELLS - _REACH_PX, 2)
        steps[0, tap], steps[1, tap] = (2 * site * rows + cells) * columns, site * rows * columns + cells
    return steps


@helper
def _fill_taps(polynomials: Floats, offsets: Floats, row: int, x: int, taps: Floats) -> None:
    for axis in range(2):
        offset = load(offsets, (axis, row, x))
        for kind in range(_FILTERS):
            for tap in range(_TAPS):
                value = offset * polynomials[kind, tap, 0] + polynomials[kind, tap, 1]
                for power in range(2, _DEGREE + 1):
                    value = value * offset + polynomials[kind, tap, power]
                store(taps, (axis, kind, tap, 0), value)


@helper
def _filtered(
    bordered: Floats, steps: Array, taps: Floats, colour: int, site: int, row: int, x: int
) -> tuple[Lanes, ...]:
    """Return one colour's root at one site of a run of cells, and its first and second derivatives."""
    predicted = by_y = by_x = by_yy = by_xx = by_yx = counting(0) * 0
    for i in range(_TAPS):
        value = slope = bend = counting(0) * 0
        for j in range(_TAPS):
            pixel = load(
                bordered, (colour, 0, row, x + steps[0, np.uint64(site // 2 + i)] + steps[1, np.uint64(site % 2 + j)])
            )
            value += pixel * load(taps, (1, _VALUE, j, 0))
            slope += pixel * load(taps, (1, _SLOPE, j, 0))
            bend += pixel * load(taps, (1, _BEND, j, 0))
        even, odd = load(taps, (0, _VALUE, i, 0)), load(taps, (0, _SLOPE, i, 0))
        predicted, by_x, by_xx = predicted + even * value, by_x + even * slope, by_xx + even * bend
        by_y, by_yx, by_yy = by_y + odd * value, by_yx + odd * slope, by_yy + load(taps, (0, _BEND, i, 0)) * value
    return predicted, by_y, by_x, by_yy, by_xx, by_yx


@helper
def _squared(filtered: tuple[Lanes, ...], knee: np.float32) -> tuple[Lanes, ...]:
    """Return the terms of root^2 - knee, by the chain rule. A blur of variance v adds v / 2 times the bend."""
    root, y, x, yy, xx, yx = filtered
    root = max(root, 0)
    return 2 * root * y, 2 * root * x, root * yy + y * y, root * xx + x * x, 2 * (root * yx + y * x), root * root - knee
