"""Restoration by a network: demosaicking, denoising, deblurring and ghost removal at once."""

import numpy as np

from burstfuse.merge.tile import MergedTile
from burstfuse.restore.features import encode
from burstfuse.restore.network import Network
from burstfuse.restore.polish import polished
from burstfuse.restore.roots import from_roots
from burstfuse.runtime.arrays import Floats

_MEAN_PX = 16


def restore(tile: MergedTile, gains: Floats, network: Network, grain: float = 0.0) -> Floats:
    """Return a tile's (3, H, W) camera RGB."""
    features = encode(tile, gains)
    channels = features.channels
    (_, rows, columns), multiple = channels.shape, network.tiling.cell_multiple
    if rows % multiple or columns % multiple:
        channels = np.pad(channels, ((0, 0), (0, -rows % multiple), (0, -columns % multiple)))
    estimate = polished(features.corrected(np.ascontiguousarray(network.run(channels))), features.roots.variance)
    return from_roots(estimate, features.roots, _MEAN_PX, grain)
