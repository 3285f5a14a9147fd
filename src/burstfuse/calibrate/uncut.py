"""Undo a camera's floor: give each sample that lies on it the value that such samples have on average.

That value depends only slightly on the level of the surroundings, so a rough level leaves the mean right even at edges.
"""

import numpy as np

from burstfuse.calibrate.sensor import Sensor
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import helper, kernel
from burstfuse.runtime.lanes import load, runs, some


def sink_cut_samples(radiance: Floats, colours: Array, period: int, sensor: Sensor, exposure: float) -> None:
    """Lower the cut samples of a (layers, H, W) window in place."""
    if sensor.floor and (lift := sensor.lift):
        signals = np.array([[sensor.floor.level], [sensor.floor.level + sensor.floor.step / 2], [lift.first]])
        floor, cut_below, first = ((signals - sensor.black_error) / exposure).astype(np.float32)
        table = first, np.float32(lift.step / exposure), lift.depth / np.float32(exposure)
        _sink(radiance, colours, period, floor, cut_below, *table)


@kernel
def _sink(
    radiance: Floats,
    colours: Array,
    period: int,
    floor: Floats,
    cut_below: Floats,
    first: Floats,
    step: np.float32,
    depths: Floats,
) -> None:
    """A sample's level is the mean of the 5 x 5 on its own site. Arrays of three have a value for each colour."""
    layers, height, width = radiance.shape
    highest, starts = max(cut_below[0], cut_below[1], cut_below[2]), runs(0, width)
    down, sunk = np.empty(width, np.float32), np.empty((height, width), np.float32)
    touched = np.zeros(height, np.bool_)
    for layer in range(layers):
        for y in range(height):
            touched[y] = False
            for x in starts:
                touched[y] |= some(load(radiance, (layer, y, x)) < highest)
            if not touched[y]:
                continue
            row = radiance[layer, y]
            for x in range(width):
                down[x], sunk[y, x] = 0, row[x]
            for offset in range(-2, 3):
                other = radiance[layer, _alike(y, offset, period, height)]
                for x in range(width):
                    down[x] += other[x]
            for x in range(width):
                colour = colours[layer, y, x]
                if row[x] < cut_below[colour]:
                    total = np.float32(0)
                    for offset in range(-2, 3):
                        total += down[_alike(x, offset, period, width)]
                    place = (total * np.float32(1 / 25) - first[colour]) / step + 0.5
                    sunk[y, x] = floor[colour] - depths[int(min(max(place, 0), len(depths) - 1))]
        for y in range(height):
            if touched[y]:
                for x in range(width):
                    radiance[layer, y, x] = sunk[y, x]


@helper
def _alike(index: int, periods: int, period: int, length: int) -> int:
    """Return the place some periods on, or the given one where that lies outside."""
    other = index + periods * period
    return other if 0 <= other < length else index
