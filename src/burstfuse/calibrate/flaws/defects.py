"""Hot and dead pixels, alone or in clusters.

A defect stands out from a ring of samples on its own site of the pattern, leaves the pixels next to it untouched, and
stays where it is from frame to frame. A star fails the second test, and a glint the third.
"""

from collections.abc import Sequence

import numpy as np

from burstfuse.calibrate.flaws.stack import PAD_PERIODS, Stack
from burstfuse.calibrate.sensor import Sensor
from burstfuse.core.burst import Frame
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import mirrored
from burstfuse.runtime.jit import helper, kernel, loop
from burstfuse.runtime.lanes import LANES, Lanes, load, runs, some, sqrt, store
from burstfuse.runtime.parallel import parallel_map

# A sample under this share of its surroundings is dead. No lens draws a dot or a line so dark and so small.
DEAD_SHARE = 0.12
# A lone sample is hot above this many times all its ring, and weak below this share of it. Both also ask for part of
# the ring's own spread, so that texture seldom passes.
HOT_RATIO, _WEAK_SHARE = 1.25, 0.4

_SIGMAS = 6.0
_LARGEST_CLUSTER = 16
# How much of a defect's excess the pixels next to it may show. A star on the corner of four pixels shows only 2 to 6%.
_SPILL, _SPILL_IF_DEAD, _SPILL_IF_PAIR, _SPILL_IF_CLUSTER = 0.12, 0.3, 0.045, 0.015
_ONE_VOTE = 3.0  # The log odds that one frame can give for a defect. It can give twice as much against.
_ABSURD_SHARE = 0.05  # With more defects than this, the frame is garbage or the scene is made of dots.
_RING = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x])
_BESIDE = np.array([(-1, 0), (0, -1), (0, 1), (1, 0)])


def find_suspects(stack: Stack) -> Array:
    """Return the (K, 2) sites (y, x) that look like defects."""
    sites = np.empty((int(_ABSURD_SHARE * stack.signal.size), 2), np.int64)
    noise = np.float32(stack.noise.shot), np.float32(stack.noise.read_variance)
    count = _scan(stack.padded, stack.period, noise, sites)
    return sites[: count if count < len(sites) else 0].copy()


def excess_at(stack: Stack, sites: Array) -> Floats:
    """Return by how much each site exceeds its surroundings."""
    signals = np.empty((2, len(sites)), np.float32)
    _own_and_level(stack.padded, stack.period, sites + PAD_PERIODS * stack.period, signals)
    return signals[0] - signals[1]


def persists(sites: Array, excess: Floats, voters: Sequence[tuple[Frame, Sensor, float]]) -> Array:
    """Tell for each suspect whether most frames show it too.

    Args:
        voters: Frames, each with its sensor and its exposure over that of the stack in which the suspects were found.
    """

    def ballot(voter: tuple[Frame, Sensor, float]) -> Array:
        frame, sensor, exposure = voter
        counts = np.empty((2, len(sites)), np.float32)
        with frame.reading() as samples:
            _own_and_level(samples[0], frame.period, sites, counts)
        own, level = (counts - frame.black_dn[0, *(sites % frame.period).T]) / frame.range_dn
        # A leak grows with the exposure, and a dead pixel's lack does; a stuck one is at least as plain.
        expected = np.minimum(excess * min(exposure, 1), np.maximum(sensor.clip.min() - level, 0))
        log_odds = expected * (own - level - 0.55 * expected) / sensor.noise.variance(level)
        return np.clip(log_odds, -2 * _ONE_VOTE, _ONE_VOTE)

    votes = np.array(parallel_map(ballot, voters))
    # The keenest frame may be the one that raised the suspicion.
    return votes.sum(0) - votes.max(0) > -0.25 * _ONE_VOTE


@helper
def _ring(image: Floats, y: int, x: int, reach: int, ring: Floats) -> np.float32:
    """Sort the eight samples that lie `reach` from (y, x) into `ring`, and return their median."""
    for index in range(8):
        value, place = image[y + reach * _RING[index, 0], x + reach * _RING[index, 1]], index
        while place and ring[place - 1] > value:
            ring[place], place = ring[place - 1], place - 1
        ring[place] = value
    return np.float32(0.5) * (ring[3] + ring[4])


@helper
def _extremes(image: Floats, y: int, x: int, reach: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the four samples above, below and beside a run at that distance, from the lowest to the highest."""
    a, b = load(image, (y - reach, x)), load(image, (y + reach, x))
    c, d = load(image, (y, x - reach)), load(image, (y, x + reach))
    second, third = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return min(min(a, b), min(c, d)), min(second, third), max(second, third), max(max(a, b), max(c, d))


@kernel
def _scan(image: Floats, period: int, noise: tuple[np.float32, np.float32], sites: Array) -> int:
    """Fill in the defects of a padded stack, and return how many there are, up to as many as fit."""
    (shot, read_variance), pad, count = noise, PAD_PERIODS * period, 0
    margins, ring = np.empty(LANES, np.float32), np.empty(8, np.float32)
    members, rim = np.empty((_LARGEST_CLUSTER, 2), np.int64), np.empty(4 * _LARGEST_CLUSTER, np.float32)
    starts = runs(pad, image.shape[1] - pad)
    for y in range(pad, image.shape[0] - pad):
        for run, x in enumerate(starts):
            # A quick and generous form of `_stands_out`, on half of each ring.
            own, (lowest, low, high, _) = load(image, (y, x)), _extremes(image, y, x, period)
            far_lowest, _, _, far_highest = _extremes(image, y, x, 2 * period)
            hot = own - min(HOT_RATIO * high + 0.25 * (high - lowest), 2 * far_highest)
            dead = max(_WEAK_SHARE * low, DEAD_SHARE * far_lowest) - own
            beyond_noise = max(own - min(low, far_lowest), max(high, far_highest) - own)
            beyond_noise -= _SIGMAS * sqrt(shot * max(min(low, far_lowest), 0) + read_variance)
            margin = min(max(hot, dead), beyond_noise)
            if not some(margin > 0):
                continue
            store(margins, (0,), margin)
            for lane in range(pad + run * LANES - x, LANES):
                if margins[lane] > 0 and count < len(sites):
                    reach, found, sigma = _stands_out(image, y, x + lane, period, noise, ring)
                    if reach and _is_abrupt(image, y, x + lane, period, reach, found, sigma, ring, members, rim):
                        sites[count, 0], sites[count, 1] = y - pad, x + lane - pad
                        count += 1
    return count


@loop
def _stands_out(
    image: Floats, y: int, x: int, period: int, noise: tuple[np.float32, np.float32], ring: Floats
) -> tuple[int, float, float]:
    """Return the distance of the ring that a sample stands out from, or 0; its excess; and the noise there.

    The near ring may hold one more defect. The far ring lies beyond a whole cluster. Both ask for more contrast.
    """
    own, (shot, read_variance) = image[y, x], noise
    for reach in (period, 2 * period):
        level = _ring(image, y, x, reach, ring)
        sigma, spread = np.sqrt(shot * max(level, np.float32(0)) + read_variance), ring[7] - ring[0]
        if reach == period:
            top = min(HOT_RATIO * ring[7] + 0.25 * spread, HOT_RATIO * ring[6] + 2.5 * (ring[6] - ring[0]))
            bottom = max(_WEAK_SHARE * ring[0] - 0.1 * spread, DEAD_SHARE * ring[1])
        else:
            top, bottom = 2 * ring[7] + spread, DEAD_SHARE * ring[0]
        if abs(own - level) > _SIGMAS * sigma and (own > top + 2 * sigma or own < bottom):
            return reach, own - level, sigma
    return 0, 0.0, 0.0


@loop
def _is_abrupt(
    image: Floats,
    y: int,
    x: int,
    period: int,
    reach: int,
    excess: float,
    sigma: float,
    ring: Floats,
    members: Array,
    rim: Floats,
) -> bool:
    """Grow the cluster around an outstanding sample, and tell whether it is small, and ends without a fringe."""
    members[0, 0], members[0, 1] = y, x
    size, done, edges = 1, 0, 0
    is_dead = excess < 0 and image[y, x] < DEAD_SHARE * (image[y, x] - excess)
    while done < size:
        for side in range(4):
            i, j = members[done, 0] + _BESIDE[side, 0], members[done, 1] + _BESIDE[side, 1]
            if min(i, j, image.shape[0] - 1 - i, image.shape[1] - 1 - j) < 2 * period:
                return False
            known = False
            for member in range(size):
                known |= members[member, 0] == i and members[member, 1] == j
            if known:
                continue
            level = _ring(image, i, j, reach, ring)
            share = (image[i, j] - level) / excess
            if (share > 0.1 and image[i, j] < DEAD_SHARE * level) if is_dead else share > 0.5:
                if size == len(members):
                    return False
                members[size, 0], members[size, 1] = i, j
                size += 1
            else:
                place, edges = edges, edges + 1
                while place and rim[place - 1] > share:
                    rim[place], place = rim[place - 1], place - 1
                rim[place] = share
        done += 1
    spill, doubt = 0.5 * (rim[edges // 2] + rim[(edges - 1) // 2]), sigma / abs(excess) / np.sqrt(edges)
    if is_dead:
        is_quiet = max(spill, -rim[1], rim[edges - 2] - _SPILL_IF_DEAD, -0.5 * rim[0]) < _SPILL_IF_DEAD + doubt
        return is_quiet or image[y, x] < -2 * _SIGMAS * sigma  # Far below black is no light at all.
    # In texture the median may be small by chance. So the whole rim must be quiet, but for one more defect in it.
    if max(rim[edges - 2], -rim[0], min(rim[edges - 1], 1 - rim[edges - 1]) - 0.1) > _SPILL + 2 * sigma / abs(excess):
        return False
    if size == 1 and reach == period:
        return spill + 0.5 * doubt < _SPILL
    return spill + 2 * doubt < (_SPILL_IF_PAIR if size == 2 and reach == period else _SPILL_IF_CLUSTER)


@kernel
def _own_and_level(samples: Array, period: int, sites: Array, counts: Floats) -> None:
    """Fill in the counts at each site, and the median of its far ring. At the border the ring folds inwards."""
    (height, width), around, ring = samples.shape, np.empty((3, 3), np.float32), np.empty(8, np.float32)
    for index in range(len(sites)):
        y, x = sites[index, 0], sites[index, 1]
        for i in range(3):
            for j in range(3):
                row = y % period + period * mirrored(y // period + 2 * i - 2, (height - 1 - y % period) // period + 1)
                column = x % period + period * mirrored(x // period + 2 * j - 2, (width - 1 - x % period) // period + 1)
                around[i, j] = samples[row, column]
        counts[0, index], counts[1, index] = samples[y, x], _ring(around, 1, 1, 1, ring)
