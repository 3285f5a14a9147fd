"""Everything that can be measured about a frame's sensor without aligning it."""

from dataclasses import dataclass

from burstfuse.arrays import Floats
from burstfuse.burst import Burst, Frame
from burstfuse.calibrate.clipping import estimate_clipping, is_cut_at_black
from burstfuse.calibrate.noise import NoiseModel, estimate_noise


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Sensor:
    """The sensor at one ISO.

    Attributes:
        clip: (3,), the signal at which each colour saturates.
        cut_at_black: Samples below black were set to black.
    """

    clip: Floats
    noise: NoiseModel
    cut_at_black: bool


def measure_sensors(burst: Burst) -> list[Sensor]:
    """Return each frame's sensor. Frames at one ISO share a measurement."""
    groups: dict[tuple[float | None, float], list[Frame]] = {}
    for frame in burst.frames:
        groups.setdefault((frame.iso, frame.white_dn), []).append(frame)
    sensors = {key: _measure(frames) for key, frames in groups.items()}
    return [sensors[frame.iso, frame.white_dn] for frame in burst.frames]


def _measure(frames: list[Frame]) -> Sensor:
    clip, cut_at_black = estimate_clipping(frames), is_cut_at_black(frames)
    return Sensor(clip=clip, noise=estimate_noise(frames, clip, cut_at_black=cut_at_black), cut_at_black=cut_at_black)
