"""Bright subjects that are clipped in the reference, and lie elsewhere in a shorter frame.

The reference shows only the outline of a moon or a lamp, and no patch within it can be matched. So the outline is
matched as a whole, and the shorter frame fills it from there.
"""

from dataclasses import replace

import cv2
import numpy as np

from burstfuse.align.motion import Motion
from burstfuse.align.patches import Evidence
from burstfuse.align.pyramid import PATCH, Level, Pair
from burstfuse.core.tiles import Box
from burstfuse.runtime.arrays import Array, Floats

_MOST_LIGHTS = 64
_LEAST_AREA = 6  # Pixels of the finest level.
_LARGEST_SHARE = 0.25  # Of the frame. More is a sky, which moves with the scene.
_TEMPLATE_SIDE, _REACH = 40, 40  # Pixels of the level on which the search starts.
_MUCH_BETTER = 0.3


def follow_lights(pair: Pair, motion: Motion, evidence: Evidence) -> Motion:
    """Return `motion` with each light's own shift on the nodes around it. `evidence` is from the finest level."""
    finest = pair.levels[0]
    if pair.bright is None or not (evidence.mismatch > 0.1).any():
        return motion
    bright = (finest.fixed > pair.bright).view(np.uint8)
    if not bright.any():
        return motion
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(bright)
    areas = boxes[:, cv2.CC_STAT_AREA]
    lights = [it for it in np.argsort(-areas) if it and _LEAST_AREA <= areas[it] <= _LARGEST_SHARE * bright.size]
    flow, moved = motion.flow_yx_px.copy(), np.zeros(finest.nodes, bool)
    for label in lights[:_MOST_LIGHTS]:
        left, top, width, height = boxes[label, :4].tolist()
        box = Box(top, left, height, width)
        y, x = np.nonzero(labels[box.slices] == label)
        nodes = (top + y) // PATCH, (left + x) // PATCH
        scene = motion.flow_yx_px[:, *nodes] / finest.scale
        # Most lights stand still, and the shorter frame is bright all over them.
        there = np.rint(scene).astype(int) + np.stack([top + y, left + x])
        shown = finest.moving[*np.clip(there.T, 0, np.subtract(bright.shape, 1)).T]
        if (shown < 0.7 * pair.bright).sum() < max(2, 0.01 * len(y)):
            continue
        if (shift := _match(pair, labels, label, box, scene.mean(1) * finest.scale)) is not None:
            own = np.zeros(finest.nodes, np.uint8)
            own[nodes] = 1
            around = cv2.dilate(own, None) > 0
            flow[:, around], moved[around] = shift[:, None], True
    mask = None if motion.subject_mask is None else motion.subject_mask & ~moved
    return replace(motion, flow_yx_px=flow, subject_mask=mask)


def _match(pair: Pair, labels: Array, label: int, box: Box, scene_yx_px: Floats) -> Array | None:
    """Return a light's shift in sensor pixels, from coarse to fine, if it fits far better than the scene's."""
    depth = min(max(int(np.log2(max(box.height, box.width) / _TEMPLATE_SIDE) + 1), 0), len(pair.levels) - 1)
    shift, reach = scene_yx_px, _REACH
    for index in range(depth, -1, -1):
        level, step = pair.levels[index], 1 << index
        area = Box(box.top // step, box.left // step, box.height // step + 1, box.width // step + 1)
        area = area.grown(4, level.fixed.shape)
        template = level.fixed[area.slices]
        own = labels[::step, ::step][area.slices][: len(template), : template.shape[1]] == label
        mask = cv2.dilate(own.view(np.uint8), None, iterations=3)
        centre = np.rint(shift / level.scale).astype(int)
        costs = _costs(level, area, mask, centre, reach)
        # Of lamps that look alike, the nearest is the likeliest.
        distance = np.hypot(*np.indices(costs.shape) - reach)
        y, x = np.unravel_index(np.argmin((costs + 0.02 * costs[reach, reach]) * (1 + 0.02 * distance)), costs.shape)
        if index == depth and not costs[y, x] < _MUCH_BETTER * costs[reach, reach]:
            return None
        shift, reach = (centre + np.array([_vertex(costs[:, x], y), _vertex(costs[y], x)]) - reach) * level.scale, 2
    return shift


def _costs(level: Level, area: Box, mask: Array, centre_yx: Array, reach: int) -> Floats:
    """Return the masked squared difference for every shift within `reach` of a centre."""
    rows, columns = (
        np.clip(np.arange(-reach, length + reach) + start + shift, 0, side - 1)
        for length, start, shift, side in zip(mask.shape, area[:2], centre_yx, level.moving.shape, strict=True)
    )
    costs = cv2.matchTemplate(level.moving[rows[:, None], columns], level.fixed[area.slices], cv2.TM_SQDIFF, mask=mask)
    return np.maximum(costs, 0)


def _vertex(costs: Floats, at: np.intp) -> float:
    """Return where the parabola through a minimum and its neighbours is lowest."""
    if not 0 < at < len(costs) - 1:
        return float(at)
    before, here, after = costs[at - 1 : at + 2].tolist()
    return float(at + np.clip((before - after) / (2 * max(before + after - 2 * here, 1e-12)), -0.5, 0.5))
