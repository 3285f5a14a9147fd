"""The second pass behind a lens with lateral chromatic aberration.

Moving red and blue samples to where green is would cost them the detail that this pass is after. So they stay, and are
compared with the estimate as the lens would draw it. Only their gathered residuals are moved back.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from burstfuse.align.cells import BLUE, RED
from burstfuse.calibrate.fringes import ACROSS, CUBIC, DOWN, LINEAR
from burstfuse.refine.estimate import BORDER_CELLS, Estimate, by_pixel, by_site
from burstfuse.runtime.arrays import Floats


@dataclass(frozen=True, slots=True, eq=False)
class Fringes:
    """The (3, 4) terms of `burstfuse.calibrate.fringes`, for a tile at `corner` (y, x) of a sensor of `shape`."""

    terms: Floats
    corner: tuple[int, int]
    shape: tuple[int, int]

    def drawn(self, estimate: Estimate) -> Estimate:
        """Return an estimate from which the samples can be predicted as they are."""
        planes = by_pixel(estimate.bordered)
        for colour in (RED, BLUE):
            places = self._places(colour, planes.shape[1:], BORDER_CELLS, scale=1, sign=-1)
            planes[colour] = cv2.remap(planes[colour], *places, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE)
        return replace(estimate, bordered=by_site(planes))

    def register(self, totals: Floats, border_cells: int) -> None:
        """Move the red and blue of `Residuals.totals` to where green is, in place."""
        rows, columns = len(totals), totals.shape[-1]
        for colour in (RED, BLUE):
            places = self._places(colour, (4 * rows, 4 * columns), border_cells, scale=2, sign=1)
            for cells in totals[:, colour].transpose(3, 0, 1, 4, 2):
                fine = np.ascontiguousarray(cells).reshape(4 * rows, 4 * columns)
                cells[:] = cv2.remap(fine, *places, cv2.INTER_LINEAR).reshape(cells.shape)

    def _places(self, colour: int, shape: tuple[int, ...], border_cells: int, scale: int, sign: int) -> list[Floats]:
        """Return the x and y of a bordered plane's pixels, each moved by `sign` times a colour's shift."""
        rows, columns = np.arange(shape[0], dtype=np.float32)[:, None], np.arange(shape[1], dtype=np.float32)
        terms, unit = (sign * scale * self.terms[colour]).tolist(), 2 / float(np.hypot(*self.shape))
        down, across = (
            ((index + 0.5) / scale + (start - 2 * border_cells - side / 2)) * unit
            for index, start, side in zip((rows, columns), self.corner, self.shape, strict=True)
        )
        radial = terms[LINEAR] + terms[CUBIC] * (down * down + across * across)
        return [columns + terms[ACROSS] + radial * across, rows + terms[DOWN] + radial * down]
