"""Merge frames one at a time: every sample goes to its sub-pixel place, in its own colour's plane of a grid."""

from collections.abc import Sequence

import cv2
import numpy as np

from burstfuse.align.cells import FADE_TO
from burstfuse.align.motion import NODE_PX
from burstfuse.align.pyramid import MUCH_SHORTER
from burstfuse.align.source import Source
from burstfuse.align.view import View, view_frame
from burstfuse.core.grid import Grid
from burstfuse.core.tiles import Box
from burstfuse.merge.running import BLUR, CEILING, CLIPPED, READ, SHOT, WEIGHT
from burstfuse.merge.tile import MergedTile
from burstfuse.merge.usage import Tally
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
from burstfuse.runtime.progress import stop_if_cancelled

_SUMS, _WEIGHTS = range(2)


def merge_tile(sources: Sequence[Source], box: Box, deghost: float = 1.0, scale: int = 1) -> MergedTile:
    """Merge a box of the sensor that starts on a multiple of `GRID_PX`, with even sides of at least 32."""
    accumulator = Accumulator(sources[0], box, scale, max(source.ceiling for source in sources), deghost)
    for source in sources[1:]:
        stop_if_cancelled()
        accumulator.add(source)
    return accumulator.finish()


class Accumulator:
    """The sums and weights of one box, with `scale` pixels each way for a sensor's pixel. It starts with the reference.

    Args:
        highest_ceiling: That of the shortest frame that will be added.
    """

    def __init__(self, reference: Source, box: Box, scale: int, highest_ceiling: float, deghost: float) -> None:
        self._box, self._deghost, self._tally, self._count = box, deghost, Tally(), 1
        self._grid = Grid.over(box, reference.frame.shape, scale)
        # Each of the places within a sensor's pixel has planes of its own, which `finish` interleaves.
        self._places = (np.arange(scale, dtype=np.float32) + 0.5) / scale - 0.5
        self._totals = np.zeros((scale, scale, 2, 3, box.height, box.width), np.float32)
        view = view_frame(reference, reference.motion.flow_yx_px, box)
        self._reference, self._shortest = (reference, view), (0, reference, view)
        self._weigher = Weigher(reference, view, highest_ceiling, deghost)
        self._take(0, view, self._weigher.reference_weight, np.ones_like(view.peak))

    def add(self, source: Source) -> None:
        """Add a frame. Shorter frames must come before longer ones, and the most alike first."""
        index, motion, self._count = self._count, source.motion, self._count + 1
        view = view_frame(source, motion.flow_yx_px, self._box)
        weight, trust = self._weigher.weigh(source, view, view.covered)
        # A frame that is clipped or out of view has not been rejected.
        self._take(index, view, weight, np.maximum(trust, (view.peak > FADE_TO) | (view.covered == 0)))
        if source.exposure < MUCH_SHORTER * self._shortest[1].exposure:
            self._shortest = index, source, view
        if motion.subject_yx_px is None or motion.subject_mask is None:
            return
        # A moving subject gets the weight that the scene's motion could not use.
        if (nodes := motion.subject_mask[self._box.grid_slices]).any():
            view = view_frame(source, motion.subject_yx_px, self._box)
            mask = nodes.repeat(NODE_PX // 2, 0).repeat(NODE_PX // 2, 1)[: len(trust), : trust.shape[1]]
            allowed = mask * view.covered * (1 - trust) * (1 - self._weigher.mean[CLIPPED])
            weight, trust = self._weigher.weigh(source, view, allowed)
            self._take(index, view, weight, allowed * trust)

    def finish(self) -> MergedTile:
        mean, (index, shortest, view) = self._weigher.mean, self._shortest
        # A clipped sky that no shorter frame reaches would leave a dull band along the border; mirror into it.
        falls_short = index and not view.covered.all()
        if falls_short and (gap := (1 - view.covered) * cv2.dilate(mean[CLIPPED], None)).max() > 0.5:
            self._take(index, view, self._weigher.weigh(shortest, view, gap)[0], np.zeros_like(gap))
        totals = self._totals.transpose(2, 3, 4, 0, 5, 1).reshape(2, 3, *self._grid.shape)
        return MergedTile(
            grid=self._grid,
            sums=totals[_SUMS],
            weights=totals[_WEIGHTS],
            weight=mean[WEIGHT],
            level=mean[:3].mean(0),
            shot=mean[SHOT],
            read_variance=mean[READ],
            blur_px2=mean[BLUR],
            clipped=mean[CLIPPED],
            ceiling=mean[CEILING],
            reference=self._reference[1],
            reference_sensor=self._reference[0].sensor,
            deghost=self._deghost,
            tally=self._tally,
        )

    def _take(self, index: int, view: View, weight: Floats, trust: Floats) -> None:
        for down, row in zip(self._places, self._totals, strict=True):
            for across, totals in zip(self._places, row, strict=True):
                _accumulate(view.radiance, view.colours, view.positions, (down, across), weight, totals)
        self._tally.add(index, weight, trust)


@kernel
def _accumulate(
    radiance: Floats,
    colours: Array,
    positions: Floats,
    place_yx: tuple[np.float32, np.float32],
    weight: Floats,
    totals: Floats,
) -> None:
    """Give each pixel its four nearest samples with bilinear weights, each under its own colour.

    Lanes whose samples lie at the same offset in the window are loaded together.
    """
    layers, _, stride = radiance.shape
    starts, cell_starts = runs(0, totals.shape[3]), 2 * floor(0.5 * counting(0))
    for row in range(len(weight)):
        for run, x in enumerate(starts):
            share = where(counting(x) >= run * LANES, doubled(weight, (row, x // 2)), 0)
            fy = doubled(positions, (0, row, x // 2)) + place_yx[0]
            fx = doubled(positions, (1, row, x // 2)) + place_yx[1]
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
        sums, weights = load(totals, (_SUMS, colour, y, x)), load(totals, (_WEIGHTS, colour, y, x))
        for tap in range(4):
            source = layer, tap // 2, at + tap % 2
            share = where(load(colours, source) == colour, shares[tap], 0)
            sums, weights = sums + share * load(radiance, source), weights + share
        store(totals, (_SUMS, colour, y, x), sums)
        store(totals, (_WEIGHTS, colour, y, x), weights)
