"""A picture's lighting, in a coarse grid over position and brightness (Chen et al. 2007).

The lighting is the bilateral mean of log luminance (Durand and Dorsey 2002). Each pixel looks its gain up by its own
brightness, so no gain crosses a strong edge, and the spatial kernel is too wide to draw a halo at a weak one.
"""

import cv2
import numpy as np

from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import kernel

BINS_PER_STOP = 2
_STOPS, _ROOM_STOPS, _LEAST_PEAK = 20, 2, 1e-4
_BINS = _STOPS * BINS_PER_STOP + 1
_CELLS = 48  # Along the longer side.
# Each mean's deviation in cells and in stops, and the share of its neighbours that vouch for a pixel's own level.
_WIDE, _NEAR = (5.1, 1.1, 1e-3), (1.2, 0.7, 0.03)
_TEXTURED_STOPS = 0.06  # A pixel this far from the median around it is texture. A clean edge is not.
_INSIDE = 1e-5  # Keeps a place short of the last cell, which has no neighbour to blend with.


class Lighting:
    """The grid of an (h, w) thumbnail of luminance. Its tables are (rows, columns, bins), and in stops.

    Attributes:
        stops: The thumbnail's log2.
        levels: Each bin's log2 luminance.
    """

    def __init__(self, luminance: Floats) -> None:
        darkest_ev = float(np.log2(max(float(luminance.max()), _LEAST_PEAK))) + _ROOM_STOPS - _STOPS
        self.stops = np.log2(np.maximum(luminance, np.float32(2.0**darkest_ev)))
        self.levels = (darkest_ev + np.arange(_BINS) / BINS_PER_STOP).astype(np.float32)
        sides = [max(2, round(_CELLS * side / max(luminance.shape))) for side in luminance.shape]
        y, x = (
            np.rint(np.linspace(0, n - 1, side)).astype(int) for n, side in zip(sides, luminance.shape, strict=True)
        )
        bins = np.rint((self.stops - darkest_ev) * BINS_PER_STOP).astype(int)
        self._shape, self._cells = (*sides, _BINS), ((y[:, None] * sides[1] + x) * _BINS + bins).ravel()
        self._counts, self._totals = self._summed(None), self._summed(self.stops)

    def broad(self) -> Floats:
        """Return the level of the light that falls on each part of the picture."""
        return self._mean(self._totals, self.levels, *_WIDE)

    def relief(self) -> Floats:
        """Return how far each level stands out from its near surroundings, where those have texture.

        Sky and skin have none, so adding this to a picture draws no halo in them and raises no noise.
        """
        texture = np.minimum(np.abs(self.stops - cv2.medianBlur(self.stops, 5)) / _TEXTURED_STOPS, 1)
        share = self._mean(self._summed(texture), np.float32(0), *_NEAR)
        return (self.levels - self._mean(self._totals, self.levels, *_NEAR)) * np.clip(2 * share - 0.3, 0, 1)

    def at_pixels(self, table: Floats) -> Floats:
        """Return a table's value in each pixel's own cell."""
        return table.ravel()[self._cells].reshape(self.stops.shape)

    def _summed(self, values: Array | None) -> Floats:
        sums = np.bincount(self._cells, None if values is None else values.ravel(), int(np.prod(self._shape)))
        return sums.astype(np.float32).reshape(self._shape)

    def _mean(self, totals: Floats, own: Floats | np.float32, cells: float, stops: float, prior: float) -> Floats:
        counts, totals = (_spread(it, cells, stops * BINS_PER_STOP) for it in (self._counts, totals))
        vouching = prior * counts.sum(2, keepdims=True) + 1e-9
        means: Array = (totals + vouching * own) / (counts + vouching)
        return means


def _spread(grid: Floats, cells: float, bins: float) -> Floats:
    """Blur a grid: mirrored in space, and with nothing beyond its bins."""
    rows, columns, depth = grid.shape

    def blur(side: int, deviation: float, border: int) -> Floats:
        taps = cv2.getGaussianKernel(2 * round(3.3 * deviation) + 1, deviation)
        return cv2.filter2D(np.eye(side, dtype=np.float32), -1, taps, borderType=border)

    grid = (blur(rows, cells, cv2.BORDER_REFLECT) @ grid.reshape(rows, -1)).reshape(grid.shape)
    return blur(columns, cells, cv2.BORDER_REFLECT) @ grid @ blur(depth, bins, cv2.BORDER_CONSTANT)


@kernel
def look_up(bins: Floats, gains: Floats, top: float, left: float, height: float, width: float) -> None:
    """Replace each pixel's place among the bins by its gain. The pixels start at (top, left) of (height, width)."""
    rows, columns, depth = gains.shape
    line, cells, count = np.empty(columns * depth, np.float32), gains.reshape(rows, -1), bins.shape[1]
    starts, across, deeper = np.empty(count, np.uint32), np.empty(count, np.float32), np.empty(count, np.float32)
    places, deepest = np.empty(count, np.uint32), np.float32(depth - 1.001)
    for x in range(count):
        position = min(max((x + left) * (columns - 1) / width, 0), columns - 1 - _INSIDE)
        starts[x], across[x] = int(position) * depth, position % 1
    for y in range(bins.shape[0]):
        position = min(max((top + y) * (rows - 1) / height, 0), rows - 1 - _INSIDE)
        above, below, fy, row = cells[int(position)], cells[int(position) + 1], np.float32(position % 1), bins[y]
        for at in range(len(line)):
            line[at] = above[at] + fy * (below[at] - above[at])
        for x in range(count):
            deep = min(max(row[x], np.float32(0)), deepest)
            places[x], deeper[x] = starts[x] + np.uint32(deep), deep - np.floor(deep)
        for x in range(count):
            here, right = places[x], np.uint32(places[x] + depth)
            lower = line[here] + across[x] * (line[right] - line[here])
            here, right = np.uint32(here + 1), np.uint32(right + 1)
            upper = line[here] + across[x] * (line[right] - line[here])
            row[x] = lower + deeper[x] * (upper - lower)
