"""What a merge hands to the renderers and writers."""

from dataclasses import dataclass

from burstfuse.core.burst import Camera
from burstfuse.core.grid import Grid
from burstfuse.core.tiles import Box
from burstfuse.runtime.arrays import Array, Floats


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class Result:
    """Merged radiance, and what it takes to show it.

    Attributes:
        camera_rgb: (3, H, W) radiance, not white-balanced, cropped or turned. 1 is the reference frame's white level.
        grid: Where those pixels lie on the sensor.
        camera: The reference frame's. Its crops are in sensor pixels.
        cfa: The sensor's colour filters, from the sensor's first pixel.
        headroom: The radiance at which the shortest frame clips. It depends on the exposures, never on the scene.
    """

    camera_rgb: Floats
    grid: Grid
    camera: Camera
    cfa: Array
    headroom: float

    def __post_init__(self) -> None:
        if self.camera_rgb.shape != (3, *self.grid.shape):
            raise ValueError(f"camera_rgb {self.camera_rgb.shape} does not fill {self.grid}")

    @property
    def shown(self) -> Box:
        """The pixels of `camera_rgb` that a picture shows."""
        return self.grid.pixels_of(self.camera.shown(self.grid.sensor_shape))
