"""The few controls, none of which a merge needs."""

from dataclasses import dataclass
from typing import Literal, get_args

from burstfuse.errors import InputError

DngKind = Literal["linear", "mosaic", "int16"]
Device = Literal["cpu", "cuda"]


def check_strengths(denoise: float, deghost: float) -> None:
    check_range("denoise", denoise, 0, 2)
    check_range("deghost", deghost, 0, 2)


def check_range(option: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise InputError(f"--{option} {value:g} is out of range; give a number from {least:g} to {most:g}.")


@dataclass(frozen=True, slots=True, kw_only=True)
class Finish:
    """How a merged image is saved.

    Attributes:
        exposure_ev: Brightens every format; in a DNG, through BaselineExposure.
        tone: The strength of local tone mapping in JPEG and PNG, from 0 (one curve for the whole picture) to 2.
        dng: Float RGB, a float mosaic, or 16-bit integer RGB.
        ultrahdr: Give a JPEG a gain map for HDR screens.
    """

    exposure_ev: float = 0.0
    tone: float = 1.0
    dng: DngKind = "linear"
    ultrahdr: bool = False

    def __post_init__(self) -> None:
        check_range("exposure", self.exposure_ev, -10, 10)
        check_range("tone", self.tone, 0, 2)
        if self.dng not in get_args(DngKind):
            raise InputError(f"There is no DNG of the kind {self.dng!r}; choose {', '.join(get_args(DngKind))}.")

    def check_suits(self, kind: str) -> None:
        """Refuse a setting that a file of this kind would silently ignore."""
        if self.ultrahdr and kind != "jpg":
            raise InputError(f"--ultrahdr is a kind of JPEG, not of .{kind}; write a .jpg file.")
