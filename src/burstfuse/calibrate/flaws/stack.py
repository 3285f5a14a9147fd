"""The mean of frames as they lie on the sensor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from burstfuse.calibrate.clipping import UNSAFE_FROM
from burstfuse.calibrate.flaws.correction import Lines, correct_lines
from burstfuse.calibrate.noise import NoiseModel
from burstfuse.calibrate.sensor import Sensor
from burstfuse.core.burst import Frame
from burstfuse.core.cfa import tile_pattern
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import kernel

PAD_PERIODS = 3
_STRIP_LINES = 512


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Stack:
    """The mean signal of mosaics of one exposure.

    Attributes:
        padded: With `PAD_PERIODS` periods on every side, copied from further in so that the pattern runs on.
        noise: Of the mean.
        ceiling: The signal from which a sample may be clipped.
    """

    padded: Floats
    period: int
    noise: NoiseModel
    ceiling: float
    sensor: Sensor

    @property
    def signal(self) -> Floats:
        pad = PAD_PERIODS * self.period
        return self.padded[pad:-pad, pad:-pad]

    def correct(self, lines: Lines, axis: int) -> None:
        """Take a pattern out in place, so that it does not pass for other flaws."""
        if len(lines.offsets) or len(lines.gain_errors):
            pad = PAD_PERIODS * self.period
            correct_lines(lines, axis, self.padded, (-pad, -pad), 1.0)
            _fill_padding(self.padded, self.period)

    def strips(self, axis: int) -> tuple[Floats, Array]:
        """Return evenly spread (S, 2 periods, length) strips that cross every line of an axis, and where each starts.

        Along a strip, the index is the row for axis 0, and the column for axis 1.
        """
        lines, depth = self.signal if axis else self.signal.T, 2 * self.period
        count = len(lines) // depth
        starts = np.unique(np.linspace(0, count - 1, min(count, _STRIP_LINES // depth)).astype(int)) * depth
        picks = (starts[:, None] + np.arange(depth)).ravel() + PAD_PERIODS * self.period
        inner = slice(PAD_PERIODS * self.period, -PAD_PERIODS * self.period)
        strips = self.padded[picks, inner] if axis else self.padded.take(picks, 1)[inner].T
        return np.ascontiguousarray(strips).reshape(len(starts), depth, -1), starts


def stack_frames(frames: Sequence[Frame], sensor: Sensor) -> Stack:
    (height, width), period, count = frames[0].shape, frames[0].period, len(frames)
    pad = PAD_PERIODS * period
    padded = np.empty((height + 2 * pad, width + 2 * pad), np.float32)
    for index, frame in enumerate(frames):
        black = np.ascontiguousarray(tile_pattern(frame.black_dn, period, width)[0])
        with frame.reading() as samples:
            _add(samples[0], black, np.float32(1 / (frame.range_dn * count)), pad, index == 0, padded)
    _fill_padding(padded, period)
    noise = NoiseModel(shot=sensor.noise.shot / count, read_variance=sensor.noise.read_variance / count)
    ceiling = UNSAFE_FROM * float(sensor.clip.min())
    return Stack(padded=padded, period=period, noise=noise, ceiling=ceiling, sensor=sensor)


def _fill_padding(padded: Floats, period: int) -> None:
    pad, reach = PAD_PERIODS * period, (PAD_PERIODS + 1) * period
    for lines in (padded, padded.T):
        lines[:pad], lines[-pad:] = lines[reach : reach + pad], lines[-pad - reach : -reach]


@kernel
def _add(samples: Array, black: Floats, gain: np.float32, pad: int, is_first: bool, padded: Floats) -> None:
    """Add (counts - black) * gain to the inside of the stack, which the first frame fills."""
    for y in range(len(samples)):
        sums, row, row_black = padded[pad + y, pad:], samples[y], black[y % len(black)]
        if is_first:  # Reading new memory before writing it would fault each page in twice.
            for x in range(len(row)):
                sums[x] = 0
        for x in range(len(row)):
            sums[x] += (np.float32(row[x]) - row_black[x]) * gain
