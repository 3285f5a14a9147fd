"""How much each frame counts in each cell.

A frame's weight is the inverse of its expected squared error: noise, plus blur, plus whatever disagreement noise
cannot explain. Frames join one by one. Fine structure is compared with the running mean, which is cleaner than the
reference and, where that is clipped, holds the first shorter frame. Broad offsets are compared with the reference
itself, so that a faint moving subject cannot drag the mean along with it.
"""

import numpy as np

from burstfuse.arrays import Floats
from burstfuse.filters import around, box_mean
from burstfuse.jit import helper, kernel, loop
from burstfuse.lanes import load, runs, store
from burstfuse.merge import running
from burstfuse.merge.running import CLIPPED, CLIPPED_FROM, READ, SHOT, flat, join
from burstfuse.merge.source import Source
from burstfuse.merge.view import View

# Weights fade over this span of the clipping level. The brightest of 16 samples decides, not a sample's own noise.
FADE_FROM, _FADE_TO = 0.82, 0.97
# The variance of a red, green and blue cell over that of one sample.
_CELL_VARIANCE = (0.39, 0.195, 0.39)
# Mean square deviations below these are noise. Structure also differs through aliasing, which averages out over
# frames, so it costs little until it is gross; a broad offset is always a ghost.
_STRUCTURE_NOISE, _STRUCTURE_COST, _GROSS_COST = 3.0, 0.05, 0.0015
_OFFSET_NOISE, _OFFSET_COST, _OFFSET_LIMIT = 0.25, 6.0, 3.0
_BLUR_COST = 2.0


class Weigher:
    """Weighs the frames of one tile, the reference first."""

    def __init__(self, reference: Source, view: View, highest_ceiling: float, deghost: float) -> None:
        self._strictness = np.float32(deghost**3)
        self._reference, self._highest_ceiling = (view.cells, running.constants(reference)), highest_ceiling
        self.state = running.start((view.cells.shape[1], view.cells.shape[2]))
        # Never zero: where no other frame can be trusted, a clipped reference is still the best there is.
        least = 1.0 if self._is_shortest(reference) else 2e-3 * reference.ceiling / highest_ceiling
        self.reference_weight = _start(self.state, *self._reference, view.lift, np.float32(least))

    def weigh(self, source: Source, view: View, allowed: Floats) -> tuple[Floats, Floats]:
        """Return a frame's weight per cell, and the share of its full weight that disagreement left it.

        Args:
            allowed: A factor on the weight, from 0 to 1 per cell.
        """
        frame = view.cells, running.constants(source), view.lift
        return _weigh(self.state, *self._reference, *frame, allowed, self._strictness, self._is_shortest(source))

    def _is_shortest(self, source: Source) -> bool:
        """Nothing can replace the highlights of the shortest frames, so they keep their weight there."""
        return source.ceiling > 0.8 * self._highest_ceiling


@helper
def _ramp(value: np.float32, start: float, end: float) -> np.float32:
    t = min(max((value - np.float32(start)) * np.float32(1 / (end - start)), np.float32(0)), np.float32(1))
    return t * t * (np.float32(3) - t - t)


@helper
def _deviation(
    ours: np.float32,
    our_peak: np.float32,
    theirs: np.float32,
    their_clipping: np.float32,
    shot: np.float32,
    read: np.float32,
) -> np.float32:
    """Return a difference in units of one sample's noise. A clipped value is only a lower bound."""
    zero, delta = np.float32(0), ours - theirs
    delta -= their_clipping * max(delta, zero) + (min(delta, zero) if our_peak > np.float32(CLIPPED_FROM) else zero)
    return delta / np.sqrt(shot * max(min(ours, theirs) + abs(delta) * np.float32(0.5), zero) + read)


@kernel
def _start(state: Floats, cells: Floats, constants: Floats, lift: Floats, least: np.float32) -> Floats:
    peak, weight = cells[3].ravel(), np.empty_like(cells[3])
    shares = weight.ravel()
    for i in range(len(peak)):
        shares[i] = max(np.float32(1) - _ramp(peak[i], FADE_FROM, _FADE_TO), least)
    join(flat(state), flat(cells), flat(lift), shares, constants)
    return weight


@kernel
def _weigh(
    state: Floats,
    reference: Floats,
    theirs: Floats,
    cells: Floats,
    ours: Floats,
    lift: Floats,
    allowed: Floats,
    strictness: np.float32,
    is_shortest: bool,
) -> tuple[Floats, Floats]:
    """`theirs` and `ours` are the reference's and the frame's `running.constants`."""
    differences, noise = np.empty((5, *allowed.shape), np.float32), (ours[0], ours[1], theirs[0], theirs[1])
    _compare(flat(state), flat(reference), flat(cells), noise, flat(differences))
    red, green, blue = box_mean(differences[0], 7), box_mean(differences[1], 7), box_mean(differences[2], 7)
    excess = box_mean(differences[3], 3)
    _excess(red.ravel(), green.ravel(), blue.ravel(), strictness, excess.ravel())
    excess, curvature = box_mean(_dilated(excess), 3), box_mean(_squared_laplacian(cells[1]), 3)
    errors = excess.ravel(), curvature.ravel(), box_mean(differences[4], 3).ravel()
    # A blur of variance v changes a value by v / 2 times the Laplacian, which here is per square cell.
    softness = np.float32(_BLUR_COST * (max(ours[2], 0) / 8) ** 2)
    weight, trust = allowed.copy(), np.empty_like(allowed)
    _scale(flat(state), flat(cells), *errors, noise, softness, is_shortest, weight.ravel(), trust.ravel())
    join(flat(state), flat(cells), flat(lift), weight.ravel(), ours)
    return weight, trust


@loop
def _dilated(plane: Floats) -> Floats:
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


@loop
def _squared_laplacian(plane: Floats) -> Floats:
    out, starts = np.empty_like(plane), runs(0, plane.shape[1])
    for y in range(len(plane)):
        for x in starts:
            above, below, before, after = around(plane, y, x)
            bend = above + below + before + after - 4 * load(plane, (y, x))
            store(out, (y, x), bend * bend)
    return out


@loop
def _compare(state: Floats, reference: Floats, cells: Floats, noise: tuple[np.float32, ...], out: Floats) -> None:
    """Fill three planes of deviation from the reference, the mean square deviation from the running mean, and the
    share by which the frame falls short of a clipped mean. Deviations are in units of their noise."""
    zero, one, shot, read = np.float32(0), np.float32(1), noise[0], noise[1]
    both_shot, both_read, limit = shot + noise[2], read + noise[3], np.float32(_OFFSET_LIMIT)
    peak, energy, shortfall = cells[3], out[3], out[4]
    for i in range(len(peak)):
        known, seen = state[0, i] + state[1, i] + state[2, i], cells[0, i] + cells[1, i] + cells[2, i]
        energy[i], shortfall[i] = zero, state[CLIPPED, i] * max(one - seen / max(known, np.float32(1e-6)), zero)
    for colour in range(3):
        ours, offset, scale = cells[colour], out[colour], np.float32(_CELL_VARIANCE[colour] ** -0.5)
        for i in range(len(peak)):
            clipped = np.float32(reference[3, i] > np.float32(CLIPPED_FROM))
            z = scale * _deviation(ours[i], peak[i], reference[colour, i], clipped, both_shot, both_read)
            # Limited, so that a strong edge does not spoil the whole window that pools it.
            offset[i] = min(max(z, -limit), limit)
        for i in range(len(peak)):
            z = _deviation(
                ours[i], peak[i], state[colour, i], state[CLIPPED, i], shot + state[SHOT, i], read + state[READ, i]
            )
            energy[i] += (scale * z) ** 2 * np.float32(1 / 3)


@loop
def _excess(red: Floats, green: Floats, blue: Floats, strictness: np.float32, energy: Floats) -> None:
    """Turn pooled deviations into the squared error that noise does not explain, in place of `energy`."""
    zero = np.float32(0)
    for i in range(len(energy)):
        offset = (red[i] ** 2 + green[i] ** 2 + blue[i] ** 2) * np.float32(1 / 3)
        structure = max(energy[i] - np.float32(_STRUCTURE_NOISE), zero)
        cost = np.float32(_STRUCTURE_COST) + np.float32(_GROSS_COST) * min(structure, np.float32(1e3))
        ghost = np.float32(_OFFSET_COST) * max(offset - np.float32(_OFFSET_NOISE), zero)
        energy[i] = strictness * (cost * structure + ghost)


@loop
def _scale(
    state: Floats,
    cells: Floats,
    excess: Floats,
    curvature: Floats,
    shortfall: Floats,
    noise: tuple[np.float32, ...],
    softness: np.float32,
    is_shortest: bool,
    weight: Floats,
    trust: Floats,
) -> None:
    """Scale `weight` by the frame's precision over the reference's."""
    zero, one, floor = np.float32(0), np.float32(1), np.float32(is_shortest)
    shot, read, reference_shot, reference_read = noise[0], noise[1], noise[2], noise[3]
    for i in range(len(weight)):
        level = max((state[0, i] + state[1, i] + state[2, i]) * np.float32(1 / 3), zero)
        variance = shot * level + read
        ghost = excess[i] * (variance + state[SHOT, i] * level + state[READ, i])
        # Noise alone gives the Laplacian of green cells up to three times the variance of a sample.
        blur = softness * max(curvature[i] - np.float32(3) * variance, zero)
        error = variance + (ghost + blur) * (one - state[CLIPPED, i])
        # What is much darker than a clipped mean has moved there.
        kept = one - _ramp(shortfall[i], 0.1, 0.3)
        unclipped = max(one - _ramp(cells[3, i], FADE_FROM, _FADE_TO), floor)
        trust[i] = kept * variance / error
        weight[i] *= unclipped * kept * (reference_shot * level + reference_read) / error
