"""How much each frame counts in each cell.

Frames join one by one, and each is compared with the running mean of those before it. That mean is cleaner than the
reference alone, so faint ghosts show. Where the reference is clipped, it holds the first shorter frame, which so
becomes the local reference. A frame's weight is the inverse of its expected squared error: noise, plus blur, plus
whatever disagreement noise cannot explain.
"""

import cv2
import numpy as np

from burstfuse.arrays import Array, Floats
from burstfuse.jit import helper, kernel
from burstfuse.merge.source import Source

# Planes of the running state. All but the weight are weighted means over the frames so far.
RED, GREEN, BLUE, WEIGHT, SHOT, READ, BLUR, CLIPPED, CEILING, LIFT = range(10)
STATE_PLANES = LIFT + 3

_FADE_FROM, _FADE_TO, _CLIPPED_FROM = 0.82, 0.97, 0.985
# The variance of a cell over that of one sample, for red or blue and for green.
_CELL_VARIANCE = (0.39, 0.195, 0.39)
T = dict(gain=6.0, k0=8.0, k1=2.0, k2=2.2, k3=2.2, blur=1.0)


class Scales:
    """Weighs the frames of one tile, the reference first."""

    def __init__(self, reference: Source, highest_ceiling: float, shape: tuple[int, int]) -> None:
        self.state = np.zeros((STATE_PLANES, *shape), np.float32)
        self._reference = reference
        self._highest_ceiling = highest_ceiling

    def weigh_reference(self, cells: Floats) -> Floats:
        source = self._reference
        # Never zero: where no other frame can be trusted, a clipped reference is still the best there is.
        least = 1.0 if self._is_shortest(source) else 2e-3 * source.ceiling / self._highest_ceiling
        weight = np.empty(cells.shape[1:], np.float32)
        _fade(cells[3].ravel(), np.float32(least), weight.ravel())
        self._join(source, cells, self._take_out_lift(source, cells), weight, 0.0)
        return weight

    def weigh(self, source: Source, cells: Floats, allowed: Floats, resampling_px2: float) -> tuple[Floats, Floats]:
        """Return a frame's weight per cell, and the share of it that disagreement left.

        Args:
            allowed: From 0 to 1 per cell; a factor on the weight.
        """
        lift = self._take_out_lift(source, cells)
        state, flat_cells = _flat(self.state), _flat(cells)
        noise = np.array([source.noise.shot, source.noise.read_variance], np.float32)
        difference = np.empty((5, *cells.shape[1:]), np.float32)
        _compare(state, flat_cells, noise, _flat(difference))

        near = np.stack([cv2.blur(plane, (3, 3)) for plane in difference])
        wide = np.stack([cv2.blur(plane, (7, 7)) for plane in near[:4]])
        curvature = cv2.Laplacian(cells[GREEN], -1)
        curvature = cv2.blur(cv2.multiply(curvature, curvature), (3, 3))
        error = np.empty(cells.shape[1:], np.float32)
        _excess(_flat(near), _flat(wide), np.array(list(T.values()), np.float32), error.ravel())
        error = cv2.blur(cv2.dilate(error, None), (3, 3))

        # A blur of variance v changes a value by v / 2 times the Laplacian, which is per cell squared here.
        blur = T["blur"] * (max(source.blur_px2, 0) / 8) ** 2
        reference = self._reference.noise
        settings = [*noise, reference.shot, reference.read_variance, blur, self._is_shortest(source), T["gain"]]
        weight, trust = np.empty_like(error), np.empty_like(error)
        planes = _flat(np.stack([error, curvature, near[4], allowed]))
        _weigh(state, flat_cells, planes, np.array(settings, np.float32), weight.ravel(), trust.ravel())
        self._join(source, cells, lift, weight, source.blur_px2 + resampling_px2)
        return weight, trust

    def _is_shortest(self, source: Source) -> bool:
        """Nothing can replace the highlights of the shortest frames, so they keep their weight there."""
        return source.ceiling > 0.8 * self._highest_ceiling

    @staticmethod
    def _take_out_lift(source: Source, cells: Floats) -> Floats | None:
        """Subtract from the cells, and return, the rise in their mean that comes from noise being cut at black."""
        if not source.sensor.cut_at_black:
            return None
        spread = float(np.sqrt(source.noise.read_variance))
        # Fits E[max(x, 0)] - E[x] for Poisson-Gaussian x, as a function of the mean that is observed.
        scale = spread / 2.3 + 0.9 * source.noise.shot
        level = np.stack([cv2.blur(plane, (5, 5)) for plane in cells[:3]])
        lift = np.float32(0.4 * spread) * np.exp(np.clip((np.float32(0.4 * spread) - level) / np.float32(scale), -20, 0.5))
        cells[:3] -= lift
        return lift

    def _join(self, source: Source, cells: Floats, lift: Floats | None, weight: Floats, blur_px2: float) -> None:
        constants = np.array([source.noise.shot, source.noise.read_variance, blur_px2, source.ceiling], np.float32)
        lifts = _NO_LIFT if lift is None else _flat(lift)
        _join(_flat(self.state), _flat(cells), lifts, weight.ravel(), constants)


_NO_LIFT = np.empty((0, 0), np.float32)


def _flat(planes: Floats) -> Floats:
    return planes.reshape(len(planes), -1)


@helper
def _ramp(value: np.float32, start: float, end: float) -> np.float32:
    t = min(max((value - np.float32(start)) * np.float32(1 / (end - start)), np.float32(0)), np.float32(1))
    return t * t * (np.float32(3) - t - t)


@kernel
def _fade(peak: Floats, least: np.float32, weight: Floats) -> None:
    for i in range(len(peak)):
        weight[i] = max(np.float32(1) - _ramp(peak[i], _FADE_FROM, _FADE_TO), least)


@kernel
def _compare(state: Floats, cells: Floats, noise: Floats, out: Floats) -> None:
    """Fill planes of the difference per colour in units of its noise, their mean square, and the shortfall."""
    zero, one, shot, read = np.float32(0), np.float32(1), noise[0], noise[1]
    for colour in range(3):
        ours, theirs, z, factor = cells[colour], state[colour], out[colour], np.float32(_CELL_VARIANCE[colour])
        for i in range(len(z)):
            delta = ours[i] - theirs[i]
            # A clipped value is only a lower bound, on either side.
            delta -= state[CLIPPED, i] * max(delta, zero) + (min(delta, zero) if cells[3, i] > _CLIPPED_FROM else zero)
            level = max(min(ours[i], theirs[i]) + abs(delta) * np.float32(0.5), zero)
            z[i] = delta / np.sqrt(factor * ((shot + state[SHOT, i]) * level + read + state[READ, i]))
    for i in range(out.shape[1]):
        out[3, i] = (out[0, i] * out[0, i] + out[1, i] * out[1, i] + out[2, i] * out[2, i]) * np.float32(1 / 3)
    for i in range(out.shape[1]):
        known, seen = state[0, i] + state[1, i] + state[2, i], cells[0, i] + cells[1, i] + cells[2, i]
        out[4, i] = state[CLIPPED, i] * max(one - seen / max(known, np.float32(1e-6)), zero)


@kernel
def _excess(near: Floats, wide: Floats, t: Floats, out: Floats) -> None:
    """Estimate the squared disagreement beyond noise, in units of the noise of a cell's difference."""
    third, zero = np.float32(1 / 3), np.float32(0)
    k0, k1, k2, k3 = t[1], t[2], t[3], t[4]
    for i in range(len(out)):
        near_mean = (near[0, i] ** 2 + near[1, i] ** 2 + near[2, i] ** 2) * third
        wide_mean = (wide[0, i] ** 2 + wide[1, i] ** 2 + wide[2, i] ** 2) * third
        a = max(near_mean - k0 * np.float32(0.2), near[3, i] - k1 * np.float32(1.5))
        b = max(wide_mean - k2 * np.float32(0.05), wide[3, i] - k3 * np.float32(0.6))
        out[i] = max(max(a, b), zero)


@kernel
def _weigh(state: Floats, cells: Floats, planes: Floats, settings: Floats, weight: Floats, trust: Floats) -> None:
    zero, one = np.float32(0), np.float32(1)
    shot, read, reference_shot, reference_read, blur, shortest, gain = settings[0], settings[1], settings[2], settings[3], settings[4], settings[5], settings[6]
    for i in range(len(weight)):
        level = max((state[0, i] + state[1, i] + state[2, i]) * np.float32(1 / 3), zero)
        variance = shot * level + read
        ghost = planes[0, i] * np.float32(0.3) * (variance + state[SHOT, i] * level + state[READ, i])
        # The Laplacian of green cells has about twice the variance of one sample.
        softness = blur * max(planes[1, i] - np.float32(3) * variance, zero)
        error = variance + gain * (ghost + softness) * (one - state[CLIPPED, i])
        # What is much darker than a clipped mean has moved there. Beyond its edge a frame only fills clipped areas.
        kept = (one - _ramp(planes[2, i], 0.1, 0.3)) * max(cells[4, i], state[CLIPPED, i] * np.float32(0.2))
        unclipped = max(one - _ramp(cells[3, i], _FADE_FROM, _FADE_TO), shortest)
        trust[i] = kept * variance / error
        weight[i] = planes[3, i] * unclipped * kept * (reference_shot * level + reference_read) / error


@kernel
def _join(state: Floats, cells: Floats, lift: Floats, weight: Floats, constants: Floats) -> None:
    share, one = np.empty(len(weight), np.float32), np.float32(1)
    for i in range(len(weight)):
        state[WEIGHT, i] += weight[i]
        share[i] = weight[i] / state[WEIGHT, i]
    for plane in range(3 + len(lift)):
        mean, values = (state[plane], cells[plane]) if plane < 3 else (state[LIFT + plane - 3], lift[plane - 3])
        for i in range(len(share)):
            mean[i] += share[i] * (values[i] - mean[i])
    for plane in range(2):
        mean, value = state[SHOT + plane], constants[plane]
        for i in range(len(share)):
            mean[i] = (one - share[i]) ** 2 * mean[i] + share[i] ** 2 * value
    for plane in range(2):
        mean, value = state[CEILING if plane else BLUR], constants[2 + plane]
        for i in range(len(share)):
            mean[i] += share[i] * (value - mean[i])
    mean, peak = state[CLIPPED], cells[3]
    for i in range(len(share)):
        mean[i] += share[i] * (np.float32(peak[i] > np.float32(_CLIPPED_FROM)) - mean[i])
