"""Apply a DNG's lens corrections to the pixels, so that every format has them exactly once."""

from functools import partial

import cv2
import numpy as np

from burstfuse.core.grid import Area, Grid
from burstfuse.core.tiles import Box, split
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.parallel import parallel_map

_TILE_PX = 512
_PROBES = 65  # Points along each side at which a warp, which is smooth, is tried for its extent.
_REACH_PX = 4  # The cubic kernel's reach, and room for what the probes miss.


def gains_within(gains: Floats, grid: Grid, box: Box) -> Floats:
    """Return the (3, H, W) gains of a grid's box, from a table whose outer nodes lie on the sensor's edges."""
    y, x = (
        ((centres + 0.5) * (nodes - 1) / side).astype(np.float32)
        for centres, nodes, side in zip(grid.centres(box), gains.shape[1:], grid.sensor_shape, strict=True)
    )
    columns, rows = np.meshgrid(x, y)
    return np.stack([cv2.remap(it, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for it in gains])


def undistorted(camera_rgb: Floats, grid: Grid, area: Area, warp: Array) -> tuple[Floats, Grid]:
    """Apply WarpRectilinear, and return the pixels of `area` with their grid. `camera_rgb` may be overwritten.

    Args:
        warp: Each row has a colour's six terms and the centre's x and y.
    """
    target = Grid.over(Box(*map(round, area)), grid.sensor_shape, grid.scale)
    out = camera_rgb if target == grid else np.empty((3, *target.shape), np.float32)
    for plane, warped, terms in zip(camera_rgb, out, warp.tolist(), strict=True):
        parallel_map(partial(_warp_box, plane.copy(), grid, terms, warped, target), split(target.shape, _TILE_PX))
    return out, target


def warped_from(grid: Grid, warp: Array) -> Area:
    """Return the part of the sensor from which the warp fills a grid."""
    top, left, height, width = grid.area
    rows, columns = np.linspace(top, top + height, _PROBES), np.linspace(left, left + width, _PROBES)
    places = np.array([_sources(terms, rows, columns, grid.sensor_shape) for terms in warp.tolist()])
    start, stop = places.min((0, 2, 3)) - _REACH_PX, places.max((0, 2, 3)) + _REACH_PX
    return Area(*start, *(stop - start))


def _sources(terms: list[float], rows: Array, columns: Array, sensor_shape: tuple[int, int]) -> tuple[Array, Array]:
    """Return the y and x at which the lens put each point of a lattice, all in sensor pixels."""
    (k0, k1, k2, k3, t0, t1, centre_x, centre_y), (height, width) = terms, sensor_shape
    centre_x, centre_y = centre_x * (width - 1), centre_y * (height - 1)
    reach = float(np.hypot(max(centre_x, width - 1 - centre_x), max(centre_y, height - 1 - centre_y)))
    y, x = (rows[:, None] - centre_y) / reach, (columns - centre_x) / reach
    squared = x * x + y * y
    radial = k0 + squared * (k1 + squared * (k2 + squared * k3))
    across = centre_x + reach * (radial * x + t0 * 2 * x * y + t1 * (squared + 2 * x * x))
    down = centre_y + reach * (radial * y + t1 * 2 * x * y + t0 * (squared + 2 * y * y))
    return down, across


def _warp_box(source: Floats, source_grid: Grid, terms: list[float], out: Floats, grid: Grid, box: Box) -> None:
    rows, columns = (centres.astype(np.float32) for centres in grid.centres(box))
    places = _sources(terms, rows, columns, grid.sensor_shape)
    down, across = (source_grid.index_of(along, axis) for axis, along in enumerate(places))
    # Cubic overshoot would ring in black around a lamp; the bilinear value bounds it from below.
    sharp, soft = (
        cv2.remap(source, across, down, kind, borderMode=cv2.BORDER_REPLICATE)
        for kind in (cv2.INTER_CUBIC, cv2.INTER_LINEAR)
    )
    out[box.slices] = np.maximum(sharp, soft - 0.5 * np.abs(soft))
