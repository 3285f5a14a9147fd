"""Between the upright, cropped picture that a viewer shows and the sensor on which regions are merged."""

from typing import NamedTuple

import numpy as np

from burstfuse.core.burst import Camera
from burstfuse.core.grid import Area
from burstfuse.core.tiles import Box
from burstfuse.errors import InputError
from burstfuse.render.orientation import upright
from burstfuse.runtime.arrays import Array


class View(NamedTuple):
    """A part of the upright picture, in shares of its width and height."""

    left: float
    top: float
    right: float
    bottom: float


def picture_size(camera: Camera, sensor_shape: tuple[int, int]) -> tuple[int, int]:
    """Return the upright picture's width and height, in square pixels."""
    sides = np.multiply(camera.shown(sensor_shape)[2:], camera.scale)
    width, height = np.rint(np.abs(_axes(camera)[1]) @ sides).astype(int).tolist()
    return width, height


def view_of(area: Area, camera: Camera, sensor_shape: tuple[int, int]) -> View:
    shown, (corner, axes) = camera.shown(sensor_shape), _axes(camera)
    start = np.subtract(area[:2], shown[:2])
    shares = np.array([start, start + area[2:]]) / shown[2:]
    return View(*np.sort((shares - corner) @ axes.T, 0).ravel().tolist())


def region_of(view: View, camera: Camera, sensor_shape: tuple[int, int]) -> Box:
    """Return the smallest box of the sensor that holds a view."""
    if not (0 <= view.left < view.right <= 1 and 0 <= view.top < view.bottom <= 1):
        raise InputError(f"{view} is empty or leaves the picture; give rising shares from 0 to 1.")
    shown, (corner, axes) = camera.shown(sensor_shape), _axes(camera)
    edges = (np.sort(corner + np.reshape(view, (2, 2)) @ axes, 0) * shown[2:]).round(6)
    start = np.minimum(np.floor(edges[0]), np.subtract(shown[2:], 1))
    return Box(*map(int, (*(start + shown[:2]), *np.maximum(np.ceil(edges[1]) - start, 1))))


def _axes(camera: Camera) -> tuple[Array, Array]:
    """Return the picture's top left corner, and its ways to the right and down, as (y, x) shares of the sensor."""
    corners = upright(np.indices((2, 2)).transpose(1, 2, 0), camera.orientation)
    return corners[0, 0], np.array([corners[0, 1], corners[1, 0]]) - corners[0, 0]
