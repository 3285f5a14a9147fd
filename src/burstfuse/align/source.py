"""A frame that is ready to be merged."""

from dataclasses import dataclass

from burstfuse.align.motion import Motion
from burstfuse.calibrate.flaws.correction import Flaws
from burstfuse.calibrate.noise import NoiseModel
from burstfuse.calibrate.sensor import Sensor
from burstfuse.core.burst import Frame


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Source:
    """Exposure, motion and blur are relative to the reference."""

    frame: Frame
    sensor: Sensor
    exposure: float
    motion: Motion
    blur_px2: float
    flaws: Flaws

    @property
    def noise(self) -> NoiseModel:
        """The frame's noise in units of radiance."""
        return self.sensor.noise.divided_by(self.exposure)

    @property
    def ceiling(self) -> float:
        """The radiance at which green clips."""
        return float(self.sensor.clip[1]) / self.exposure
