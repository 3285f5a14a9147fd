"""The second pass over one tile."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from burstfuse.align.source import Source
from burstfuse.core.tiles import Box
from burstfuse.merge.tile import MergedTile, Restored
from burstfuse.refine.estimate import Estimate, padded
from burstfuse.refine.features import Domain, Features, encode, mean_residuals
from burstfuse.refine.residuals import Residuals
from burstfuse.restore.network import Network
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import box_mean

# The correction fades in as the light goes from the first of these multiples of the merge's noise to the second.
_FAINT_SIGMAS, _CLEAR_SIGMAS = 0.7, 2.5


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class SecondPass:
    """What all tiles of a burst share.

    Attributes:
        grain: The share of the samples' noise to put back, in brightness alone.
    """

    sources: Sequence[Source]
    domain: Domain
    network: Network
    scale: int = 1
    grain: float = 0.0

    def refine(self, tile: MergedTile, camera_rgb: Floats) -> Restored:
        """Correct the first pass's (3, H, W) restoration of a tile."""
        features, residuals = examine(self.sources, tile, camera_rgb, self.domain)
        answer, (_, height, width) = self.network.run(features.channels), camera_rgb.shape
        features = replace(features, unit=features.unit * padded(_above_noise(tile) * _off_the_edge(tile)))

        def developed(scale: int) -> Floats:
            rgb = self.domain.radiance(features.corrected(answer, scale))[:, : scale * height, : scale * width]
            if self.grain:
                grain = np.float32(self.grain) * mean_residuals(residuals)[:height, :width]
                rgb += cv2.resize(grain, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC) / self.domain.gains
            return np.ascontiguousarray(rgb)

        return Restored(developed(1), residuals.tally, developed(2) if self.scale == 2 else None)


def examine(
    sources: Sequence[Source], tile: MergedTile, camera_rgb: Floats, domain: Domain
) -> tuple[Features, Residuals]:
    """Compare every sample with a tile's restoration, and return what the network reads of that."""
    estimate, box = Estimate.of(tile, camera_rgb, domain.knee_root**2), Box(*tile.grid.origin, *tile.grid.shape)
    residuals = Residuals(sources, box, tile.reference, estimate, tile.deghost)
    return encode(tile, estimate, residuals, domain), residuals


def _above_noise(tile: MergedTile) -> Floats:
    """Return each cell's share of the correction. Light below the noise has no detail to give, and would be lifted."""
    level = np.maximum(box_mean(tile.level, 5), 0)
    sigmas = level / np.sqrt(tile.shot * level + tile.read_variance)
    return np.clip((sigmas - _FAINT_SIGMAS) / (_CLEAR_SIGMAS - _FAINT_SIGMAS), 0, 1)


def _off_the_edge(tile: MergedTile) -> Array:
    """Return whether each cell has others all round. At the frame's edge, half of a prediction is a mirror image."""
    axes = zip(tile.grid.origin, tile.level.shape, tile.grid.sensor_shape, strict=True)
    down, across = (np.isin(start // 2 + np.arange(count), (0, (side - 1) // 2)) for start, count, side in axes)
    return ~(down[:, None] | across)
