"""From light to counts."""

import numpy as np

from burstfuse.arrays import Array, Floats
from burstfuse.cfa import parse_cfa, tile_pattern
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

    def expose(self, light: Floats, rng: np.random.Generator) -> Array:
        """Return (layers, H, W) counts for (H, W, 3) light in signal units.

        signal = shot * Poisson(light / shot) + Normal(0, read_variance) + fixed pattern, then clipped and rounded.
        """
        spec, noise = self.spec, self.spec.noise
        signal = np.clip(light.take(self._picks), 0, 1.5 * spec.clip)
        variance: Array | float = noise.read_variance
        if noise.shot:
            # Above a hundred electrons Poisson is as good as normal, which is far quicker to draw.
            few = signal < 100 * noise.shot
            variance = variance + noise.shot * signal * ~few
            signal[few] = rng.poisson(signal[few] / noise.shot) * noise.shot
        signal += variance**0.5 * rng.standard_normal(signal.shape, np.float32) + self._offset
        signal.flat[self._bad] = self._stuck_at
        counts = np.maximum(np.minimum(signal, spec.clip) * (spec.white_dn - spec.black_dn) + spec.black_dn, 0)
        return counts.astype(np.float32) if spec.white_dn == 1 else np.rint(counts).astype(np.uint16)
