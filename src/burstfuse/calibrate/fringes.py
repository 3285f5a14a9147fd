"""Lateral chromatic aberration: by how much a lens draws red and blue larger or smaller than green."""

import math

import cv2
import numpy as np

from burstfuse.calibrate.blocks import block_grid, block_signals
from burstfuse.calibrate.clipping import UNSAFE_FROM
from burstfuse.calibrate.sensor import Sensor
from burstfuse.core.burst import Frame
from burstfuse.core.cfa import tile_pattern
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.parallel import parallel_map

# A colour's terms, in pixels. With u as the way from the centre in half-diagonals, it draws what green shows at p at
# p + (LINEAR + CUBIC |u|^2) u + (DOWN, ACROSS).
LINEAR, CUBIC, DOWN, ACROSS = range(4)
_MOST_PX = 8.0

_SIDE, _MARGIN, _BLOCKS, _KEPT = 36, 8, 1400, 400
_USUAL_PX = np.array([3.0, 1.0, 0.3, 0.3])
_STEPS = 4
_RADII = np.linspace(0, 1, 9).tolist()
# A lens is corrected when one colour's shift is this many standard errors from none, which a scene's own colours do not
# reach, and this large somewhere. Below that, moving the samples costs more detail than the fringes do.
_SIGMAS, _LEAST_PX = 15.0, 0.5
_NEGLIGIBLE_PX = 0.12  # Further steps would not bring a shift below this up to one that is corrected.


def measure_fringes(frame: Frame, sensor: Sensor) -> Floats | None:
    """Return the (3, 4) terms of red, green and blue, or None where there is nothing to correct."""
    warp = frame.camera.lens.warp
    if frame.camera.monochrome or (warp is not None and np.ptp(warp, axis=0).any()) or min(frame.shape) < 3 * _SIDE:
        return None
    corners = block_grid(frame, _SIDE, _BLOCKS)
    blocks = block_signals(frame, corners, _SIDE)
    sparse = blocks[:, :, :: frame.period, :: frame.period].reshape(len(blocks), -1)
    merit = (
        sparse.var(1)
        / sensor.noise.variance(sparse.mean(1))
        * (blocks.max((1, 2, 3)) < UNSAFE_FROM * sensor.clip.min())
    )
    kept = np.argsort(-merit)[: min(_KEPT, int((merit > 2).sum()))]
    if len(kept) < 16:
        return None
    places = (corners[kept] + _SIDE / 2 - np.divide(frame.shape, 2)) / (np.hypot(*frame.shape) / 2)
    red, green, blue = _smooth_roots(blocks[kept], frame, sensor)
    fits = parallel_map(lambda plane: _fit(plane, green, places), (red, blue))
    if not any(sigmas > _SIGMAS and _LEAST_PX < reach_px(terms) < _MOST_PX for terms, sigmas in fits):
        return None
    believed = [terms * (sigmas > _SIGMAS / 2 and reach_px(terms) < _MOST_PX) for terms, sigmas in fits]
    return np.array([believed[0], np.zeros(4), believed[1]], np.float32)


def reach_px(terms: Array) -> float:
    """Return a bound on the shifts that (..., 4) terms describe."""
    return max(
        max(abs(own[LINEAR] * radius + own[CUBIC] * radius**3) for radius in _RADII)
        + math.hypot(own[DOWN], own[ACROSS])
        for own in terms.reshape(-1, 4).tolist()
    )


def _smooth_roots(blocks: Floats, frame: Frame, sensor: Sensor) -> list[Floats]:
    """Return each colour's blocks, one below the other, smoothed alike until their sampling no longer shows."""
    colours, planes, sigma_px = tile_pattern(frame.cfa, _SIDE, _SIDE), [], 1.4 if frame.period == 2 else 1.8
    for colour in range(3):
        own = (colours == colour).astype(np.float32)
        sums = cv2.GaussianBlur((blocks * own).sum(1).reshape(-1, _SIDE), (9, 9), sigma_px).reshape(-1, _SIDE, _SIDE)
        means = sums / cv2.GaussianBlur(own.sum(0), (9, 9), sigma_px)
        planes.append(np.sqrt(np.maximum(means, 0) + np.float32(sensor.noise.read_variance**0.5)).reshape(-1, _SIDE))
    return planes


def _fit(plane: Floats, green: Floats, places_yx: Array) -> tuple[Array, float]:
    """Return one colour's terms by Lucas-Kanade steps, and by how many standard errors they differ from none."""
    count, terms = len(places_yx), np.zeros(4)
    radial = places_yx[:, :, None] * np.stack([np.ones(count), np.square(places_yx).sum(1)], 1)[:, None]
    design = np.concatenate([radial, np.broadcast_to(np.eye(2), (count, 2, 2))], 2)
    # Every second pixel of each block's middle, and one more around them for the gradients.
    y, x = np.mgrid[_MARGIN - 2 : _SIDE - _MARGIN + 2 : 2, _MARGIN - 2 : _SIDE - _MARGIN + 2 : 2]
    grid = np.stack(np.broadcast_arrays(y + _SIDE * np.arange(count)[:, None, None], x), 1).astype(np.float32)
    for _ in range(_STEPS):
        half = np.clip(design @ terms / 2, -2, 2).astype(np.float32)[..., None, None]
        ours, theirs = _normalised(plane, grid + half), _normalised(green, grid - half)
        blend, residual = (ours + theirs) / 2, (theirs - ours)[:, 1:-1, 1:-1].reshape(count, -1)
        slopes = np.stack([blend[:, 2:, 1:-1] - blend[:, :-2, 1:-1], blend[:, 1:-1, 2:] - blend[:, 1:-1, :-2]], 1) / 4
        slopes = slopes.reshape(count, 2, -1)
        slopes -= slopes.mean(2, keepdims=True)
        # Where the colours show different things, as at the edge between two hues, the residual is large.
        mismatch = np.square(residual).mean(1)
        weight = 1 / (mismatch + 0.3 * np.median(mismatch) + 1e-9) ** 1.5
        pulls = np.einsum("bap,ba->bp", design, (slopes @ residual[..., None])[..., 0]) * weight[:, None]
        normal = np.einsum(
            "bap,bac,bcq->pq", design, slopes @ slopes.transpose(0, 2, 1) * weight[:, None, None], design
        )
        # The scatter of the blocks' pulls says what they are worth.
        worth = np.trace(normal) / (np.square(pulls).sum() + 1e-12)
        terms += np.linalg.solve(worth * normal + np.diag(_USUAL_PX**-2), worth * pulls.sum(0) - terms / _USUAL_PX**2)
        if reach_px(terms) < _NEGLIGIBLE_PX:
            break
    return terms, float(np.sqrt(worth * terms @ normal @ terms))


def _normalised(plane: Floats, grid_yx: Floats) -> Floats:
    """Return (B, side, side) samples, with a mean of 0 and a variance of 1 in each block."""
    y, x = (np.ascontiguousarray(grid_yx[:, axis]).reshape(len(grid_yx), -1) for axis in (0, 1))
    values = cv2.remap(plane, x, y, cv2.INTER_LINEAR).reshape(grid_yx[:, 0].shape)
    inner = values[:, 1:-1, 1:-1]
    return (values - inner.mean((1, 2), keepdims=True)) / (inner.std((1, 2), keepdims=True) + np.float32(1e-9))
