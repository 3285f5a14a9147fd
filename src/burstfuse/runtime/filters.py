"""Small linear filters."""

import cv2
import numpy as np

from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import helper, kernel, loop
from burstfuse.runtime.lanes import LANES, Lanes, from_after, from_before, load, runs, store

_BISECTIONS = 15
PHASES = 64


def block_means(image: Array, side: int) -> Array:
    """Return the mean of each whole square of (H, W) or (H, W, C). An axis shorter than `side` makes one block."""
    rows, columns = (max(length // side, 1) for length in image.shape[:2])
    return cv2.resize(image[: rows * side, : columns * side], (columns, rows), interpolation=cv2.INTER_AREA)


def lanczos_taps(lobes: int) -> Floats:
    """Return (PHASES + 1, 2 * lobes) taps, for places from one pixel to the next."""
    distances = np.arange(1 - lobes, lobes + 1) - np.linspace(0, 1, PHASES + 1)[:, None]
    taps = np.sinc(distances) * np.sinc(distances / lobes)
    return (taps / taps.sum(1, keepdims=True)).astype(np.float32)


@helper
def flat(planes: Floats) -> Floats:
    return planes.reshape(len(planes), planes.shape[1] * planes.shape[2])


@helper
def mirrored(index: int, length: int) -> int:
    """Return the place that an index shows, on an axis that is mirrored about its first and last pixels."""
    if 0 <= index < length:  # Spares inner loops the division.
        return index
    index = abs(index) % (2 * length - 2)
    return index if index < length else 2 * length - 2 - index


@helper
def ramp(value: float | np.float32, start: float, end: float) -> np.float32:
    """Return 0 up to `start`, 1 from `end`, and a smooth step in between."""
    t = (np.float32(value) - np.float32(start)) * np.float32(1 / (end - start))
    t = min(max(t, np.float32(0)), np.float32(1))
    return t * t * (np.float32(3) - t - t)


@kernel
def box_mean(plane: Floats, side: int) -> Floats:
    """Return the mean over a square, mirrored at the edges, of a plane at least 16 a side.

    This is three times as fast as OpenCV's filters, and other kernels can call it.
    """
    (height, width), reach, out = plane.shape, side // 2, np.empty_like(plane)
    line, starts = np.empty(width + 2 * reach, np.float32), runs(0, width)
    for y in range(height):
        for x in starts:
            sums = load(plane, (y, x))
            for step in range(1, reach + 1):
                sums += load(plane, (mirrored(y - step, height), x)) + load(plane, (mirrored(y + step, height), x))
            store(line, (reach + x,), sums)
        for step in range(1, reach + 1):
            line[reach - step], line[reach + width - 1 + step] = line[reach + step], line[reach + width - 1 - step]
        for x in starts:
            sums = load(line, (reach + x,))
            for step in range(1, reach + 1):
                sums += load(line, (reach + x - step,)) + load(line, (reach + x + step,))
            store(out, (y, x), sums * (1 / side**2))
    return out


@helper
def around(plane: Floats, y: int, x: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the neighbours above, below, before and after a run, mirrored at the plane's edges."""
    (height, width), here = plane.shape, load(plane, (y, x))
    before = load(plane, (y, x - 1)) if x else from_before(here)
    after = load(plane, (y, x + 1)) if x + LANES < width else from_after(here)
    return load(plane, (mirrored(y - 1, height), x)), load(plane, (mirrored(y + 1, height), x)), before, after


@loop
def level_passed_by(values: Floats, count: float, least: float) -> float:
    """Return, to about a thousandth, the level that `count` of the flat values pass; or `least`, which is above 0."""
    low = high = np.float32(least)
    for i in range(len(values)):
        high = max(high, values[i])
    for _ in range(_BISECTIONS):
        middle, above = np.sqrt(low) * np.sqrt(high), 0
        for i in range(len(values)):
            above += values[i] > middle
        low, high = (middle, high) if above > count else (low, middle)
    return float(low)
