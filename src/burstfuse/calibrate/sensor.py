"""Everything that can be measured about a frame's sensor without aligning it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from burstfuse.calibrate.clipping import estimate_clipping
from burstfuse.calibrate.floor import Floor, Lift, find_floor, tabulate_lift
from burstfuse.calibrate.noise import NoiseModel, developed_noise, fit_noise, measure_blocks
from burstfuse.calibrate.saturation import WIDEST_SPREAD, BrightBlocks
from burstfuse.core.burst import Burst, Frame
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.parallel import parallel_map


@dataclass(frozen=True, kw_only=True, eq=False)
class Sensor:
    """The sensor at one ISO.

    Attributes:
        clip: (3,), the signal at which each colour starts to saturate.
        floor: Where the camera cuts off noise near black, if it does.
        black_error: (3,), the signal that each colour has without light. It is 0 if the stated black level is right.
    """

    clip: Floats
    noise: NoiseModel
    floor: Floor | None
    black_error: Floats = field(default_factory=lambda: np.zeros(3, np.float32))

    @cached_property
    def lift(self) -> Lift | None:
        """By how much the floor raises means, as they are before `black_error` is taken off."""
        noise = self.noise
        return self.floor and tabulate_lift(self.floor, noise.shot, noise.read_variance, float(self.black_error.min()))


def measure_sensors(burst: Burst) -> list[Sensor]:
    """Return each frame's sensor. Frames at one ISO share a measurement."""
    groups: dict[tuple[float | None, float], list[Frame]] = {}
    for frame in burst.frames:
        groups.setdefault((frame.iso, frame.white_dn), []).append(frame)
    sensors = dict(zip(groups, parallel_map(_measure, groups.values()), strict=True))
    return [sensors[frame.iso, frame.white_dn] for frame in burst.frames]


def _brightness(frame: Frame) -> float:
    """Return the sum of the quartiles, which damaged rows hardly move."""
    with frame.reading() as samples:
        values = np.sort(samples[:, ::37, ::37], None)
    return float(values[np.arange(1, 4) * len(values) // 4].sum(dtype=float))


def _measure(frames: list[Frame]) -> Sensor:
    frames = sorted(frames, key=_brightness)
    if development := frames[0].development:
        clip = np.array(frames[0].stated_clip, np.float32)
        return Sensor(
            clip=clip, noise=developed_noise(fit_noise(measure_blocks(frames), clip, None), development), floor=None
        )
    clip, floor = estimate_clipping(frames), find_floor(frames)
    blocks, bright = measure_blocks(frames), BrightBlocks(frames)
    # Saturated blocks have less noise than light does, so the test for them must not learn the noise from them.
    safe = np.minimum(clip, np.maximum(WIDEST_SPREAD * bright.tops, 0.4))
    clip = bright.lowest_saturation(clip, fit_noise(blocks, safe, floor))
    return Sensor(clip=clip, noise=fit_noise(blocks, clip, floor), floor=floor)
