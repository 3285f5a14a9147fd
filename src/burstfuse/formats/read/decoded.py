"""What a decoder makes of one raw frame."""

from dataclasses import dataclass, field

import numpy as np

from burstfuse.core.tags import Tag
from burstfuse.runtime.arrays import Array, Floats


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Decoded:
    """One frame's linear samples within the active area, and what the decoder knows beyond the file's tags.

    Attributes:
        samples, cfa: As in `Frame`.
        black_dn, white_dn: For each site, unless a DNG's tags are more exact.
        origin: Where (y, x) the samples start in the active area.
        crop, orientation, scale: As in `Camera`.
        xyz_to_camera: The decoder's own matrix for the camera.
        gains: The camera's white balance.
        is_balanced: The samples already have those gains.
        facts: What the decoder found of the shot, as EXIF tags.
    """

    samples: Array
    cfa: Array
    black_dn: Floats
    white_dn: float
    monochrome: bool
    origin: Array = field(default_factory=lambda: np.zeros(2, int))
    crop: tuple[int, int, int, int] | None = None
    orientation: int = 1
    scale: tuple[float, float] = (1.0, 1.0)
    xyz_to_camera: Array = field(default_factory=lambda: np.zeros((3, 3)))
    gains: Array = field(default_factory=lambda: np.zeros(3))
    is_balanced: bool = False
    facts: tuple[Tag, ...] = ()


def crop_within(
    top: float, left: float, height: float, width: float, shape: tuple[int, ...]
) -> tuple[int, int, int, int] | None:
    """Return the whole pixels of a crop that lie within `shape`, or None if there are none."""
    bottom, right = min(round(top + height), shape[0]), min(round(left + width), shape[1])
    top, left = max(round(top), 0), max(round(left), 0)
    return (top, left, bottom - top, right - left) if bottom > top and right > left else None
