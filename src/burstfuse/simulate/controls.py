"""What a user may change of the challenge's preset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from burstfuse.calibrate.noise import NoiseModel
from burstfuse.challenge.look import Look
from burstfuse.core.colour import encode_srgb
from burstfuse.errors import InputError
from burstfuse.runtime.arrays import Floats
from burstfuse.runtime.naming import named
from burstfuse.simulate.settings import Shoot

Span = float | tuple[float, float]

# The least and the most of each figure.
LIMITS = {
    "ratios": (1, 4096),
    "shot_noise": (0, 1),
    "read_noise": (0, 1),
    "shift": (0, 256),
    "rotation": (0, 45),
    "blur": (0, 64),
    "brightness": (1e-4, 1000),
}
_LEAST_READ_NOISE, _LEAST_SHOT_NOISE = 1e-9, 1e-12


@dataclass(frozen=True, slots=True, kw_only=True)
class Controls:
    """Each figure is a number, or a (low, high) range that every burst draws from. None leaves it to the preset.

    Attributes:
        ratios: The middle and the long exposure, over the short one. The two rise and fall together.
        shot_noise, read_noise: variance = shot_noise * signal + read_noise ** 2.
        shift: The most that a frame is moved along each axis, in pixels.
        rotation: The most that it is turned, in degrees.
        blur: The longest shake during a long exposure, in pixels.
        brightness: The signal of the scene's highlights (its 99.7th percentile) in a short frame.
        look: The ground truth's gain, colours and tone curve. By default sRGB.
        unclipped: Let frames pass 1, as the starting kit says that its own do.
        negative: Keep the noise that falls below 0.
    """

    ratios: tuple[Span, Span] | None = None
    shot_noise: Span | None = None
    read_noise: Span | None = None
    shift: Span | None = None
    rotation: Span | None = None
    blur: Span | None = None
    brightness: Span | None = None
    look: Look | None = None
    unclipped: bool = False
    negative: bool = False

    def __post_init__(self) -> None:
        if self.ratios is not None and not (isinstance(self.ratios, Sequence) and len(self.ratios) == 2):
            raise InputError(f"{named('ratios')} needs two figures: the middle and the long exposure over the short.")
        for name, (least, most) in LIMITS.items():
            if (given := getattr(self, name)) is not None:
                for ends in map(np.atleast_1d, given if name == "ratios" else [given]):
                    if len(ends) not in (1, 2) or not least <= ends[0] <= ends[-1] <= most:
                        raise InputError(
                            f"{named(name)} needs a number or a rising range within {least:g} to {most:g}."
                        )

    def draw(self, preset: Shoot, rng: np.random.Generator) -> tuple[Shoot, float]:
        """Return the preset's burst with these changes, and the scene's brightness."""
        # A draw for every figure, given or not, so that changing one leaves the others as they were.
        places = dict(zip(LIMITS, rng.random(len(LIMITS)).tolist(), strict=True))

        def drawn(name: str, usual: float) -> float:
            return usual if (span := getattr(self, name)) is None else _within(span, places[name])

        exposures, sensor, handling = preset.exposures, preset.sensor, preset.handling
        if self.ratios:
            exposures = tuple(_within(span, places["ratios"]) for span in (1, *self.ratios) for _ in range(3))
        shot, read_variance = drawn("shot_noise", sensor.noise.shot), sensor.noise.read_variance
        if self.read_noise is not None:
            read_variance = max(drawn("read_noise", 0), _LEAST_READ_NOISE) ** 2
        sensor = replace(
            sensor,
            noise=NoiseModel(shot=shot * (shot > _LEAST_SHOT_NOISE), read_variance=read_variance),
            clip=np.inf if self.unclipped else sensor.clip,
            negative=self.negative,
        )
        handling = replace(
            handling,
            shift_px=drawn("shift", handling.shift_px),
            rotation_deg=drawn("rotation", handling.rotation_deg),
            blur_px=drawn("blur", handling.blur_px),
        )
        return replace(preset, exposures=exposures, sensor=sensor, handling=handling), drawn("brightness", 1)

    def shown(self, linear_rgb: Floats) -> Floats:
        """Return (3, H, W) radiance as the ground truth shows it."""
        if self.look is None:
            return encode_srgb(linear_rgb)
        return self.look.apply(np.ascontiguousarray(linear_rgb.transpose(1, 2, 0))).transpose(2, 0, 1)


def _within(span: Span, place: float) -> float:
    ends = np.atleast_1d(span)
    return float(ends[0] + place * (ends[-1] - ends[0]))
