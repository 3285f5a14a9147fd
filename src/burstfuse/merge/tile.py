"""A part of the image, merged and not yet restored."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from burstfuse.align.view import View
from burstfuse.calibrate.sensor import Sensor
from burstfuse.core.grid import Grid
from burstfuse.merge.usage import Tally
from burstfuse.runtime.arrays import Floats


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class MergedTile:
    """Radiance in camera RGB, before white balance, in the reference's geometry.

    The sums and weights lie on `grid`. The other planes have a value for each cell of the sensor.

    Attributes:
        sums: (3, H, W), the weighted sum of each colour's samples.
        weights: (3, H, W). A pixel's weights add up to `weight` for a mosaic, and are each that for linear RGB.
        weight: The sum of the frames' weights.
        level: The mean radiance of the three colours.
        shot, read_variance: The noise model of the weighted mean of the frames.
        blur_px2: The mean blur beyond the reference's.
        clipped: The share of the weight that clipped frames have.
        ceiling: The radiance at which their green clips.
        reference: The reference frame alone, whose sensor is `reference_sensor`.
        deghost: How strictly the frames were held to the reference; usually 1.
        tally: What each frame gave.
    """

    grid: Grid
    sums: Floats
    weights: Floats
    weight: Floats
    level: Floats
    shot: Floats
    read_variance: Floats
    blur_px2: Floats
    clipped: Floats
    ceiling: Floats
    reference: View
    reference_sensor: Sensor
    deghost: float
    tally: Tally

    @property
    def is_mosaic(self) -> bool:
        return len(self.reference.radiance) == 1

    def noisier(self, factor: float) -> MergedTile:
        """Return this tile as if its noise had `factor` times the variance."""
        return replace(self, shot=self.shot * np.float32(factor), read_variance=self.read_variance * np.float32(factor))


class Restored(NamedTuple):
    """A tile's (3, H, W) camera RGB, what each frame gave to it, and the same at twice the size if that is wanted."""

    camera_rgb: Floats
    tally: Tally
    doubled: Floats | None = None
