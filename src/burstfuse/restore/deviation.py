"""How the reference's own samples differ from an estimate. They alone are sharp and certainly in place."""

from typing import NamedTuple

import numpy as np

from burstfuse.arrays import Array, Floats
from burstfuse.jit import kernel
from burstfuse.merge.tile import MergedTile
from burstfuse.restore.roots import PAD_PX, Roots


class Deviation(NamedTuple):
    """(layers, H, W), without the padding: each sample's linearised step in root, and its colour."""

    steps: Floats
    colours: Array


def reference_deviation(tile: MergedTile, roots: Roots, estimate: Floats) -> Deviation:
    view, (_, height, width) = tile.reference, tile.sums.shape
    top, left = (int(position) for position in view.positions[:, 0, 0])
    lift = view.lift if len(view.lift) else np.zeros_like(view.cells[:3])
    colours = np.ascontiguousarray(view.colours[:, top : top + height, left : left + width])
    steps, clip = np.empty(colours.shape, np.float32), np.float32(0.97) * tile.reference_sensor.clip
    _steps(view.radiance, colours, lift, top, left, clip, roots.gains, estimate, roots.knee_root, steps)
    return Deviation(steps, colours)


@kernel
def _steps(
    radiance: Floats,
    colours: Array,
    lift: Floats,
    top: int,
    left: int,
    clip: Floats,
    gains: Floats,
    estimate: Floats,
    knee_root: Floats,
    steps: Floats,
) -> None:
    zero, (layers, height, width) = np.float32(0), steps.shape
    for layer in range(layers):
        for y in range(height):
            samples, knees, out = radiance[layer, top + y, left:], knee_root[PAD_PX + y, PAD_PX:], steps[layer, y]
            for x in range(width):
                colour, knee = colours[layer, y, x], knees[x]
                root = estimate[colour, PAD_PX + y, PAD_PX + x]
                sample = gains[colour] * (samples[x] - lift[colour, y // 2, x // 2])
                step = (sample - root * (knee + knee + max(root, zero))) / (np.float32(2) * (knee + max(root, zero)))
                # A clipped sample is only a lower bound.
                out[x] = max(step, zero) if samples[x] > clip[colour] else step
