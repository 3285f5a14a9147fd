"""Merge one tile: every sample goes to its sub-pixel position in its own colour plane."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from burstfuse.align.motion import NODE_PX
from burstfuse.align.source import Source
from burstfuse.align.view import View, view_frame
from burstfuse.calibrate.sensor import Sensor
from burstfuse.core.tiles import Box
from burstfuse.merge.planes import BLUR, CEILING, CLIPPED, FADE_TO, READ, SHOT, WEIGHT
from burstfuse.merge.usage import SPOTS, Usage
from burstfuse.merge.weights import Weigher
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import helper, kernel
from burstfuse.runtime.lanes import (
    DONE,
    LANES,
    Lanes,
    counting,
    doubled,
    floor,
    load,
    next_alike,
    runs,
    some,
    store,
    where,
)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class MergedTile:
    """Radiance in camera RGB, before white balance, in the reference's geometry.

    Attributes:
        sums: (3, H, W), the weighted sum of each colour's samples.
        weights: (3, H, W). A pixel's weights add up to `weight` for a mosaic, and are each that for linear RGB.
        weight: (H/2, W/2), the sum of the frames' weights.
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
    weight: Floats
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

    def noisier(self, factor: float) -> "MergedTile":
        """Return this tile as if its noise had `factor` times the variance."""
        return replace(self, shot=self.shot * np.float32(factor), read_variance=self.read_variance * np.float32(factor))


def merge_tile(sources: Sequence[Source], box: Box, deghost: float = 1.0) -> MergedTile:
    """Merge a box that starts on the grid, with even sides of at least 32. The reference comes first in `sources`."""
    totals = np.zeros((2, 3, box.height, box.width), np.float32)
    reference = view_frame(sources[0], sources[0].motion.flow_yx_px, box)
    weigher = Weigher(sources[0], reference, max(source.ceiling for source in sources), deghost)
    usage = Usage.empty(len(sources), (box.height, box.width))
    for index, view, weight, trust in _weighted_views(reference, sources, box, weigher):
        _accumulate(view.radiance, view.colours, view.positions, weight, totals)
        usage.weights[index] += weight[SPOTS]
        usage.trust[index] += trust
    mean = weigher.mean
    return MergedTile(
        sums=totals[0],
        weights=totals[1],
        weight=mean[WEIGHT],
        level=mean[:3].mean(0),
        shot=mean[SHOT],
        read_variance=mean[READ],
        blur_px2=mean[BLUR],
        clipped=mean[CLIPPED],
        ceiling=mean[CEILING],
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
    clipped = weigher.mean[CLIPPED]
    shortest, shortest_view = 0, reference
    for index, source in enumerate(sources[1:], 1):
        view = view_frame(source, source.motion.flow_yx_px, box)
        weight, trust = weigher.weigh(source, view, view.covered)
        # A frame that is clipped or out of view has not been rejected.
        yield index, view, weight, np.maximum(trust[SPOTS], (view.peak[SPOTS] > FADE_TO) | (view.covered[SPOTS] == 0))
        if source.exposure < 0.8 * sources[shortest].exposure:
            shortest, shortest_view = index, view
        # A moving subject gets the weight that the scene's motion could not use.
        motion = source.motion
        if (
            motion.subject_yx_px is not None
            and motion.subject_mask is not None
            and (nodes := motion.subject_mask[box.grid_slices]).any()
        ):
            view = view_frame(source, motion.subject_yx_px, box)
            mask = nodes.repeat(NODE_PX // 2, 0).repeat(NODE_PX // 2, 1)[: len(trust), : trust.shape[1]]
            allowed = mask * view.covered * (1 - trust) * (1 - clipped)
            weight, trust = weigher.weigh(source, view, allowed)
            yield index, view, weight, allowed[SPOTS] * trust[SPOTS]
    # A clipped sky that no shorter frame reaches would leave a dull band along the border; mirror into it.
    falls_short = shortest and not shortest_view.covered.all()
    if falls_short and (gap := (1 - shortest_view.covered) * cv2.dilate(clipped, None)).max() > 0.5:
        yield shortest, shortest_view, weigher.weigh(sources[shortest], shortest_view, gap)[0], 0.0


@kernel
def _accumulate(radiance: Floats, colours: Array, positions: Floats, weight: Floats, totals: Floats) -> None:
    """Give each pixel its four nearest samples with bilinear weights, each under its own colour."""
    layers, _, stride = radiance.shape
    starts, cell_starts = runs(0, totals.shape[3]), 2 * floor(0.5 * counting(0))
    for row in range(len(weight)):
        for run, x in enumerate(starts):
            share = where(counting(x) >= run * LANES, doubled(weight, (row, x // 2)), 0)
            fy, fx = doubled(positions, (0, row, x // 2)), doubled(positions, (1, row, x // 2))
            offsets = where(share > 0, floor(fy) * stride + floor(fx) - cell_starts, DONE)
            fy, fx = fy - floor(fy), fx - floor(fx)
            while some(offsets < DONE):
                at, taken, offsets = next_alike(offsets)
                lower = where(taken, share, 0) * fy
                upper = where(taken, share, 0) - lower
                shares = upper - upper * fx, upper * fx, lower - lower * fx, lower * fx
                for layer in range(layers):
                    _add_samples(radiance, colours, layer, at, shares, totals, 2 * row, x)
                    _add_samples(radiance, colours, layer, at + stride, shares, totals, 2 * row + 1, x)


@helper
def _add_samples(
    radiance: Floats, colours: Array, layer: int, at: int, shares: tuple[Lanes, ...], totals: Floats, y: int, x: int
) -> None:
    for colour in range(3):
        sums, weights = load(totals, (0, colour, y, x)), load(totals, (1, colour, y, x))
        for tap in range(4):
            source = layer, tap // 2, at + tap % 2
            share = where(load(colours, source) == colour, shares[tap], 0)
            sums, weights = sums + share * load(radiance, source), weights + share
        store(totals, (0, colour, y, x), sums)
        store(totals, (1, colour, y, x), weights)
