"""What a merge hands to the renderers and writers."""

from dataclasses import dataclass
from typing import NamedTuple

from burstfuse.core.burst import Camera
from burstfuse.core.grid import Grid
from burstfuse.core.tiles import Box
from burstfuse.runtime.arrays import Array, Floats


class Capture(NamedTuple):
    """What finishing needs to know of how a result was shot.

    Attributes:
        baseline_ev: The stops by which the camera asks for its files to be brightened.
        longest: The longest frame's exposure over the reference's.
        white_nits: The scene's candelas per square metre at a radiance of 1, if the files tell.
        shot, read_variance: The luminance's noise after merging and before restoration, as in a noise model.
    """

    baseline_ev: float = 0.0
    longest: float = 1.0
    white_nits: float | None = None
    shot: float = 0.0
    read_variance: float = 0.0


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
    def capture(self) -> Capture:
        return Capture(baseline_ev=self.camera.baseline_ev)

    @property
    def shown(self) -> Box:
        """The pixels of `camera_rgb` that a picture shows."""
        return self.grid.pixels_of(self.camera.shown(self.grid.sensor_shape))
