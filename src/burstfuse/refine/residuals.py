"""Gather all frames' residuals on a grid twice as fine as the sensor's, as sums and weights for each colour."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from burstfuse.align.cells import FADE_FROM, FADE_TO
from burstfuse.align.pyramid import MUCH_SHORTER
from burstfuse.align.source import Source
from burstfuse.align.view import View, view_frame
from burstfuse.core.tiles import Box
from burstfuse.merge.running import Traits
from burstfuse.merge.usage import Tally
from burstfuse.refine.estimate import BLOCK_CELLS, SITES, Estimate, padded
from burstfuse.refine.fit import by_cell, fitted_changes
from burstfuse.refine.fringes import Fringes
from burstfuse.refine.prediction import BLUR_XX, BLUR_YY, SHIFT_X, SHIFT_Y, Samples, predicted_samples
from burstfuse.refine.trust import Weighed, weighed
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import helper, kernel
from burstfuse.runtime.lanes import LANES, Lanes, load, some, store, where
from burstfuse.runtime.progress import stop_if_cancelled

QUARTERS = 4  # Of a pixel, in the order of a cell's sites.
SUMS, WEIGHTS = range(2)
# Per cell: the sum of the frames' weights, and the weighted sums of their blur and of their misfit.
WEIGHT, BLUR, MISFIT, _CELL_PLANES = range(4)
BORDER = 1  # Cells around the totals, for what spills over the tile's edge.
_REACHED, _MOST_OFFSET_PX = 4, 0.75
_MOST_MISFIT = 8.0


class Residuals:
    """What the samples say that the estimate of one tile got wrong, in radiance.

    Attributes:
        totals: (rows, 3, 4, 4, 2, columns), `SUMS` and `WEIGHTS` by colour and place in the cell, with a `BORDER`.
        cells: The planes `WEIGHT`, `BLUR` and `MISFIT`.
        reference: The reference's own residuals and weight.
        reference_colours: The colours of those residuals.
        tally: What each frame gave.
    """

    def __init__(self, sources: Sequence[Source], box: Box, view: View, estimate: Estimate, deghost: float) -> None:
        """Gather `sources`, of which the first is the reference and has this `view` of the box."""
        (rows, columns), reference = estimate.level.shape, sources[0]
        self.totals = np.zeros((rows + 2 * BORDER, 3, 4, 4, 2, columns + 2 * BORDER), np.float32)
        self.cells, self.tally = np.zeros((_CELL_PLANES, rows, columns), np.float32), Tally()
        self._sources, self._box, self._estimate, self._strictness = sources, box, estimate, deghost**3
        self._highest_ceiling = max(source.ceiling for source in sources)

        frame, allowed = Traits.of(reference), self._usable(reference, view)
        samples = predicted_samples(view, estimate)
        # The reference defines place and sharpness, so what it differs by is the estimate's error in every frame.
        self._own_changes = fitted_changes(samples, estimate, frame, allowed, is_reference=True)
        unchanged = by_cell(0 * self._own_changes)
        self.reference = found = weighed(samples, unchanged, estimate, frame, allowed, strictness=0)
        self.reference_colours = samples.colours

        fringes = None if reference.fringes is None else Fringes(reference.fringes, box[:2], reference.frame.shape)
        if fringes:
            self._estimate = fringes.drawn(estimate)
            samples = predicted_samples(self._view(reference, reference.motion.flow_yx_px), self._estimate)
            found = weighed(samples, unchanged, self._estimate, frame, allowed, strictness=0)
        self._take(0, samples, unchanged, found, allowed)
        for index, source in enumerate(sources[1:], 1):
            stop_if_cancelled()
            self._add(index, source)
        if fringes:
            fringes.register(self.totals, BORDER)

    def _view(self, source: Source, flow_yx_px: Floats) -> View:
        """Return a frame's samples where the lens put them; see `burstfuse.refine.fringes`."""
        return view_frame(replace(source, fringes=None), flow_yx_px, self._box)

    def _add(self, index: int, source: Source) -> None:
        motion = source.motion
        trust = self._add_view(index, source, motion.flow_yx_px, None)
        # A moving subject gets the weight that the scene's motion could not use.
        if motion.subject_yx_px is None or motion.subject_mask is None:
            return
        if (nodes := motion.subject_mask[self._box.grid_slices]).any():
            mask = padded(nodes.astype(np.float32).repeat(BLOCK_CELLS, 0).repeat(BLOCK_CELLS, 1))
            self._add_view(index, source, motion.subject_yx_px, mask * (1 - trust))

    def _add_view(self, index: int, source: Source, flow_yx_px: Floats, share: Floats | None) -> Floats:
        """Add a frame under one of its flows, at a `share` of its weight, and return how far it was trusted."""
        view, frame, estimate = self._view(source, flow_yx_px), Traits.of(source), self._estimate
        samples, allowed = predicted_samples(view, estimate), self._usable(source, view)
        if share is not None:
            allowed *= share
        changes = by_cell(fitted_changes(samples, estimate, frame, allowed, is_reference=False) - self._own_changes)
        found = weighed(samples, changes, estimate, frame, allowed, self._strictness)
        self._take(index, samples, changes, found, allowed, is_again=share is not None)
        return found.trust

    def _usable(self, source: Source, view: View) -> Floats:
        """Return 1 where a frame covers a cell and is not near clipping. The shortest frames count until they clip."""
        if self._is_shortest(source):
            sound = view.peak < FADE_TO
        else:
            sound = np.clip((FADE_TO - view.peak) / (FADE_TO - FADE_FROM), 0, 1)
        return padded(view.covered * sound, cv2.BORDER_CONSTANT)

    def _is_shortest(self, source: Source) -> bool:
        return source.ceiling > MUCH_SHORTER * self._highest_ceiling

    def _take(
        self, index: int, samples: Samples, changes: Floats, found: Weighed, allowed: Floats, *, is_again: bool = False
    ) -> None:
        _splat(samples, changes, found, self.totals, self.cells)
        # A frame that is clipped or out of view has not been rejected. Where all are, the shortest are what shows.
        kept = allowed * found.trust if is_again else np.maximum(found.trust, allowed == 0)
        self.tally.add(index, found.weight + np.float32(1e-20 * self._is_shortest(self._sources[index])), kept)


@kernel
def _splat(samples: Samples, changes: Floats, found: Weighed, totals: Floats, cells: Floats) -> None:
    """Share each residual bilinearly among its four nearest quarters, and add the frame's traits to the cells."""
    (_, rows, columns), shares = found.residuals.shape, np.empty((2, _REACHED, LANES), np.float32)
    for row in range(rows):
        for x in range(0, columns, LANES):
            weight = load(found.weight, (row, x))
            blur = 0.5 * (load(changes, (BLUR_YY, row, x)) + load(changes, (BLUR_XX, row, x)))
            misfit = min(load(found.misfit, (row, x)), _MOST_MISFIT)
            for plane, value in enumerate((weight, weight * blur, weight * misfit)):
                store(cells, (plane, row, x), load(cells, (plane, row, x)) + value)
            down = load(samples.offsets_yx_px, (0, row, x)) + load(changes, (SHIFT_Y, row, x))
            across = load(samples.offsets_yx_px, (1, row, x)) + load(changes, (SHIFT_X, row, x))
            # Four quarters lie within a sample's reach along each axis: its pixel's two, and one of either neighbour.
            for step in range(_REACHED):
                for axis, offset in enumerate((down, across)):
                    place = 2 * min(max(offset, -_MOST_OFFSET_PX), _MOST_OFFSET_PX) + 1.5
                    store(shares, (axis, step, 0), max(1 - abs(place - step), 0))
            for i in range(_REACHED):
                if some(load(shares, (0, i, 0)) > 0):
                    for j in range(_REACHED):
                        share = weight * load(shares, (0, i, 0)) * load(shares, (1, j, 0))
                        if some(share > 0):
                            _add_residuals(samples.colours, found.residuals, share, row, x, i - 1, j - 1, totals)


@helper
def _add_residuals(
    colours: Array, residuals: Floats, share: Lanes, row: int, x: int, down: int, across: int, totals: Floats
) -> None:
    """Give a `share` of a run's residuals to the quarters so far from their pixels' first."""
    for plane in range(len(residuals)):
        i, j = 2 * (plane % SITES // 2) + down, 2 * (plane % 2) + across
        own, residual = load(colours, (plane, row, x)), load(residuals, (plane, row, x))
        for colour in range(3):
            if some(own == colour):
                weight = where(own == colour, share, 0)
                for kind, value in enumerate((weight * residual, weight)):
                    at = BORDER + row + (i >> 2), colour, i & 3, j & 3, kind, BORDER + x + (j >> 2)
                    store(totals, at, load(totals, at) + value)
