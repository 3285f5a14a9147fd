"""Everything that describes one simulated burst, apart from its scene."""

from dataclasses import dataclass, field
from typing import Literal

from burstfuse.calibrate.noise import NoiseModel
from burstfuse.core.colour import CameraColour

Mishap = Literal["flash", "flicker", "garbage", "blank"]


@dataclass(frozen=True, slots=True, kw_only=True)
class SensorSpec:
    """A sensor and its flaws.

    Attributes:
        cfa: A layout name; see `burstfuse.core.cfa.parse_cfa`.
        black_dn: With 0, noise below black is cut off, as in many real cameras.
        white_dn: The stated white level. With 1, frames are float32 and are not rounded.
        black_error: The signal that the sensor really has without light.
        negative: Float frames keep the noise that falls below zero counts.
        floor: The signal below which noise is cut off, if that happens above zero counts.
        clip: The signal at which the sensor really saturates.
        clip_spread: How far that level varies, as a share: this much by pixel, by column and across the frame.
        bad_pixels: The share of samples that are stuck at black or white.
        bad_clusters, bad_columns: How many blots of up to 3 x 3 pixels, and lower parts of columns, are dead.
        fixed_pattern: The spread of each row's, column's and pixel's fixed offset, as a share of the read noise.
        green_imbalance: The share by which the green of even rows exceeds that of odd rows.
        autofocus_gain: The share by which every second pixel of every twelfth row reads high.
    """

    cfa: str = "RGGB"
    noise: NoiseModel = field(default_factory=lambda: NoiseModel(shot=4e-4, read_variance=1e-6))
    colour: CameraColour = field(default_factory=CameraColour)
    black_dn: float = 512
    white_dn: float = 16383
    black_error: float = 0.0
    negative: bool = False
    floor: float | None = None
    clip: float = 1.0
    clip_spread: float = 0.0
    bad_pixels: float = 0.0
    bad_clusters: int = 0
    bad_columns: int = 0
    fixed_pattern: float = 0.0
    green_imbalance: float = 0.0
    autofocus_gain: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Optics:
    """A lens.

    Attributes:
        softness_px: The standard deviation of the lens's blur. The truth has it too.
        defocus_px: That of a further blur of red and blue, which come to a focus elsewhere. The truth has it too.
        low_pass_px: How far an anti-aliasing filter splits each ray, down and across. The truth has it too.
        aberration_px: How far red lies outside green in the corners, and blue inside it. The truth has none.
        shading: The share of light lost in the corners. The truth has it too.
    """

    softness_px: float = 0.0
    defocus_px: float = 0.0
    low_pass_px: float = 0.0
    aberration_px: float = 0.0
    shading: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Handling:
    """How the camera and the scene move. Each figure is the most that a frame can differ from the reference.

    Attributes:
        perspective_px: At the corners.
        blur_px: The length of the shake during the longest exposure. The reference is sharp.
        subject_px: How far each moving subject travels from one frame to the next.
        subject_gain: How much brighter the subjects are than the scene. Moons and lamps are far brighter.
        sway_px: How far leaves or ripples move, each its own way, in the `sway_share` of the scene that has them.
    """

    shift_px: float = 0.0
    rotation_deg: float = 0.0
    perspective_px: float = 0.0
    parallax_px: float = 0.0
    blur_px: float = 0.0
    subjects: int = 0
    subject_px: float = 8.0
    subject_gain: float = 1.0
    sway_px: float = 0.0
    sway_share: float = 1.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Shoot:
    """One burst.

    Attributes:
        exposures: One per frame, on any scale.
        shutter_error: How far a true exposure may lie from the stated one, as a share.
        spoilt: Frames, by their number, with what went wrong in them.
        fineness: The scene's pixels for each of the sensor's, each way. With 2, a pixel gathers the light of four, so
            the frames alias as real ones do. All other lengths stay in sensor pixels.
    """

    exposures: tuple[float, ...] = (1, 1, 1, 4, 4, 4, 16, 16, 16)
    reference: int = 0
    shutter_error: float = 0.0
    spoilt: tuple[tuple[int, Mishap], ...] = ()
    fineness: Literal[1, 2] = 1
    sensor: SensorSpec = field(default_factory=SensorSpec)
    optics: Optics = field(default_factory=Optics)
    handling: Handling = field(default_factory=Handling)
