"""Bright subjects that are clipped in the reference, and lie elsewhere in a shorter frame.

The reference shows only the outline of a moon or a lamp, and no patch within it can be matched. So the outline is
matched as a whole, and the shorter frame fills it from there.
"""

from dataclasses import replace

import cv2
import numpy as np

from burstfuse.align.motion import NODE_PX, Motion
from burstfuse.align.patches import Evidence
from burstfuse.align.pyramid import Level, Pair
from burstfuse.core.tiles import Box
from burstfuse.runtime.arrays import Array, Floats

_MOST_LIGHTS = 64
_LEAST_AREA = 6  # Pixels of the labelled level.
_LARGEST_SHARE = 0.25  # Of the frame. More is a sky, which moves with the scene.
_TEMPLATE_SIDE, _REACH = 40, 40  # Pixels of the level on which the search starts.
_MISMATCH = 0.1
_MOST_LABELLED = 1_000_000
_DARK, _LEAST_DARK_SHARE = 0.7, 0.01  # Half of the light, in roots; and on how much of a light that has moved.
_MUCH_BETTER = 0.3


def follow_lights(pair: Pair, motion: Motion, evidence: Evidence) -> Motion:
    """Return `motion` with each light's own shift on the nodes around it. `evidence` is from the finest level."""
    if pair.bright is None or not (evidence.mismatch > _MISMATCH).any():
        return motion
    # Labelling a large frame is slow, and its lights are larger too.
    levels = pair.levels[int(pair.levels[0].fixed.size > _MOST_LABELLED) :]
    finest, nodes_shape = levels[0], pair.levels[0].nodes
    bright = (finest.fixed > pair.bright).view(np.uint8)
    if not bright.any():
        return motion
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(bright)
    areas = boxes[:, cv2.CC_STAT_AREA]
    lights = [it for it in np.argsort(-areas) if it and _LEAST_AREA <= areas[it] <= _LARGEST_SHARE * bright.size]
    flow, moved = motion.flow_yx_px.copy(), np.zeros(nodes_shape, bool)
    for label in lights[:_MOST_LIGHTS]:
        left, top, width, height = boxes[label, :4].tolist()
        box = Box(top, left, height, width)
        pixels = np.array(np.nonzero(labels[box.slices] == label)) + np.array([[top], [left]])
        nodes = tuple(pixels * finest.scale // NODE_PX)
        scene = motion.flow_yx_px[:, *nodes]
        # Most lights stand still, and the shorter frame is bright all over what it shows of them.
        there = np.rint(pixels + scene / finest.scale).astype(int).T
        shown = there[((there >= 0) & (there < bright.shape)).all(1)]
        if (finest.moving[*shown.T] < _DARK * pair.bright).sum() < max(2, _LEAST_DARK_SHARE * len(there)):
            continue
        if (shift := _match(levels, labels, label, box, scene.mean(1))) is not None:
            own = np.zeros(nodes_shape, np.uint8)
            own[nodes] = 1
            around = cv2.dilate(own, None) > 0
            flow[:, around], moved[around] = shift[:, None], True
    mask = None if motion.subject_mask is None else motion.subject_mask & ~moved
    return replace(motion, flow_yx_px=flow, subject_mask=mask)


def _match(levels: tuple[Level, ...], labels: Array, label: int, box: Box, scene_yx_px: Floats) -> Array | None:
    """Return a light's shift in sensor pixels, from coarse to fine, if it fits far better than the scene's."""
    depth = min(max(int(np.log2(max(box.height, box.width) / _TEMPLATE_SIDE) + 1), 0), len(levels) - 1)
    shift, reach = scene_yx_px, _REACH
    for index in range(depth, -1, -1):
        level, step = levels[index], 1 << index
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
