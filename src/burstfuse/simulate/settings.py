"""Everything that describes one simulated burst, apart from its scene."""

from dataclasses import dataclass, field

from burstfuse.calibrate.noise import NoiseModel
from burstfuse.colour import CameraColour


@dataclass(frozen=True, slots=True, kw_only=True)
class SensorSpec:
    """A sensor and its flaws.

    Attributes:
        cfa: A layout name; see `burstfuse.cfa.parse_cfa`.
        black_dn: With 0, noise below black is cut off, as in many real cameras.
        white_dn: The stated white level. With 1, frames are float32 and are not rounded.
        clip: The signal at which the sensor really saturates.
        bad_pixels: The share of samples that are stuck at black or white.
        fixed_pattern: The spread of each row's, column's and pixel's fixed offset, as a share of the read noise.
    """

    cfa: str = "RGGB"
    noise: NoiseModel = field(default_factory=lambda: NoiseModel(shot=4e-4, read_variance=1e-6))
    colour: CameraColour = field(default_factory=CameraColour)
    black_dn: float = 512
    white_dn: float = 16383
    clip: float = 1.0
    bad_pixels: float = 0.0
    fixed_pattern: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Optics:
    """A lens.

    Attributes:
        softness_px: The standard deviation of the lens's blur. The truth has it too.
        shading: The share of light lost in the corners. The truth has it too.
    """

    softness_px: float = 0.0
    shading: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Handling:
    """How the camera and the scene move. Each figure is the most that a frame can differ from the reference.

    Attributes:
        perspective_px: At the corners.
        blur_px: The length of the shake during the longest exposure. The reference is sharp.
        subject_px: How far each moving subject travels from one frame to the next.
    """

    shift_px: float = 0.0
    rotation_deg: float = 0.0
    perspective_px: float = 0.0
    parallax_px: float = 0.0
    blur_px: float = 0.0
    subjects: int = 0
    subject_px: float = 8.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Shoot:
    """One burst.

    Attributes:
        exposures: One per frame, on any scale.
        shutter_error: How far a true exposure may lie from the stated one, as a share.
    """

    exposures: tuple[float, ...] = (1, 1, 1, 4, 4, 4, 16, 16, 16)
    reference: int = 0
    shutter_error: float = 0.0
    sensor: SensorSpec = field(default_factory=SensorSpec)
    optics: Optics = field(default_factory=Optics)
    handling: Handling = field(default_factory=Handling)
