"""Apply a DNG's lens corrections to the pixels, so that every format has them exactly once."""

import cv2
import numpy as np

from burstfuse.arrays import Array, Floats
from burstfuse.parallel import parallel_map
from burstfuse.tiles import Box, split

_TILE_PX = 512


def gains_within(gains: Floats, box: Box, shape: tuple[int, int]) -> Floats:
    """Return the (3, H, W) gains of a box, from a grid whose outer nodes lie on the frame's edges."""
    y, x = (
        ((np.arange(span.start, span.stop) + 0.5) * (nodes - 1) / side).astype(np.float32)
        for span, nodes, side in zip(box.slices, gains.shape[1:], shape, strict=True)
    )
    columns, rows = np.meshgrid(x, y)
    return np.stack([cv2.remap(it, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for it in gains])


def undistort(camera_rgb: Floats, warp: Array) -> None:
    """Apply WarpRectilinear in place. Each row of `warp` has a colour's six terms and the centre's x and y."""
    shape = camera_rgb.shape[1], camera_rgb.shape[2]
    for plane, terms in zip(camera_rgb, warp.tolist(), strict=True):
        source = plane.copy()
        parallel_map(lambda box: _warp_box(source, terms, box, plane), split(shape, _TILE_PX))  # noqa: B023


def _warp_box(source: Floats, terms: list[float], box: Box, out: Floats) -> None:
    (k0, k1, k2, k3, t0, t1, centre_x, centre_y), (height, width) = terms, source.shape
    centre_x, centre_y = centre_x * (width - 1), centre_y * (height - 1)
    reach = float(np.hypot(max(centre_x, width - 1 - centre_x), max(centre_y, height - 1 - centre_y)))
    rows, columns = (np.arange(span.start, span.stop, dtype=np.float32) for span in box.slices)
    y, x = (rows[:, None] - centre_y) / reach, (columns - centre_x) / reach
    squared = x * x + y * y
    radial = k0 + squared * (k1 + squared * (k2 + squared * k3))
    across = centre_x + reach * (radial * x + t0 * 2 * x * y + t1 * (squared + 2 * x * x))
    down = centre_y + reach * (radial * y + t1 * 2 * x * y + t0 * (squared + 2 * y * y))
    # Cubic overshoot would ring in black around a lamp; the bilinear value bounds it from below.
    sharp, soft = (
        cv2.remap(source, across, down, kind, borderMode=cv2.BORDER_REPLICATE)
        for kind in (cv2.INTER_CUBIC, cv2.INTER_LINEAR)
    )
    out[box.slices] = np.maximum(sharp, soft - 0.5 * np.abs(soft))
