"""Tiles from a sensor without colour filters, which have nothing to demosaic."""

from dataclasses import replace

import numpy as np

from burstfuse.core.cfa import LINEAR, tile_pattern
from burstfuse.merge.tile import MergedTile

# Restoration takes the three colours' noise for independent, and averages them. Here they are one and the same.
_SHARED_NOISE = 3.0


def as_grey_rgb(tile: MergedTile) -> MergedTile:
    """Return a tile that was merged as a Bayer mosaic of a grey world as one of three equal, complete colours."""
    view, sensor = tile.reference, tile.reference_sensor
    colours = np.ascontiguousarray(tile_pattern(LINEAR, *view.radiance.shape[1:]))
    noise = replace(
        sensor.noise, shot=sensor.noise.shot * _SHARED_NOISE, read_variance=sensor.noise.read_variance * _SHARED_NOISE
    )
    return replace(
        tile.noisier(_SHARED_NOISE),
        sums=tile.sums.sum(0, keepdims=True).repeat(3, 0),
        weights=tile.weights.sum(0, keepdims=True).repeat(3, 0),
        reference=replace(view, radiance=view.radiance.repeat(3, 0), colours=colours),
        reference_sensor=replace(sensor, noise=noise),
    )
