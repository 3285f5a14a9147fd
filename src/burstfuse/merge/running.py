"""The weighted mean, per cell, of the frames that have joined a tile so far."""

import numpy as np

from burstfuse.arrays import Floats
from burstfuse.jit import helper, loop
from burstfuse.merge.source import Source

# The first three planes are red, green and blue. All but WEIGHT describe the mean; LIFT has three planes too.
WEIGHT, SHOT, READ, BLUR, CEILING, CLIPPED, LIFT = range(3, 10)
CLIPPED_FROM = 0.985


def start(shape: tuple[int, int]) -> Floats:
    return np.zeros((LIFT + 3, *shape), np.float32)


def constants(source: Source) -> Floats:
    """Return what `join` needs to know of a frame."""
    noise = source.noise
    return np.array([noise.shot, noise.read_variance, source.blur_px2, source.ceiling], np.float32)


@helper
def flat(planes: Floats) -> Floats:
    return planes.reshape(len(planes), planes.shape[1] * planes.shape[2])


@loop
def join(state: Floats, cells: Floats, lift: Floats, weight: Floats, constants: Floats) -> None:
    """Add a frame's cells to `state` in place. All planes are flat; `lift` has three, or none."""
    share, one = np.empty(len(weight), np.float32), np.float32(1)
    for i in range(len(weight)):
        state[WEIGHT, i] += weight[i]
        share[i] = weight[i] / state[WEIGHT, i]
    for plane in range(3 + len(lift)):
        mean, values = (state[plane], cells[plane]) if plane < 3 else (state[LIFT + plane - 3], lift[plane - 3])
        for i in range(len(share)):
            mean[i] += share[i] * (values[i] - mean[i])
    for plane in range(2):
        variance, value = state[SHOT + plane], constants[plane]
        for i in range(len(share)):
            variance[i] = (one - share[i]) ** 2 * variance[i] + share[i] ** 2 * value
        mean, value = state[BLUR + plane], constants[2 + plane]
        for i in range(len(share)):
            mean[i] += share[i] * (value - mean[i])
    mean, resampling = state[BLUR], cells[5]
    for i in range(len(share)):
        mean[i] += share[i] * resampling[i]
    mean, peak = state[CLIPPED], cells[3]
    for i in range(len(share)):
        mean[i] += share[i] * (np.float32(peak[i] > np.float32(CLIPPED_FROM)) - mean[i])
