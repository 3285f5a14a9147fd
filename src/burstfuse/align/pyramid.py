"""Grey pyramids of two frames, made comparable: equal brightness, equal clipping and even noise."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from burstfuse.align.cells import GREEN
from burstfuse.calibrate.clipping import UNSAFE_FROM
from burstfuse.calibrate.sensor import Sensor
from burstfuse.core.burst import Frame
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import mirrored
from burstfuse.runtime.jit import kernel

PATCH = 8
_SMALLEST_SIDE = 48
NO_CEILING = 1e30
_NEARLY_CLIPPED = 0.65  # Grey is still this dark where only green has clipped.
MUCH_SHORTER = 0.8  # An exposure under this share of another is a step of a bracket, and not a drifting shutter.


class Level(NamedTuple):
    """Two images whose difference would have unit noise at the sensor's resolution.

    Attributes:
        scale: Sensor pixels per pixel.
        noise: The variance of their difference at this scale.
        gradient_noise: The variance of a central difference of their best blend.
        share: The moving image's weight in that blend.
    """

    fixed: Floats
    moving: Floats
    scale: int
    noise: float
    gradient_noise: float
    share: float

    @property
    def nodes(self) -> tuple[int, int]:
        return -(-self.fixed.shape[0] // PATCH), -(-self.fixed.shape[1] // PATCH)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Pair:
    """Levels from half resolution down to a thumbnail.

    Attributes:
        bright: The value above which the fixed image is clipped or nearly so, if the moving frame reaches higher.
    """

    levels: tuple[Level, ...]
    bright: float | None


def build_pair(fixed: Frame, fixed_sensor: Sensor, moving: Frame, moving_sensor: Sensor, ratio: float) -> Pair:
    """Build the pyramids. `ratio` is the moving frame's exposure over the fixed frame's."""
    # Cutting both at the lower saturation makes clipped areas match, and their outlines useful.
    ceiling = UNSAFE_FROM * min(float(fixed_sensor.clip[GREEN]), float(moving_sensor.clip[GREEN]) / ratio)
    fixed_noise, moving_noise = fixed_sensor.noise, moving_sensor.noise.divided_by(ratio)
    shot = fixed_noise.shot + moving_noise.shot
    read_variance = fixed_noise.read_variance + moving_noise.read_variance
    images = []
    for frame, exposure in ((fixed, 1.0), (moving, ratio)):
        black, unit = float(frame.black_dn.mean()), frame.range_dn * exposure
        with frame.reading() as samples:
            grey = halve(samples[len(samples) // 2], black + ceiling * unit)
        if frame.period == 6:  # What is left of X-Trans repeats every three pixels.
            grey = cv2.blur(grey, (3, 3))
        _stabilise(grey.ravel(), np.float32(black), np.float32(1 / unit), np.float32(shot), np.float32(read_variance))
        images.append(grey)

    typical = 0.1 * ceiling
    share = float(fixed_noise.variance(typical) / (shot * typical + read_variance))
    levels: list[Level] = []
    while not levels or min(images[0].shape) >= 2 * _SMALLEST_SIDE:
        if levels:
            images = [halve(image) for image in images]
        scale, (energy, slope_energy) = 2 << len(levels), _energies(fixed.period, len(levels))
        gradient_noise = share * (1 - share) * energy * slope_energy
        levels.append(
            Level(
                fixed=images[0],
                moving=images[1],
                scale=scale,
                noise=energy**2,
                gradient_noise=gradient_noise,
                share=share,
            )
        )
    bright = np.array([_NEARLY_CLIPPED * ceiling], np.float32)
    _stabilise(bright, np.float32(0), np.float32(1), np.float32(shot), np.float32(read_variance))
    return Pair(levels=tuple(levels), bright=float(bright[0]) if ratio < MUCH_SHORTER else None)


@cache
def _energies(period: int, depth: int) -> tuple[float, float]:
    """Return the sums of the squared taps, along one axis, that give a level's pixel and its central difference."""
    taps = np.array([1, 3, 3, 1]) / 8
    response = np.convolve(taps, [1 / 3, 0, 1 / 3, 0, 1 / 3]) if period == 6 else taps
    for level in range(1, depth + 1):
        response = np.convolve(response, np.kron(taps, np.arange(1 << level) == 0))
    slope = np.convolve(response, np.kron([0.5, 0, -0.5], np.arange(2 << depth) == 0))
    return float(response @ response), float(slope @ slope)


def halve(image: Array, ceiling: float = NO_CEILING) -> Floats:
    """Cut at `ceiling`, filter by (1, 3, 3, 1) and keep every second pixel. That also turns Bayer into grey."""
    half = np.empty(((image.shape[0] + 1) // 2, (image.shape[1] + 1) // 2), np.float32)
    halve_into(image, np.float32(ceiling), half)
    return half


@kernel
def halve_into(image: Array, ceiling: np.float32, half: Floats) -> None:
    """Filter four rows into one line, and that into a row of `half`."""
    height, width = image.shape
    three, line = np.float32(3), np.empty(width + 3, np.float32)
    inner = line[1:]
    for y in range(half.shape[0]):
        # Mirrored about the edge pixel, which keeps the pattern's phase.
        a, b = image[mirrored(2 * y - 1, height)], image[2 * y]
        c, d = image[mirrored(2 * y + 1, height)], image[mirrored(2 * y + 2, height)]
        for x in range(width):
            outer = min(np.float32(a[x]), ceiling) + min(np.float32(d[x]), ceiling)
            inner[x] = outer + three * (min(np.float32(b[x]), ceiling) + min(np.float32(c[x]), ceiling))
        line[0], line[width + 1], line[width + 2] = line[2], line[width - 1], line[width - 2]
        row = half[y]
        for x in range(len(row)):
            row[x] = (line[2 * x] + line[2 * x + 3] + three * (line[2 * x + 1] + line[2 * x + 2])) * np.float32(1 / 64)


@kernel
def _stabilise(values: Floats, black: np.float32, gain: np.float32, shot: np.float32, read: np.float32) -> None:
    """The generalised Anscombe transform, written so that it also holds without shot noise and below black."""
    for index in range(len(values)):
        value = (values[index] - black) * gain
        values[index] = (value + value) / (np.sqrt(shot * max(value, np.float32(0)) + read) + np.sqrt(read))
