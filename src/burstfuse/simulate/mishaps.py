"""What spoils a single frame."""

import numpy as np

from burstfuse.runtime.arrays import Array, Floats
from burstfuse.simulate.fields import waves
from burstfuse.simulate.settings import Mishap


def spoil_light(light: Floats, mishap: Mishap | None, rng: np.random.Generator) -> Floats:
    """Return (H, W, 3) light under a flash, or under a flickering lamp as a rolling shutter sees it."""
    shape = light.shape[0], light.shape[1]
    if mishap == "flash":
        return light * (1 + 2 * np.clip(0.5 + waves(rng, shape, max(shape) / 3), 0, 1))[..., None]
    if mishap == "flicker":
        wave = np.sin(np.linspace(0, rng.uniform(15, 40), shape[0]))
        return light * (1 + 0.25 * wave[:, None, None]).astype(np.float32)
    return light


def spoil_file(counts: Array, mishap: Mishap | None, white_dn: float, rng: np.random.Generator) -> Array:
    """Fill the last rows of (layers, H, W) counts, in place, as a bad copy would."""
    if mishap in ("garbage", "blank"):
        rows = counts[:, int(counts.shape[1] * rng.uniform(0.7, 0.95)) :]
        rows[:] = white_dn * rng.random(rows.shape) * (mishap == "garbage")
    return counts
