"""Colour spaces and the camera's place among them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from burstfuse.options import Gamut
from burstfuse.runtime.arrays import Array, Floats

# IEC 61966-2-1, D65.
SRGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
XYZ_TO_SRGB = np.linalg.inv(SRGB_TO_XYZ)
LUMINANCE = SRGB_TO_XYZ[1].astype(np.float32)
_XYZ_TO_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
D50_XYZ = np.array([0.9642, 1.0, 0.8249])  # The white of ICC profiles.
D65_XY = (0.3127, 0.329)


class ColourSpace(NamedTuple):
    """An RGB space whose white is D65.

    Attributes:
        primaries: The x and y of red, green and blue.
        gamma: The power from its values to light, or None for sRGB's curve.
    """

    name: str
    primaries: tuple[float, ...]
    gamma: float | None = None

    @property
    def to_xyz(self) -> Array:
        x, y = np.reshape(self.primaries, (3, 2)).T
        columns = np.array([x, y, 1 - x - y])
        return columns * np.linalg.solve(columns, SRGB_TO_XYZ.sum(1))

    @property
    def from_srgb(self) -> Array:
        return np.linalg.solve(self.to_xyz, SPACES["srgb"].to_xyz)


SPACES: dict[Gamut, ColourSpace] = {
    "srgb": ColourSpace("sRGB", (0.64, 0.33, 0.3, 0.6, 0.15, 0.06)),
    "p3": ColourSpace("Display P3", (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)),
    "rec2020": ColourSpace("Rec. 2020 with the sRGB curve", (0.708, 0.292, 0.17, 0.797, 0.131, 0.046)),
}
LINEAR_SRGB = SPACES["srgb"]._replace(name="Linear sRGB", gamma=1.0)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class CameraColour:
    """How a camera sees colour. The default is a camera that records white-balanced linear sRGB.

    Attributes:
        xyz_to_camera: (3, 3), under D65 and before white balance, as in DNG's ColorMatrix.
        neutral: (3,), the camera's response to the scene's white, with green at 1.
    """

    xyz_to_camera: Array = field(default_factory=XYZ_TO_SRGB.copy)
    neutral: Array = field(default_factory=lambda: np.ones(3))

    @property
    def camera_to_srgb(self) -> Floats:
        """The (3, 3) matrix from camera RGB to linear sRGB, white balance included.

        >>> colour = CameraColour(neutral=np.array([0.5, 1, 0.25]))
        >>> (colour.camera_to_srgb @ colour.neutral).round(4).tolist()
        [1.0, 1.0, 1.0]
        """
        srgb_to_camera = self.xyz_to_camera @ SRGB_TO_XYZ
        srgb_to_camera *= (self.neutral / srgb_to_camera.sum(1))[:, None]
        return np.linalg.inv(srgb_to_camera).astype(np.float32)


def adaptation_from_d65(white_xyz: Array) -> Array:
    """Return the Bradford matrix from XYZ under D65 to XYZ under another white."""
    cones = (_XYZ_TO_BRADFORD @ (white_xyz / white_xyz[1])) / (_XYZ_TO_BRADFORD @ SRGB_TO_XYZ.sum(1))
    return np.linalg.solve(_XYZ_TO_BRADFORD, cones[:, None] * _XYZ_TO_BRADFORD)


def colour_temperature(white_xyz: Array) -> float:
    """Return the kelvins of the nearest black body, on Krystek's (1985) fit of their CIE 1960 u and v.

    >>> round(colour_temperature(SRGB_TO_XYZ.sum(1)), -2)
    6500.0
    """
    t = 1e6 / np.arange(67, 1000, 0.25)
    u = (0.860117757 + 1.54118254e-4 * t + 1.28641212e-7 * t**2) / (1 + 8.42420235e-4 * t + 7.08145163e-7 * t**2)
    v = (0.317398726 + 4.22806245e-5 * t + 4.20481691e-8 * t**2) / (1 - 2.89741816e-5 * t + 1.61456053e-7 * t**2)
    white_u, white_v = white_xyz[:2] * (4, 6) / (white_xyz @ (1, 15, 3))
    return float(t[np.argmin(np.hypot(u - white_u, v - white_v))])


def encode_srgb(linear: Array) -> Array:
    """Apply the sRGB transfer curve to values clipped to [0, 1]."""
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def decode_srgb(display: Array) -> Array:
    """Undo `encode_srgb`."""
    return np.where(display <= 0.04045, display / 12.92, ((display + 0.055) / 1.055) ** 2.4)
