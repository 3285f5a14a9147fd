"""Merge one tile: every sample goes to its sub-pixel position in its own colour plane."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from burstfuse.align.motion import NODE_PX, Motion
from burstfuse.arrays import Array, Floats
from burstfuse.calibrate.sensor import Sensor
from burstfuse.jit import kernel
from burstfuse.merge import running
from burstfuse.merge.source import Source
from burstfuse.merge.usage import SPOTS, Usage
from burstfuse.merge.view import View, view_frame
from burstfuse.merge.weights import Weigher
from burstfuse.tiles import Box


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class MergedTile:
    """Radiance in camera RGB, before white balance, in the reference's geometry.

    Attributes:
        sums: (3, H, W), the weighted sum of each colour's samples.
        weights: (3, H, W). A pixel's weights add up to 1 for a mosaic, and are each 1 for linear RGB.
        level: (H/2, W/2), the mean radiance of the three colours.
        shot, read_variance: (H/2, W/2), the noise model of the weighted mean of the frames.
        blur_px2: (H/2, W/2), the mean blur beyond the reference's.
        clipped: (H/2, W/2), the share of the weight that clipped frames have.
        ceiling: (H/2, W/2), the radiance at which their green clips.
        reference: The reference frame alone, whose sensor is `reference_sensor`.
        deghost: How strictly the frames were held to the reference; usually 1.
    """

    sums: Floats
    weights: Floats
    level: Floats
    shot: Floats
    read_variance: Floats
    blur_px2: Floats
    clipped: Floats
    ceiling: Floats
    reference: View
    reference_sensor: Sensor
    deghost: float
    usage: Usage

    @property
    def is_mosaic(self) -> bool:
        return len(self.reference.radiance) == 1


def merge_tile(sources: Sequence[Source], box: Box, deghost: float = 1.0) -> MergedTile:
    """Merge a box with even sides. The reference comes first in `sources`."""
    totals = np.zeros((box.height, box.width, 3, 2), np.float32)
    reference = view_frame(sources[0], sources[0].motion.flow_yx_px, box)
    weigher = Weigher(sources[0], reference, max(source.ceiling for source in sources), deghost)
    usage = Usage.empty(len(sources), (box.height, box.width))
    for index, view, weight, trust in _weighted_views(reference, sources, box, weigher):
        _accumulate(view.radiance, view.colours, view.positions, weight, totals)
        usage.weights[index] += weight[SPOTS]
        usage.trust[index] += trust
    state = weigher.state
    planes = np.empty((2, 3, box.height, box.width), np.float32)
    _normalise(totals, state[running.WEIGHT], state[running.LIFT :], planes)
    return MergedTile(
        sums=planes[0],
        weights=planes[1],
        level=(state[0] + state[1] + state[2]) / 3,
        shot=state[running.SHOT],
        read_variance=state[running.READ],
        blur_px2=state[running.BLUR],
        clipped=state[running.CLIPPED],
        ceiling=state[running.CEILING],
        reference=reference,
        reference_sensor=sources[0].sensor,
        deghost=deghost,
        usage=usage,
    )


def _weighted_views(
    reference: View, sources: Sequence[Source], box: Box, weigher: Weigher
) -> Iterator[tuple[int, View, Floats, Floats | float]]:
    """Yield a source's index, a view of it, the weight per cell, and the trust that it adds at the usage's spots."""
    yield 0, reference, weigher.reference_weight, 1.0
    clipped = weigher.state[running.CLIPPED]
    shortest, shortest_view = 0, reference
    for index, source in enumerate(sources[1:], 1):
        view = view_frame(source, source.motion.flow_yx_px, box)
        weight, trust = weigher.weigh(source, view, view.covered)
        # A frame that is clipped or out of view has not been rejected.
        yield index, view, weight, np.maximum(trust[SPOTS], (view.cells[3][SPOTS] > 0.97) | (view.covered[SPOTS] == 0))
        if source.exposure < 0.8 * sources[shortest].exposure:
            shortest, shortest_view = index, view
        # A moving subject gets the weight that the scene's motion could not use.
        if source.motion.subject_yx_px is not None and (mask := _subject_cells(source.motion, box)).any():
            view = view_frame(source, source.motion.subject_yx_px, box)
            allowed = mask * view.covered * (1 - trust) * (1 - clipped)
            weight, trust = weigher.weigh(source, view, allowed)
            yield index, view, weight, allowed[SPOTS] * trust[SPOTS]
    # A clipped sky that no shorter frame reaches would leave a dull band along the border; mirror into it.
    if shortest and (gap := (1 - shortest_view.covered) * cv2.dilate(clipped, None)).max() > 0.5:
        yield shortest, shortest_view, weigher.weigh(sources[shortest], shortest_view, gap)[0], 0.0


def _subject_cells(motion: Motion, box: Box) -> Array:
    assert motion.subject_mask is not None
    rows, columns = (np.arange(span.start, span.stop, 2) // NODE_PX for span in box.slices)
    return motion.subject_mask[rows][:, columns]


@kernel
def _accumulate(radiance: Floats, colours: Array, positions: Floats, weight: Floats, totals: Floats) -> None:
    """Give each pixel its four nearest samples with bilinear weights, each under its own colour."""
    layers, height, width = radiance.shape
    values, kinds, out = radiance.reshape(-1), colours.reshape(-1), totals.reshape(-1)
    one, pixel, line = np.uint64(1), np.uint64(6), np.uint64(6 * totals.shape[1])
    stride = np.uint64(width)
    for layer in range(layers):
        for row in range(weight.shape[0]):
            for column in range(weight.shape[1]):
                w = weight[row, column]
                if w <= 0:
                    continue
                y, x = positions[0, row, column], positions[1, row, column]
                i, j = np.int32(y), np.int32(x)
                fy, fx = y - np.float32(i), x - np.float32(j)
                source = np.uint64((layer * height + i) * width + j)
                target = np.uint64(2 * row) * line + np.uint64(2 * column) * pixel
                for tap in range(4 if fy + fx > 0 else 1):
                    down, right = np.uint64(tap >> 1), np.uint64(tap & 1)
                    share = w * (fy if down else np.float32(1) - fy) * (fx if right else np.float32(1) - fx)
                    for site in range(4):
                        dy, dx = np.uint64(site >> 1), np.uint64(site & 1)
                        at = source + (down + dy) * stride + right + dx
                        to = target + dy * line + dx * pixel + np.uint64(kinds[at]) * np.uint64(2)
                        out[to] += share * values[at]
                        out[to + one] += share


@kernel
def _normalise(totals: Floats, weight: Floats, lift: Floats, planes: Floats) -> None:
    height, width = totals.shape[:2]
    scale, offset = np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(height):
        row = totals[y].reshape(-1)
        for x in range(width // 2):
            scale[2 * x] = scale[2 * x + 1] = np.float32(1) / weight[y // 2, x]
        for colour in range(3):
            for x in range(width // 2):
                offset[2 * x] = offset[2 * x + 1] = lift[colour, y // 2, x]
            sums, shares, pairs = planes[0, colour, y], planes[1, colour, y], row[2 * colour :]
            for x in range(width):
                shares[x] = pairs[6 * x + 1] * scale[x]
                sums[x] = pairs[6 * x] * scale[x] - shares[x] * offset[x]
