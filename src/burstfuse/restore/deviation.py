"""How the reference's own samples differ from an estimate. They alone are sharp and certainly in place."""

from typing import NamedTuple

import numpy as np

from burstfuse.align.cells import BLUE, GREEN, RED
from burstfuse.calibrate.clipping import UNSAFE_FROM
from burstfuse.merge.tile import MergedTile
from burstfuse.restore.roots import PAD_PX, Roots, radiance_of
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import helper, kernel
from burstfuse.runtime.lanes import Lanes, by_colour, load, runs, store, where


class Deviation(NamedTuple):
    """(layers, H, W), without the padding: each sample's linearised step in root, and its colour."""

    steps: Floats
    colours: Array


def reference_deviation(tile: MergedTile, roots: Roots, estimate: Floats) -> Deviation:
    view, (_, height, width) = tile.reference, tile.sums.shape
    top, left = (int(position) for position in view.positions[:, 0, 0])
    colours = np.ascontiguousarray(view.colours[:, top : top + height, left : left + width])
    steps, clip = np.empty(colours.shape, np.float32), np.float32(UNSAFE_FROM) * tile.reference_sensor.clip
    _steps(view.radiance, colours, top, left, clip, roots.gains, estimate, roots.knee_root, steps)
    return Deviation(steps, colours)


@kernel
def _steps(
    radiance: Floats,
    colours: Array,
    top: int,
    left: int,
    clip: Floats,
    gains: Floats,
    estimate: Floats,
    knee_root: Floats,
    steps: Floats,
) -> None:
    """Fill in (sample - estimate) / (the slope of radiance against root at the estimate)."""
    layers, height, width = steps.shape
    starts = runs(0, width)
    for layer in range(layers):
        for y in range(height):
            for x in starts:
                colour, sample = load(colours, (layer, y, x)), load(radiance, (layer, top + y, left + x))
                clipped = sample > by_colour(colour, clip[RED], clip[GREEN], clip[BLUE])
                sample *= by_colour(colour, gains[RED], gains[GREEN], gains[BLUE])
                knee, root = load(knee_root, (PAD_PX + y, PAD_PX + x)), own_colour(estimate, colour, y, x)
                step = (sample - radiance_of(root, knee)) / (2 * (knee + max(root, 0)))
                # A clipped sample is only a lower bound.
                store(steps, (layer, y, x), where(clipped, max(step, 0), step))


@helper
def own_colour(padded: Floats, colour: Lanes, y: int, x: int) -> Lanes:
    y, x = PAD_PX + y, PAD_PX + x
    return by_colour(colour, load(padded, (RED, y, x)), load(padded, (GREEN, y, x)), load(padded, (BLUE, y, x)))
