"""Colour filter layouts.

A layout is a (layers, period, period) array of colour indices (0 red, 1 green, 2 blue), starting at the top-left
pixel. A mosaic has one layer; an image that is already RGB has three.
"""

import numpy as np

from burstfuse.errors import InputError
from burstfuse.runtime.arrays import Array

BAYER_NAMES = ("RGGB", "GRBG", "GBRG", "BGGR")
XTRANS_NAME = "GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG"
LINEAR = np.arange(3, dtype=np.uint8).repeat(4).reshape(3, 2, 2)


def parse_cfa(name: str) -> Array:
    """Return the layout of a Bayer name, of 36 X-Trans letters row by row, or of ``RGB``.

    >>> parse_cfa("grbg").tolist()
    [[[1, 0], [2, 1]]]
    """
    letters = name.upper()
    if letters == "RGB":
        return LINEAR
    if len(letters) in (4, 36) and set(letters) == set("RGB"):
        period = 2 if len(letters) == 4 else 6
        cfa = np.array(["RGB".index(letter) for letter in letters], np.uint8).reshape(1, period, period)
        if is_supported(cfa):
            return cfa
    raise InputError(f"{name!r} is not a colour filter pattern; use one of {', '.join(BAYER_NAMES)} or mono.")


def cfa_name(cfa: Array) -> str:
    return "RGB" if len(cfa) == 3 else "".join("RGB"[colour] for colour in cfa.ravel())


def is_supported(cfa: Array) -> bool:
    """Tell whether a layout is linear RGB, Bayer or any phase of X-Trans."""
    if cfa.shape == (1, 6, 6):
        xtrans = np.array(["RGB".index(letter) for letter in XTRANS_NAME]).reshape(6, 6)
        return any((np.roll(xtrans, shift, (0, 1)) == cfa[0]).all() for shift in np.ndindex(6, 6))
    return cfa.shape[1:] == (2, 2) and cfa_name(cfa) in (*BAYER_NAMES, "RGB")


def tile_pattern(pattern: Array, height: int, width: int) -> Array:
    """Repeat a (layers, period, period) table over a (layers, height, width) image."""
    period = pattern.shape[1]
    return np.tile(pattern, (1, -(-height // period), -(-width // period)))[:, :height, :width]
