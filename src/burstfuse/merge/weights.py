"""How much each frame counts in each cell.

A frame's weight is the inverse of its expected squared error: noise, plus blur, plus whatever disagreement noise cannot
explain. Frames join one by one, and are compared with the running mean, which is cleaner than the reference and, where
that is clipped, holds the first shorter frame.
"""

import numpy as np

from burstfuse.align.cells import BLUE, FADE_FROM, FADE_TO, GREEN, PEAK, RED
from burstfuse.align.pyramid import MUCH_SHORTER
from burstfuse.align.source import Source
from burstfuse.align.view import View
from burstfuse.merge.consensus import consensus
from burstfuse.merge.disagreement import Disagreement, Tolerances, disagreement
from burstfuse.merge.leeway import excused
from burstfuse.merge.running import CLIPPED, MEAN_PLANES, READ, SHOT, Traits, join
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.filters import around, box_mean, flat, ramp
from burstfuse.runtime.jit import kernel, loop, rare_kernel
from burstfuse.runtime.lanes import load, runs, store

TOLERANCES = Tolerances()
# A clipped reference keeps this share of the shortest frame's weight, for where no other frame can be trusted.
_LAST_RESORT = 2e-3
_OUTVOTED = 1e-6  # The weight that the reference keeps where most frames show something else.
# A frame that is darker than a clipped mean by these shares shows something that has moved there.
_MOVED_FROM, _MOVED_TO = 0.1, 0.3


class Weigher:
    """Weighs the frames of one tile, the reference first.

    Attributes:
        mean: The running mean, in the planes that `burstfuse.merge.running` names.
    """

    def __init__(self, reference: Source, view: View, highest_ceiling: float, deghost: float) -> None:
        is_vote = reference.moving == "remove"
        self._strictness, self._highest_ceiling = np.float32(1 if is_vote else deghost**3), highest_ceiling
        self._reference = consensus(reference, view) if is_vote else view.cells, Traits.of(reference)
        # The mean that frames are judged by. In a vote it starts from the consensus, which is no part of the result.
        self._standard = self.mean = np.zeros((MEAN_PLANES, *view.cells.shape[1:]), np.float32)
        least = 1.0 if self._is_shortest(reference) else _LAST_RESORT * reference.ceiling / highest_ceiling
        self.reference_weight = _start(self._standard, *self._reference, np.float32(least))
        if is_vote:
            self.reference_weight = np.maximum(self.weigh(reference, view, view.covered)[0], np.float32(_OUTVOTED))
            self.mean = np.zeros_like(self._standard)
            _join(self.mean, view.cells, self.reference_weight, Traits.of(reference))

    def weigh(self, source: Source, view: View, allowed: Floats) -> tuple[Floats, Floats]:
        """Return a frame's weight per cell, and the share of its full weight that disagreement left it.

        Args:
            allowed: A factor on the weight, from 0 to 1 per cell.
        """
        frame, is_shortest = Traits.of(source), self._is_shortest(source)
        mean, (reference, traits), compared = self._standard, self._reference, view.cells
        if development := source.frame.development:  # The mean also has the shadows that the reference lacks.
            compared = excused(view.cells, mean, source.exposure, development.black)
            reference = np.concatenate([mean[:PEAK], reference[PEAK:]])
        weight, trust = _weigh(
            mean, reference, traits, view.cells, compared, frame, allowed, is_shortest, self._strictness, TOLERANCES
        )
        if mean is not self.mean:
            _join(self.mean, view.cells, weight, frame)
        return weight, trust

    def _is_shortest(self, source: Source) -> bool:
        """Nothing can replace the highlights of the shortest frames, so they keep their weight there."""
        return source.ceiling > MUCH_SHORTER * self._highest_ceiling


@kernel
def _start(mean: Floats, cells: Floats, reference: Traits, least: np.float32) -> Floats:
    """Join the reference to an empty mean, and return its weight: 1, fading to `least` where it clips."""
    peak, weight = cells[PEAK].ravel(), np.empty_like(cells[PEAK])
    shares = weight.ravel()
    for i in range(len(peak)):
        shares[i] = max(np.float32(1) - ramp(peak[i], FADE_FROM, FADE_TO), least)
    join(flat(mean), flat(cells), shares, reference)
    return weight


@rare_kernel
def _join(mean: Floats, cells: Floats, weight: Floats, frame: Traits) -> None:
    """Add a frame to a mean with the weight that it has been given."""
    join(flat(mean), flat(cells), weight.ravel(), frame)


@kernel
def _weigh(
    mean: Floats,
    reference_cells: Floats,
    reference: Traits,
    cells: Floats,
    compared: Floats,
    frame: Traits,
    allowed: Floats,
    is_shortest: bool,
    strictness: np.float32,
    tolerances: Tolerances,
) -> tuple[Floats, Floats]:
    """Return what `Weigher.weigh` does, and join the frame's `cells` to the mean. It is judged by `compared`."""
    found = disagreement(mean, reference_cells, compared, reference, frame, tolerances)
    curvature = box_mean(_squared_laplacian(cells[GREEN]), 3).ravel()
    weight, trust = allowed.copy(), np.empty_like(allowed)
    peak, shares = cells[PEAK].ravel(), weight.ravel()
    _scale(flat(mean), found, curvature, reference, frame, strictness, tolerances.blur_cost, shares, trust.ravel())
    if not is_shortest:
        for i in range(len(shares)):
            shares[i] *= np.float32(1) - ramp(peak[i], FADE_FROM, FADE_TO)
    join(flat(mean), flat(cells), shares, frame)
    return weight, trust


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
def _scale(
    mean: Floats,
    found: Disagreement,
    curvature: Floats,
    reference: Traits,
    frame: Traits,
    strictness: np.float32,
    blur_cost: float,
    weight: Floats,
    trust: Floats,
) -> None:
    """Multiply `weight` by the reference's variance over the frame's expected squared error. All planes are flat."""
    zero, one, ghosts, sways, shortfall = np.float32(0), np.float32(1), found.ghost, found.sway, found.shortfall
    # A blur of variance v changes a value by v / 2 times the Laplacian, which here is per square cell.
    softness = np.float32(blur_cost * (max(frame.blur_px2, zero) / 8) ** 2)
    for i in range(len(weight)):
        level = max((mean[RED, i] + mean[GREEN, i] + mean[BLUE, i]) * np.float32(1 / 3), zero)
        variance = frame.shot * level + frame.read_variance
        ghost = ghosts[i] * (variance + mean[SHOT, i] * level + mean[READ, i]) + sways[i] * variance
        # Noise alone gives the Laplacian of green cells up to three times the variance of a sample.
        blur = softness * max(curvature[i] - np.float32(3) * variance, zero)
        error = variance + (strictness * ghost + blur) * (one - mean[CLIPPED, i])
        kept = one - ramp(shortfall[i], _MOVED_FROM, _MOVED_TO)
        trust[i] = kept * variance / error
        weight[i] *= kept * (reference.shot * level + reference.read_variance) / error
