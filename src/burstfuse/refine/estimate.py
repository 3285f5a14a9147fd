"""The first pass's result, laid out for the second.

The second pass works on cells of 2 x 2 pixels, with a plane for each of a cell's four sites. A tile is padded to whole
runs of cells, and the padding has no weight.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from burstfuse.core.tiles import GRID_PX
from burstfuse.merge.tile import MergedTile
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import box_mean
from burstfuse.runtime.jit import kernel
from burstfuse.runtime.lanes import LANES

SITES = 4
BLOCK_CELLS = GRID_PX // 2
BORDER_CELLS = 2
# An estimate's squared error is about these shares of the merge's noise and of its own squared gradient.
_OF_NOISE, _OF_GRADIENT = 0.3, 0.04


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Estimate:
    """Radiance in camera RGB, with what is known of its error. Planes have a value for each cell of the padded tile.

    Attributes:
        camera_rgb: (3, H, W), by pixel.
        bordered: (3, SITES, rows, columns) of sqrt(radiance + knee), with `BORDER_CELLS` more on every side.
        level: The mean of the three colours, and at least 0.
        variance: The noise of the merge from which it was restored.
        leeway: (3, rows, columns), the squared error that each colour may well have.
    """

    camera_rgb: Floats
    bordered: Floats
    knee: np.float32
    level: Floats
    variance: Floats
    leeway: Floats

    @classmethod
    def of(cls, tile: MergedTile, camera_rgb: Floats, knee: np.float32) -> Estimate:
        (rows, columns), edge = _padding(tile.level), 2 * BORDER_CELLS
        sides = edge, edge + 2 * rows, edge, edge + 2 * columns
        bordered = np.stack([cv2.copyMakeBorder(plane, *sides, cv2.BORDER_REFLECT) for plane in camera_rgb])
        inner = bordered[:, edge:-edge, edge:-edge]
        level = np.maximum(sum(map(cell_means, inner)) / np.float32(3), 0)
        variance = padded(tile.shot) * level + padded(tile.read_variance)
        leeway = np.stack([_OF_NOISE * variance + _OF_GRADIENT * _squared_gradient(plane) for plane in inner])
        roots = np.sqrt(np.maximum(by_site(bordered) + knee, knee / 4))
        return cls(camera_rgb=inner, bordered=roots, knee=knee, level=level, variance=variance, leeway=leeway)


def padded(cells: Floats, border: int = cv2.BORDER_REPLICATE) -> Floats:
    """Return a tile's plane of cells at the size that the second pass works on."""
    rows, columns = _padding(cells)
    return cv2.copyMakeBorder(cells, 0, rows, 0, columns, border)


def cell_means(plane: Floats) -> Floats:
    return cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


@kernel
def by_site(planes: Floats) -> Floats:
    """Return (C, H, W) pixels as (C, SITES, H/2, W/2)."""
    count, height, width = planes.shape
    sites = np.empty((count, SITES, height // 2, width // 2), np.float32)
    for plane in range(count):
        for y in range(height):
            line, even, odd = planes[plane, y], sites[plane, 2 * (y % 2), y // 2], sites[plane, 2 * (y % 2) + 1, y // 2]
            for x in range(width // 2):
                even[x], odd[x] = line[2 * x], line[2 * x + 1]
    return sites


def by_pixel(sites: Array) -> Array:
    """Undo `by_site`."""
    count, _, rows, columns = sites.shape
    planes = np.empty((count, 2 * rows, 2 * columns), sites.dtype)
    for site, (down, across) in enumerate(np.ndindex(2, 2)):
        planes[:, down::2, across::2] = sites[:, site]
    return planes


def _padding(cells: Floats) -> tuple[int, int]:
    return -cells.shape[0] % BLOCK_CELLS, -cells.shape[1] % LANES


def _squared_gradient(plane: Floats) -> Floats:
    step = np.array([[-1, 1]], np.float32)
    down, across = cv2.filter2D(plane, -1, step.T, anchor=(0, 0)), cv2.filter2D(plane, -1, step, anchor=(0, 0))
    return box_mean(cell_means(down * down + across * across), 3)
