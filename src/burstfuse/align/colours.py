"""Move a window's red and blue to where its green is, without blurring them.

Red alone is sampled too coarsely to be resampled. But its fine detail is green's, so only its ratio to green is
interpolated. With d as red's shift, G as green at every pixel, and <> as a bilinear mean of red's own sites at p + d:

    red(p) = G(p) <red> / <G(. - d)>

Without a shift that is the sample itself. All values are square roots, which keeps bright edges from ringing.
"""

import math
from typing import NamedTuple

import numpy as np

from burstfuse.align.cells import BLUE, GREEN, RED
from burstfuse.align.greens import GREEN_REACH, interpolated_green
from burstfuse.calibrate.fringes import ACROSS, CUBIC, DOWN, LINEAR, reach_px
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import PHASES, lanczos_taps
from burstfuse.runtime.jit import helper, kernel, loop
from burstfuse.runtime.lanes import LANES, Lanes, counting, load, runs, sqrt, store, where

_LOBES = 3
_LANCZOS = lanczos_taps(_LOBES)
_MOST_RATIO, _SLIGHT_PX = 3.0, 1.0
# This much of what a red or blue sample shows beyond green is taken for detail that green has missed. The rest is hue.
_DETAIL_SHARE = 0.9
_MOST_GAIN = 1.3  # On that detail. A colour that is much darker than green says little about it.


class Margins(NamedTuple):
    """The most whole pixels in a shift, and how far from a window's edge green can be shifted, and colours moved."""

    shift: int = 0
    guide: int = 0
    colours: int = 0

    @classmethod
    def of(cls, terms: Floats, period: int) -> Margins:
        shift = math.ceil(reach_px(terms) + 0.05)
        guide = GREEN_REACH + _LOBES + shift
        return cls(shift, guide, guide + -(-shift // period) * period)


class _Lens(NamedTuple):
    """A colour's terms; where the window's first pixel lies in half-diagonals from the centre; and a pixel in those."""

    terms: Floats
    top: float
    left: float
    unit: float
    most_px: int


@kernel
def register_colours(
    radiance: Floats,
    colours: Array,
    period: int,
    terms: Floats,
    corner: tuple[int, int],
    shape: tuple[int, int],
    margins: Margins,
    ceilings: Floats,
    knee: np.float32,
) -> None:
    """Correct a (layers, H, W) window in place. It starts at `corner` of a frame of `shape`.

    Args:
        ceilings: (3,), the radiance from which each colour may be clipped.
        knee: What is added before a root is taken, so that noise below black has one.
    """
    roots, last, unit = np.empty_like(radiance), len(radiance) // 2, 2 / math.hypot(shape[0], shape[1])
    for at in runs(0, radiance.size):
        store(roots, (0, 0, at), sqrt(max(load(radiance, (0, 0, at)) + knee, 0.01 * knee)))
    top, left = (corner[0] + 0.5 - shape[0] / 2) * unit, (corner[1] + 0.5 - shape[1] / 2) * unit
    green = roots[GREEN] if last else interpolated_green(roots[0], colours[0], period == 2)
    guide, detail = np.empty_like(green), np.empty_like(green)
    for colour in (RED, BLUE):
        # Where a colour hardly moves, its samples keep their own detail.
        if not last and abs(terms[colour, LINEAR]) + abs(terms[colour, LINEAR] + terms[colour, CUBIC]) > _SLIGHT_PX:
            lens = _Lens(terms[colour], top, left, unit, margins.shift)
            _shift_green(green, colours[0], colour, lens, margins.guide, guide)
            _find_detail(roots[0], guide, colours[0], colour, period, margins.guide + period, detail)
            _add_detail(detail, colours[0], lens, margins.guide + period + margins.shift, green)
    for colour in (RED, BLUE):
        lens, layer = _Lens(terms[colour], top, left, unit, margins.shift), colour * last
        _shift_green(green, colours[layer], colour, lens, margins.guide, guide)
        limits, sites = (knee, np.sqrt(ceilings[colour] + knee)), colours[layer]
        _move(roots[layer], green, guide, sites, colour, period, lens, margins.colours, limits, radiance[layer])


@helper
def _holds(sites: Array, y: int, colour: int) -> bool:
    """Tell whether a row has samples of a colour. Its middle is asked, because a mirrored edge breaks the pattern."""
    found = False
    for x in range(sites.shape[1] // 2 - 3, sites.shape[1] // 2 + 3):
        found |= sites[y, x] == colour
    return found


@helper
def _shift(lens: _Lens, y: int, x: int) -> tuple[float, float]:
    """Return a colour's shift down and across in the middle of a run, over which it hardly changes."""
    down, across, most = lens.top + lens.unit * y, lens.left + lens.unit * (x + (LANES - 1) / 2), lens.most_px - 0.01
    radial = lens.terms[LINEAR] + lens.terms[CUBIC] * min(across * across + down * down, 1)
    down, across = radial * down + lens.terms[DOWN], radial * across + lens.terms[ACROSS]
    return min(max(down, -most), most), min(max(across, -most), most)


@helper
def _between(plane: Array, y: int, x: int, shift: tuple[float, float], step: int) -> Lanes:
    """Return a run at a shift, interpolated bilinearly between samples that lie `step` apart."""
    i, j = math.floor(shift[0] / step), math.floor(shift[1] / step)
    top, left, fy, fx = y + i * step, x + j * step, shift[0] / step - i, shift[1] / step - j
    upper, lower = load(plane, (top, left)), load(plane, (top + step, left))
    upper += fx * (load(plane, (top, left + step)) - upper)
    lower += fx * (load(plane, (top + step, left + step)) - lower)
    return upper + fy * (lower - upper)


@loop
def _shift_green(green: Floats, sites: Array, colour: int, lens: _Lens, margin: int, guide: Floats) -> None:
    """Fill the rows that hold a colour with G(p - d), by Lanczos interpolation: green as if it were that colour."""
    starts = runs(margin, green.shape[1] - margin)
    for y in range(margin, len(green) - margin):
        for x in starts if _holds(sites, y, colour) else starts[:0]:
            down, across = _shift(lens, y, x)
            top, left = math.floor(-down), math.floor(-across)
            row_phase, column_phase = int((-down - top) * PHASES + 0.5), int((-across - left) * PHASES + 0.5)
            top, left, sums = y + top + 1 - _LOBES, x + left + 1 - _LOBES, counting(0) * 0
            for i in range(2 * _LOBES):
                line = sums * 0
                for j in range(2 * _LOBES):
                    line += _LANCZOS[column_phase, j] * load(green, (top + i, left + j))
                sums += _LANCZOS[row_phase, i] * line
            store(guide, (y, x), sums)


@helper
def _nearby(plane: Floats, y: int, x: int, step: int) -> Lanes:
    """Return six times the mean of a run's samples and of the four nearest on their site, which count half."""
    sums = 2 * load(plane, (y, x)) + load(plane, (y - step, x)) + load(plane, (y + step, x))
    return sums + load(plane, (y, x - step)) + load(plane, (y, x + step))


@loop
def _find_detail(
    roots: Floats, guide: Floats, sites: Array, colour: int, period: int, margin: int, out: Floats
) -> None:
    """Fill in what each sample of a colour shows beyond its guide, in green's units; and 0 between the samples."""
    starts = runs(margin, roots.shape[1] - margin)
    for y in range(margin, len(roots) - margin):
        holds = _holds(sites, y, colour)
        for x in starts:
            beyond = counting(0) * 0
            if holds:
                ratio = max(_nearby(guide, y, x, period) / _nearby(roots, y, x, period), 1e-9)
                surplus = min(ratio, _MOST_GAIN) * (load(roots, (y, x)) - load(guide, (y, x)) / ratio)
                beyond = where(load(sites, (y, x)) == colour, surplus, 0)
            store(out, (y, x), beyond)


@loop
def _add_detail(detail: Floats, sites: Array, lens: _Lens, margin: int, green: Floats) -> None:
    """Add a colour's detail to the interpolated greens, at the places that its samples really saw."""
    starts = runs(margin, green.shape[1] - margin)
    for y in range(margin, len(green) - margin):
        for run, x in enumerate(starts):
            is_due = (abs(load(sites, (y, x)) - GREEN) > 0) & (counting(x) >= margin + run * LANES)
            seen = _DETAIL_SHARE * _between(detail, y, x, _shift(lens, y, x), 1)
            store(green, (y, x), load(green, (y, x)) + where(is_due, seen, 0))


@loop
def _move(
    roots: Floats,
    green: Floats,
    guide: Floats,
    sites: Array,
    colour: int,
    period: int,
    lens: _Lens,
    margin: int,
    limits: tuple[np.float32, np.float32],
    radiance: Floats,
) -> None:
    """Write a colour's samples by the equation above. `limits` are the knee, and the root at which it clips."""
    starts, (knee, ceiling) = runs(margin, roots.shape[1] - margin), limits
    for y in range(margin, len(roots) - margin):
        for x in starts if _holds(sites, y, colour) else starts[:0]:
            shift = _shift(lens, y, x)
            level, theirs = _between(roots, y, x, shift, period), _between(guide, y, x, shift, period)
            detail = min(level / max(theirs, 1e-9), _MOST_RATIO) * (load(green, (y, x)) - theirs)
            # A clipped sample stays one, and detail that only green has cannot take all the light away.
            root = where(level < ceiling, level + max(detail, -0.6 * level), level)
            is_due = load(sites, (y, x)) == colour
            if period > 2:  # Mirrored beyond the frame's edge, such a pattern does not repeat.
                is_due &= abs(_between(sites, y, x, shift, period) - colour) < 1e-3
            store(radiance, (y, x), where(is_due, root * root - knee, load(radiance, (y, x))))
