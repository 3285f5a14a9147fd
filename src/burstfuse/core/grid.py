"""Where an image's pixels lie on the sensor."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from burstfuse.core.tiles import Box
from burstfuse.runtime.arrays import Array


class Area(NamedTuple):
    """A rectangle in sensor pixels from the sensor's corner. Its edges need not lie between pixels."""

    top: float
    left: float
    height: float
    width: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Grid:
    """Pixel (y, x) covers a square of 1 / scale sensor pixels a side, whose corner is at origin + (y, x) / scale.

    Attributes:
        origin: (y, x), in sensor pixels.
        shape: The image's height and width.
        scale: The image's pixels for each sensor pixel, along either axis.
        sensor_shape: The frames' height and width.

    >>> grid = Grid(origin=(10, 20), shape=(8, 8), scale=2, sensor_shape=(100, 100))
    >>> grid.area
    Area(top=10.0, left=20.0, height=4.0, width=4.0)
    >>> grid.pixels_of(Area(0, 21, 12, 50))
    Box(top=0, left=2, height=4, width=6)
    """

    origin: tuple[int, int] = (0, 0)
    shape: tuple[int, int]
    scale: float = 1
    sensor_shape: tuple[int, int]

    @classmethod
    def over(cls, box: Box, sensor_shape: tuple[int, int], scale: float = 1) -> Grid:
        """Return the grid of the whole pixels that fit into a box of the sensor."""
        height, width = (int(round(side * scale, 6)) for side in (box.height, box.width))
        return cls(origin=(box.top, box.left), shape=(height, width), scale=scale, sensor_shape=sensor_shape)

    @property
    def box(self) -> Box:
        """All its pixels."""
        return Box(0, 0, *self.shape)

    @property
    def area(self) -> Area:
        return self.area_of(self.box)

    def area_of(self, box: Box) -> Area:
        """Return the part of the sensor that some of its pixels cover."""
        top, left, height, width = (value / self.scale for value in box)
        return Area(self.origin[0] + top, self.origin[1] + left, height, width)

    def pixels_of(self, area: Area | Box) -> Box:
        """Return its pixels within a part of the sensor; if there are none, the nearest."""
        corner = np.subtract(area[:2], self.origin)
        start = np.clip(np.rint(corner * self.scale), 0, np.subtract(self.shape, 1))
        stop = np.clip(np.rint((corner + area[2:]) * self.scale), start + 1, self.shape)
        return Box(*map(int, (*start, *(stop - start))))

    def centres(self, box: Box) -> tuple[Array, Array]:
        """Return the rows' y and the columns' x of a box on the sensor, where (0, 0) is its first pixel's centre."""
        y, x = (
            (np.arange(span.start, span.stop) + 0.5) / self.scale - 0.5 + start
            for span, start in zip(box.slices, self.origin, strict=True)
        )
        return y, x

    def index_of(self, places: Array, axis: int) -> Array:
        """Undo `centres` along one axis."""
        return places * self.scale + ((0.5 - self.origin[axis]) * self.scale - 0.5)
