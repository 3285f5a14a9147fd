"""Hot and dead pixels.

A defect stands out from its own colour's neighbours, stays on its sensor site from frame to frame, and leaves the
sites next to it untouched. A star fails the last test, since a lens spreads every point; a glint fails the second.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from burstfuse.arrays import Array, Floats
from burstfuse.burst import Frame
from burstfuse.calibrate.sensor import Sensor
from burstfuse.jit import kernel
from burstfuse.parallel import parallel_map

_MOST = 20_000
_SIGMAS = 6.0
_LARGEST_SPILL = 0.1
_AROUND = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x])
_WINDOW = np.array([(y, x) for y in range(-2, 3) for x in range(-2, 3) if y or x])


class Repairs(NamedTuple):
    """(K, 2) sites (y, x) in order of rows, and the (K,) counts above black that take their samples' place."""

    sites: Array
    values: Floats


NO_REPAIRS = Repairs(np.empty((0, 2), int), np.empty(0, np.float32))


def find_repairs(frames: Sequence[Frame], sensors: Sequence[Sensor], exposures: Array) -> list[Repairs]:
    """Return each frame's repairs. Frames that are already RGB get none."""
    if len(frames[0].cfa) == 3:
        return [NO_REPAIRS] * len(frames)
    # Stuck pixels show best in the shortest frame, and leaking ones in the longest.
    extremes = {int(np.argmin(exposures)), int(np.argmax(exposures))} if np.ptp(np.log2(exposures)) > 0.5 else {0}
    found = np.concatenate(parallel_map(lambda index: _candidates(frames[index], sensors[index]), extremes))
    sites = np.stack(np.divmod(np.unique(found @ (frames[0].shape[1], 1)), frames[0].shape[1]), 1)
    ballots = parallel_map(lambda index: _votes(frames[index], sensors[index], sites), range(len(frames)))
    votes, chances, excess, spill = np.sum(ballots, 0)
    least = np.maximum(0.6 * chances, min(len(frames) - 1, 2) * (chances > 1))
    sites = sites[(votes >= least) & (abs(spill) < _LARGEST_SPILL * excess)]
    return [Repairs(sites, _replacements(frame, sites)) if len(sites) else NO_REPAIRS for frame in frames]


def _candidates(frame: Frame, sensor: Sensor) -> Array:
    found, noise = np.empty((_MOST, 2), np.int64), sensor.noise
    shot, read = _SIGMAS**2 * noise.shot * frame.range_dn, _SIGMAS**2 * noise.read_variance * frame.range_dn**2
    constants = np.array([frame.black_dn.mean(), shot, read], np.float32)
    return found[: _scan(frame.samples[0], frame.period, constants, found)]


def _above_black(frame: Frame, sites: Array) -> Floats:
    """Return the counts at (..., 2) sites. One beyond the frame gives way to its like two periods further in."""
    counts = np.empty(sites.shape[:-1], np.float32)
    _look_up(frame.samples[0], frame.black_dn[0], sites.reshape(-1, 2), counts.reshape(-1))
    return counts


def _votes(frame: Frame, sensor: Sensor, sites: Array) -> Array:
    """Return per site: whether it stands out, whether it could have, by how much, and how much its neighbours do."""
    own, alike = _above_black(frame, sites) / frame.range_dn, frame.period * _AROUND
    around = np.sort(_above_black(frame, sites[:, None] + alike)) / frame.range_dn
    low, level, high = around[:, 0], (around[:, 3] + around[:, 4]) / 2, around[:, -1]
    margin = 0.7 * _SIGMAS * np.sqrt(sensor.noise.variance(level)) + 0.25 * (high - low)
    odd = (own > 1.25 * high + margin) | (own < 0.5 * low - margin)
    # A frame has no say where a defect could not have shown in it.
    visible = np.where(own > level, 1.25 * high + margin < sensor.clip.min(), 0.5 * low > margin)
    beside, spill = sites[odd, None] + _AROUND[[1, 3, 4, 6]], np.zeros_like(own)
    beyond = np.sort(_above_black(frame, beside[:, :, None] + alike))
    spill[odd] = (_above_black(frame, beside) - (beyond[..., 3] + beyond[..., 4]) / 2).mean(1) / frame.range_dn
    return np.stack([odd, odd | visible, odd * abs(own - level), np.sign(own - level) * spill])


def _replacements(frame: Frame, sites: Array) -> Floats:
    """Return the median of the nearest samples of each site's colour."""
    near = sites[:, None] + _WINDOW
    own, colours = (frame.cfa[0, *np.moveaxis(where % frame.period, -1, 0)] for where in (sites, near))
    nearest = np.argsort(np.where(colours == own[:, None], np.square(_WINDOW).sum(1), 99), 1, kind="stable")[:, :4]
    return np.median(np.take_along_axis(_above_black(frame, near), nearest, 1), 1).astype(np.float32)


@kernel
def _look_up(samples: Array, black: Floats, sites: Array, counts: Floats) -> None:
    (height, width), period = samples.shape, len(black)
    for index in range(len(sites)):
        y, x = sites[index, 0], sites[index, 1]
        y, x = y + 2 * period * (int(y < 0) - int(y >= height)), x + 2 * period * (int(x < 0) - int(x >= width))
        counts[index] = samples[y, x] - black[y % period, x % period]


@kernel
def _scan(samples: Array, period: int, constants: Floats, found: Array) -> int:
    """Note the samples that stand out from the four nearest on their site of the pattern, and return how many."""
    height, width = samples.shape
    black, shot, read, zero = constants[0], constants[1], constants[2], np.float32(0)
    flags, row, count = np.empty(width, np.uint8), np.empty(width + 2 * period, samples.dtype), 0
    inner, right = row[period:], row[2 * period :]
    for y in range(height):
        above, below = y - period if y >= period else y + period, y + period if y + period < height else y - period
        up, down, middle, flagged = samples[above], samples[below], samples[y], np.uint8(0)
        for x in range(width):
            inner[x] = middle[x]
        for x in range(period):
            row[x], inner[width + x] = middle[x + period], middle[width + x - 2 * period]
        for x in range(width):
            a, b, c, d = np.float32(up[x]), np.float32(down[x]), np.float32(row[x]), np.float32(right[x])
            low, high, own = min(a, b, c, d) - black, max(a, b, c, d) - black, np.float32(middle[x]) - black
            beyond = max(own - np.float32(1.25) * high, np.float32(0.5) * low - own) - np.float32(0.25) * (high - low)
            flags[x] = beyond * abs(beyond) > np.float32(0.5) * (shot * max(low, zero) + read)
            flagged |= flags[x]
        if flagged:
            for x in range(len(flags)):
                if flags[x] and count < len(found):
                    found[count, 0], found[count, 1] = y, x
                    count += 1
    return count
