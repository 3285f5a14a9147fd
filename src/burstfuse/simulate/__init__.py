"""A virtual camera: bursts with a known answer, for tests, the demo and training."""

from burstfuse.simulate.camera import Simulation, shoot
from burstfuse.simulate.controls import Controls
from burstfuse.simulate.settings import Handling, Optics, SensorSpec, Shoot

__all__ = ["Controls", "Handling", "Optics", "SensorSpec", "Shoot", "Simulation", "shoot"]
