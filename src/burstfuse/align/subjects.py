"""A second motion for whatever does not move with the scene."""

import cv2
import numpy as np

from burstfuse.align.motion import NODE_PX, Motion
from burstfuse.align.patches import MATCHES_BELOW, PULL_X, PULL_Y, XX, YX, YY, Evidence, measure, solve
from burstfuse.align.pyramid import PATCH, Level, Pair
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import helper, kernel
from burstfuse.runtime.lanes import counting, total, two_rows

_REACH = 22  # Pixels of each level but the finest.
_SEARCHES = 160  # Full searches per level; the other nodes take over what their neighbours found.
# Found on simulated bursts. A node is searched when this share of the nodes around it have about this mismatch.
_SUSPECT_SHARE, _SUSPECT_MISMATCH = 0.3, 0.25
# A subject's motion must leave at most this share of the scene's residual, and hold in this many of 3 x 3 nodes.
_MUCH_BETTER, _LEAST_NODES = 0.6, 3
# A far match must beat a near one by this factor, and is not sought where the near one is within this much of noise.
_FAR_HANDICAP, _GOOD_ENOUGH = 0.85, 1.5


def follow_subjects(pair: Pair, flow_yx_px: Floats, evidence: Evidence) -> Motion:
    """Search anew wherever the smooth flow left a mismatch. `evidence` was measured on the finest level."""
    suspect = cv2.blur(np.minimum(evidence.mismatch / _SUSPECT_MISMATCH, 1), (3, 3)) > _SUSPECT_SHARE
    if not suspect.any():
        return Motion(flow_yx_px=flow_yx_px)
    offset = np.zeros((2, *pair.levels[-1].nodes), np.float32)
    for level in reversed(pair.levels):
        rows, columns = level.nodes
        if level is not pair.levels[-1]:
            offset = offset.repeat(2, 1).repeat(2, 2)[:, :rows, :columns]
        scene = np.stack([cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_LINEAR) for plane in flow_yx_px])
        active = cv2.resize(suspect.astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA) > _SUSPECT_SHARE
        base = np.rint(scene / level.scale).astype(np.int64)
        found = np.ascontiguousarray(np.rint(offset / level.scale), np.int64)
        every = 0 if level is pair.levels[0] else 1 + int(active.sum()) // _SEARCHES
        _match(level.fixed, level.moving, base, active, every, np.float32(level.noise * PATCH**2), found)
        offset = (found * level.scale).astype(np.float32)

    subject = (base * level.scale + offset).astype(np.float32)
    moved = active & offset.any(0)
    for _ in range(2):
        subject = _refine(level, subject, moved)
    fit = measure(level, subject, moved)
    good = (
        moved & (fit.contrast > 0) & (fit.mismatch < MATCHES_BELOW) & (fit.residual < _MUCH_BETTER * evidence.residual)
    )
    good &= _similar_neighbours(subject, good, np.ones((1, *good.shape), np.float32))[0] >= _LEAST_NODES
    if not good.any():
        return Motion(flow_yx_px=flow_yx_px)

    # Patches on a subject's outline match neither motion; the merge settles them pixel by pixel.
    distance, nearest = cv2.distanceTransformWithLabels(
        (~good).astype(np.uint8), cv2.DIST_C, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    spread = np.empty((2, nearest.max() + 1), np.float32)
    spread[:, nearest[good]] = subject[:, good]
    subject = np.where(distance <= 3, spread[:, nearest], flow_yx_px)
    return Motion(flow_yx_px=flow_yx_px, subject_yx_px=subject, subject_mask=distance <= 2)


def _refine(level: Level, flow: Floats, active: Array) -> Floats:
    """Take one sub-pixel step, pooling the evidence of neighbours that move alike."""
    normal = measure(level, flow, active).normal
    # The pull towards each neighbour's own best flow, as a pull from zero.
    normal[PULL_Y] += normal[YY] * flow[0] + normal[YX] * flow[1]
    normal[PULL_X] += normal[YX] * flow[0] + normal[XX] * flow[1]
    pooled = _similar_neighbours(flow, active, normal).astype(np.float64)
    pooled[PULL_Y] -= pooled[YY] * flow[0] + pooled[YX] * flow[1]
    pooled[PULL_X] -= pooled[YX] * flow[0] + pooled[XX] * flow[1]
    return flow + np.clip(solve(pooled.astype(np.float32), 0.25), -2, 2)


def _similar_neighbours(flow: Floats, active: Array, planes: Floats) -> Floats:
    sums = np.zeros_like(planes)
    _pool_similar(flow, active, planes, sums)
    return sums


@kernel
def _pool_similar(flow: Floats, active: Array, planes: Floats, sums: Floats) -> None:
    """Sum `planes` over those of 3 x 3 active nodes whose flow is within a quarter of a node of the middle one's."""
    rows, columns = active.shape
    for i in range(rows):
        for j in range(columns):
            if active[i, j]:
                for y in range(max(i - 1, 0), min(i + 2, rows)):
                    for x in range(max(j - 1, 0), min(j + 2, columns)):
                        apart = abs(flow[0, y, x] - flow[0, i, j]) + abs(flow[1, y, x] - flow[1, i, j])
                        if active[y, x] and apart <= NODE_PX / 4:
                            for plane in range(len(planes)):
                                sums[plane, i, j] += planes[plane, y, x]


@helper
def _cost(fixed: Floats, moving: Floats, top: int, left: int, down: int, right: int, bound: np.float32) -> np.float32:
    """Return a patch's sum of squared differences at an offset, or `bound` if that leaves the image."""
    y, x = top + down, left + right
    if min(y, x) < 0 or y > moving.shape[0] - PATCH or x > moving.shape[1] - PATCH:
        return bound
    squares = counting(0) * 0
    for row in range(0, PATCH, 2):
        difference = two_rows(fixed, (top + row, left)) - two_rows(moving, (y + row, x))
        squares += difference * difference
    return total(squares)


@kernel
def _match(
    fixed: Floats, moving: Floats, base: Array, active: Array, every: int, noise: np.float32, found: Array
) -> None:
    """Improve whole-pixel offsets from `base` in place: search some nodes, and spread good offsets to the rest."""
    rows, columns = active.shape
    visited = 0
    for sweep in range(3):
        for node in range(rows * columns):
            i, j = divmod(node if sweep % 2 == 0 else rows * columns - 1 - node, columns)
            if not active[i, j]:
                continue
            top, left = min(i * PATCH, fixed.shape[0] - PATCH), min(j * PATCH, fixed.shape[1] - PATCH)
            best, best_y, best_x = np.float32(1e30), 0, 0
            visited += 1
            searched = sweep == 0 and every > 0 and visited % every == 0
            # Candidates: no offset, the nine nodes around, the best one's surroundings, and last a full search.
            for candidate in range(12 if searched else 11):
                y, x, reach, handicap = 0, 0, 0, np.float32(1)
                if 1 <= candidate <= 9:
                    near_i = min(max(i + (candidate - 1) // 3 - 1, 0), rows - 1)
                    near_j = min(max(j + (candidate - 1) % 3 - 1, 0), columns - 1)
                    y, x = found[0, near_i, near_j], found[1, near_i, near_j]
                    if y == best_y and x == best_x:
                        continue
                elif candidate == 10:
                    y, x, reach = best_y, best_x, 1
                elif candidate == 11:
                    if best < _GOOD_ENOUGH * noise:
                        break
                    reach, handicap = _REACH, np.float32(_FAR_HANDICAP)
                bound = best * handicap
                for dy in range(y - reach, y + reach + 1):
                    for dx in range(x - reach, x + reach + 1):
                        cost = _cost(fixed, moving, top, left, base[0, i, j] + dy, base[1, i, j] + dx, bound)
                        if cost < bound:
                            best, bound, best_y, best_x = cost, cost, dy, dx
            found[0, i, j], found[1, i, j] = best_y, best_x
