"""How far a frame's cells differ from what the frames before it show, beyond what noise and resampling explain.

Four measures are taken, each in units of the noise of the difference:

    offset      each colour against the reference, over 7 x 7 cells: a faint ghost, which must not drag the mean along
    structure   each colour against the running mean, over 3 x 3 cells: an edge or a glint in the wrong place
    unrest      grey against the running mean, over 5 x 5 cells: something that has moved by a pixel or so
    sway        the same over 15 x 15 cells: leaves or water, whose motion is too faint to show in any one place

Aliasing and blur make still frames differ too, in proportion to their fine texture. That much is allowed for.
"""

from typing import NamedTuple

import numpy as np

from burstfuse.align.cells import BLUE, CELL_VARIANCE, GREEN, GREY_VARIANCE, PEAK, RED
from burstfuse.merge.running import CLIPPED, READ, SHOT, Traits, is_clipped
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.filters import around, box_mean, flat
from burstfuse.runtime.jit import helper, loop
from burstfuse.runtime.lanes import load, runs, store

# Single cells count at most this much, so that one strong edge does not spoil the whole window that pools it.
_OFFSET_LIMIT, _UNREST_LIMIT, _SWAY_LIMIT = 3.0, 20.0, 8.0
# The planes of `_compare`, after the three colours' offsets.
_STRUCTURE, _UNREST, _PER_NOISE, _SHORTFALL, _COMPARISONS = range(3, 8)


class Tolerances(NamedTuple):
    """Up to `..._noise` a measure is noise, and `..._texture` more is allowed per unit of texture. What is left is
    multiplied by `..._cost`. They were fitted to simulated bursts: the best mean, given that none loses to one frame.
    """

    offset_noise: float = 0.25
    offset_cost: float = 5.5
    structure_noise: float = 3.5
    structure_texture: float = 0.004
    calm_texture: float = 0.015  # Added to that where nothing sways.
    structure_cost: float = 0.05
    gross_cost: float = 0.002  # For the square of the structure.
    unrest_noise: float = 1.5
    unrest_texture: float = 0.01
    unrest_cost: float = 1.5
    sway_noise: float = 1.33
    sway_texture: float = 0.009
    sway_cost: float = 16.0
    blur_texture: float = 0.02  # Added to the last two measures' texture, for each square pixel of blur.
    blur_cost: float = 3.0


class Disagreement(NamedTuple):
    """Flat planes.

    Attributes:
        ghost: The squared error that noise does not explain, over the variance of the difference.
        sway: More of it, over the frame's own variance. A false alarm would else cost a long exposure all its weight.
        shortfall: The share by which the frame is darker than a clipped mean.
    """

    ghost: Floats
    sway: Floats
    shortfall: Floats


@loop
def disagreement(
    mean: Floats, reference: Floats, cells: Floats, theirs: Traits, ours: Traits, allow: Tolerances
) -> Disagreement:
    """Compare a frame's `cells` with the running mean and the reference's cells."""
    found, zero = np.empty((_COMPARISONS, *cells.shape[1:]), np.float32), np.float32(0)
    _compare(flat(mean), flat(reference), flat(cells), theirs, ours, flat(found))
    texture = box_mean(_texture(mean[GREEN], found[_PER_NOISE]), 3).ravel()
    blurred = allow.blur_texture * abs(float(ours.blur_px2))
    unrest = _pooled(found[_UNREST], texture, allow.unrest_texture + blurred, _UNREST_LIMIT, 5)
    sway = _pooled(found[_UNREST], texture, allow.sway_texture + blurred, _SWAY_LIMIT, 15)
    for i in range(len(sway)):
        sway[i] = np.float32(allow.sway_cost) * max(sway[i] - np.float32(allow.sway_noise), zero)

    red, green = box_mean(found[RED], 7).ravel(), box_mean(found[GREEN], 7).ravel()
    blue, pooled = box_mean(found[BLUE], 7).ravel(), box_mean(found[_STRUCTURE], 3)
    ghost = pooled.ravel()
    for i in range(len(ghost)):
        offset = (red[i] ** 2 + green[i] ** 2 + blue[i] ** 2) * np.float32(1 / 3) - np.float32(allow.offset_noise)
        calm = np.float32(allow.calm_texture) * max(np.float32(1) - sway[i], zero)
        structure = ghost[i] - np.float32(allow.structure_noise)
        structure -= (np.float32(allow.structure_texture) + calm) * texture[i]
        cost = np.float32(allow.structure_cost) + np.float32(allow.gross_cost) * min(structure, np.float32(1e3))
        ghost[i] = cost * max(structure, zero) + np.float32(allow.offset_cost) * max(offset, zero)
        ghost[i] += np.float32(allow.unrest_cost) * max(unrest[i] - np.float32(allow.unrest_noise), zero)
    return Disagreement(box_mean(_dilated(pooled), 3).ravel(), sway, box_mean(found[_SHORTFALL], 3).ravel())


@loop
def _pooled(squares: Floats, texture: Floats, leeway: float, limit: float, side: int) -> Floats:
    """Return the flat mean, over a square, of squared deviations in units of noise plus `leeway` times texture."""
    shares = np.empty_like(squares)
    own, out = squares.ravel(), shares.ravel()
    for i in range(len(out)):
        out[i] = min(own[i] / (np.float32(1) + np.float32(leeway) * texture[i]), np.float32(limit))
    return box_mean(shares, side).ravel()


@helper
def _difference(ours: np.float32, we_clip: np.float32, theirs: np.float32, they_clip: np.float32) -> np.float32:
    """Return ours - theirs, given that a clipped value is only a lower bound.

    Where clipped frames have the share s of a mean, the others in it may show up to 1 / (1 - s) times that mean.
    """
    zero, delta = np.float32(0), ours - theirs
    slack = abs(theirs) * they_clip / max(np.float32(1) - they_clip, np.float32(1e-6))
    return delta - min(max(delta, zero), slack) - we_clip * min(delta, zero)


@helper
def _variance(
    ours: np.float32, theirs: np.float32, delta: np.float32, shot: np.float32, read: np.float32
) -> np.float32:
    return shot * max(min(ours, theirs) + abs(delta) * np.float32(0.5), np.float32(0)) + read


@loop
def _compare(mean: Floats, reference: Floats, cells: Floats, theirs: Traits, ours: Traits, out: Floats) -> None:
    """Fill in each cell's own part of the measures. All planes are flat."""
    zero, one, quarter = np.float32(0), np.float32(1), np.float32(0.25)
    peak, structure, shortfall = cells[PEAK], out[_STRUCTURE], out[_SHORTFALL]
    for i in range(len(peak)):
        known, seen = mean[RED, i] + mean[GREEN, i] + mean[BLUE, i], cells[RED, i] + cells[GREEN, i] + cells[BLUE, i]
        structure[i], shortfall[i] = zero, mean[CLIPPED, i] * max(one - seen / max(known, np.float32(1e-6)), zero)
    unrest, per_noise = out[_UNREST], out[_PER_NOISE]
    for i in range(len(peak)):
        known = quarter * (mean[RED, i] + mean[GREEN, i] + mean[GREEN, i] + mean[BLUE, i])
        seen = quarter * (cells[RED, i] + cells[GREEN, i] + cells[GREEN, i] + cells[BLUE, i])
        delta = _difference(seen, is_clipped(peak[i]), known, mean[CLIPPED, i])
        variance = _variance(seen, known, delta, ours.shot + mean[SHOT, i], ours.read_variance + mean[READ, i])
        per_noise[i] = np.float32(1 / GREY_VARIANCE) / variance
        unrest[i] = delta * delta * per_noise[i]
    shot, read, limit = ours.shot + theirs.shot, ours.read_variance + theirs.read_variance, np.float32(_OFFSET_LIMIT)
    for colour in range(3):
        own, offset, share = cells[colour], out[colour], np.float32(CELL_VARIANCE[colour])
        for i in range(len(peak)):
            delta = _difference(own[i], is_clipped(peak[i]), reference[colour, i], is_clipped(reference[PEAK, i]))
            sigmas = delta / np.sqrt(share * _variance(own[i], reference[colour, i], delta, shot, read))
            offset[i] = min(max(sigmas, -limit), limit)
        for i in range(len(peak)):
            known = mean[colour, i]
            delta = _difference(own[i], is_clipped(peak[i]), known, mean[CLIPPED, i])
            variance = _variance(own[i], known, delta, ours.shot + mean[SHOT, i], ours.read_variance + mean[READ, i])
            structure[i] += delta * delta / (np.float32(3) * share * variance)


@loop
def _texture(plane: Floats, per_noise: Floats) -> Floats:
    """Return the squared Laplacian plus half the squared gradient, in units of noise."""
    out, starts = np.empty_like(plane), runs(0, plane.shape[1])
    for y in range(len(plane)):
        for x in starts:
            above, below, before, after = around(plane, y, x)
            bend, down, across = above + below + before + after - 4 * load(plane, (y, x)), below - above, after - before
            store(out, (y, x), (bend * bend + 0.125 * (down * down + across * across)) * load(per_noise, (y, x)))
    return out


@loop
def _dilated(plane: Floats) -> Floats:
    """Return the maximum over 3 x 3 cells."""
    wide, out, starts = np.empty_like(plane), np.empty_like(plane), runs(0, plane.shape[1])
    for y in range(len(plane)):
        for x in starts:
            _, _, before, after = around(plane, y, x)
            store(wide, (y, x), max(load(plane, (y, x)), max(before, after)))
    for y in range(len(plane)):
        for x in starts:
            above, below, _, _ = around(wide, y, x)
            store(out, (y, x), max(load(wide, (y, x)), max(above, below)))
    return out
