"""What a picture's numbers mean: its primaries and its curve, from an ICC profile or from coded values (H.273)."""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from burstfuse.core.colour import D50_XYZ, SPACES, XYZ_TO_SRGB, ColourSpace, adaptation_from_d65, decode_srgb
from burstfuse.errors import InputError
from burstfuse.runtime.arrays import Array

LEVELS = np.linspace(0, 1, 4096)  # The stored values, as shares of white, at which curves are tabulated.
TO_SRGB = "export it again in sRGB"
ADOBE_RGB = ColourSpace("Adobe RGB", (0.64, 0.33, 0.21, 0.71, 0.15, 0.06), 563 / 256)

_TAG_COUNT_AT, _MOST_TAGS = 128, 256
_CURVE_TERMS = (1, 3, 4, 5, 7)  # For each kind of parametric curve.
_CODED_SPACES = {9: SPACES["rec2020"], 12: SPACES["p3"]}
_CODED_LINEAR, _CODED_HDR = 8, (16, 18)


class Profile(NamedTuple):
    """The matrix from XYZ under D65 to a picture's linear RGB, and the light at each of `LEVELS`."""

    xyz_to_rgb: Array = XYZ_TO_SRGB
    curve: Array = decode_srgb(LEVELS)

    @classmethod
    def of(cls, space: ColourSpace) -> Profile:
        return cls(np.linalg.inv(space.to_xyz), LEVELS**space.gamma if space.gamma else decode_srgb(LEVELS))

    @property
    def is_linear(self) -> bool:
        return bool(np.allclose(self.curve, LEVELS, atol=0.02))

    def is_like(self, other: Profile) -> bool:
        return all(np.allclose(ours, theirs, atol=0.02) for ours, theirs in zip(self, other, strict=True))


def from_codes(path: Path, primaries: int, transfer: int) -> Profile:
    if transfer in _CODED_HDR:
        raise InputError(f"{path} is graded for HDR screens (PQ or HLG); {TO_SRGB}.")
    space = _CODED_SPACES.get(primaries, SPACES["srgb"])
    return Profile.of(space._replace(gamma=1.0 if transfer == _CODED_LINEAR else None))


def from_icc(path: Path, data: bytes) -> Profile:
    """Read a profile of grey, or of three primaries. Green's curve stands for all three."""
    try:
        (count,) = struct.unpack_from(">I", data, _TAG_COUNT_AT)
        entries = struct.iter_unpack(">4sII", data[_TAG_COUNT_AT + 4 :][: 12 * min(count, _MOST_TAGS)])
        tags = {name: data[start : start + size] for name, start, size in entries}
        with np.errstate(all="ignore"):
            if b"kTRC" in tags:
                return Profile(curve=_curve(tags[b"kTRC"]))
            to_d50 = np.array([_fixed(tags[letter + b"XYZ"], 8, 3) for letter in (b"r", b"g", b"b")]).T
            return Profile(np.linalg.solve(to_d50, adaptation_from_d65(D50_XYZ)), _curve(tags[b"gTRC"]))
    except (LookupError, ValueError, struct.error) as error:
        raise InputError(f"{path} has a colour profile that is damaged or made of tables; {TO_SRGB}.") from error


def _fixed(data: bytes, start: int, count: int) -> Array:
    return np.frombuffer(data, ">i4", count, start) / 2**16


def _curve(data: bytes) -> Array:
    if data.startswith(b"curv"):
        table = np.frombuffer(data, ">u2", int.from_bytes(data[8:12]), 12)
        if len(table) > 1:
            curve = np.interp(LEVELS, np.linspace(0, 1, len(table)), table / 65535)
        else:
            curve = LEVELS ** (table[0] / 256 if len(table) else 1)
    else:
        kind = int.from_bytes(data[8:10])
        terms = _fixed(data, 12, _CURVE_TERMS[kind])
        gamma, a, b, c, d, e, f = np.append(terms, (1, 1, 0, 0, 0, 0, 0)[len(terms) :])
        power = np.maximum(a * LEVELS + b, 0) ** gamma
        curve = power + c if kind < 3 else np.where(d <= LEVELS, power + e, c * LEVELS + f)
    if not (np.isfinite(curve).all() and curve[-1] > curve[len(curve) // 2] > curve[0]):
        raise ValueError("the curve does not rise")
    return np.maximum.accumulate(curve - curve[0]) / (curve.max() - curve[0])
