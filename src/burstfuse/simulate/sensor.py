"""From light to counts."""

import numpy as np

from burstfuse.core.cfa import parse_cfa, tile_pattern
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.simulate.fields import waves
from burstfuse.simulate.settings import SensorSpec


class VirtualSensor:
    """One sensor, whose flaws stay where they are from frame to frame."""

    def __init__(self, spec: SensorSpec, shape: tuple[int, int], rng: np.random.Generator) -> None:
        self.spec = spec
        self.cfa = parse_cfa(spec.cfa)
        colours = tile_pattern(self.cfa, *shape)
        self._picks = 3 * np.arange(shape[0] * shape[1]).reshape(shape) + colours
        self._offset: Array | float = 0.0
        if spec.fixed_pattern:
            parts = (rng.standard_normal(size, np.float32) for size in ((shape[0], 1), shape[1], shape))
            self._offset = spec.fixed_pattern * spec.noise.read_variance**0.5 * sum(parts)
        self._bad = rng.integers(0, colours.size, rng.binomial(colours.size, spec.bad_pixels))
        self._stuck_at = spec.clip * (rng.random(len(self._bad)) < 0.7)
        self._dead = np.zeros(colours.shape, bool)
        for y, x, height, width in rng.integers((0, 0, 1, 2), (*shape, 4, 4), (spec.bad_clusters, 4)):
            self._dead[:, y : y + height, x : x + width] = True
        for y, x in rng.integers(0, (shape[0] // 2, shape[1]), (spec.bad_columns, 2)):
            self._dead[:, y:, x] = True
        self._gain = np.ones(colours.shape, np.float32)
        self._gain[:, ::2] += spec.green_imbalance / 2 * (colours[:, ::2] == 1)
        self._gain[:, 1::2] -= spec.green_imbalance / 2 * (colours[:, 1::2] == 1)
        self._gain[:, 5::12, ::2] *= 1 + spec.autofocus_gain
        self._full: Array | float = spec.clip
        if spec.clip_spread:
            varying = rng.standard_normal(shape) + rng.standard_normal(shape[1]) + waves(rng, shape, max(shape))
            self._full = np.minimum(spec.clip * (1 + spec.clip_spread * varying), 1)

    def expose(self, light: Floats, rng: np.random.Generator) -> Array:
        """Return (layers, H, W) counts for (H, W, 3) light in signal units.

        signal = shot * Poisson(gain * light / shot) + Normal(0, read_variance) + offsets, then clipped and rounded.
        """
        spec, noise = self.spec, self.spec.noise
        signal = np.clip(light.take(self._picks) * self._gain, 0, 1.5 * spec.clip)
        variance: Array | float = noise.read_variance
        if noise.shot:
            # Above a hundred electrons Poisson is as good as normal, which is far quicker to draw.
            few = signal < 100 * noise.shot
            variance = variance + noise.shot * signal * ~few
            signal[few] = rng.poisson(signal[few] / noise.shot) * noise.shot
        signal += variance**0.5 * rng.standard_normal(signal.shape, np.float32) + self._offset
        signal.flat[self._bad] = self._stuck_at
        signal[self._dead] = 0
        signal = np.clip(signal + spec.black_error, spec.floor, self._full)
        counts = signal * (spec.white_dn - spec.black_dn) + spec.black_dn
        if not (spec.negative and spec.white_dn == 1):
            counts = np.maximum(counts, 0)
        return counts.astype(np.float32) if spec.white_dn == 1 else np.rint(counts).astype(np.uint16)
