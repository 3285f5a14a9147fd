"""The curve from exposed light to a screen's, and what it does to colours.

A curve is a table of the screen's square root against the light's, since both are nearly even to the eye.
"""

from functools import cache

import numpy as np

from burstfuse.core.colour import LUMINANCE
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import helper, kernel

GREY = 0.18
FLAT_WHITE = 2.2  # The light that the flat curve shows as white.
_BRIGHTEST, _STEPS = 16.0, 4096
LIGHT = _BRIGHTEST * np.linspace(0, 1, _STEPS + 1) ** 2  # What each entry of a curve stands for.
_PER_ROOT = np.float32(_STEPS / _BRIGHTEST**0.5)
CODES = 2**16  # An encoding is a table over the screen's square root, with this many entries.
_SHOULDER, _FLAT_SHOULDER = 1.7, 1.6  # The higher, the later and harder a curve bends towards white.
_TOE = 1.5
_BLACK = 0.002  # What the darkest part of a picture is shown as: 7 of 255.
# A steep curve draws a colour's weakest primary down, which would make skin orange. This share of that is undone.
_RESTRAINT = np.float32(0.72)
_SKY_COLOUR = np.float32(0.28)  # And the shoulder draws it up, which would bleach a sunset.
# Between these roots of its light, a colour fades to white, however pure it is.
_FADE_FROM, _FADE_TO = np.float32(0.9), np.float32(3.6)
# Pure blue looks violet once white is added to it (the Abney effect). Green in this share of the white holds its hue.
_ABNEY = np.float32(0.6)
_RED, _GREEN, _BLUE = LUMINANCE
_ZERO, _ONE, _TINY = np.float32(0), np.float32(1), np.float32(1e-6)


def flat_curve(contrast: float) -> Floats:
    """Return a curve with a slight toe and a long shoulder."""
    value = GREY * (np.minimum(LIGHT, FLAT_WHITE) / GREY) ** contrast
    return _shouldered(1.25 * value * (value + 0.012) / (value + 0.03), _FLAT_SHOULDER)


def full_curve(contrast: float, darkest: float, deepest_toe: float, white: float) -> Floats:
    """Return a curve that shows `white` as white and, if a toe up to `deepest_toe` can, `darkest` as nearly black."""
    light = np.minimum(LIGHT, white)
    # The toe lets half the light through at its own level, and never cuts any to nothing.
    excess = max(GREY * (darkest / GREY) ** contrast / _BLACK - 1, 0)
    toe = max(min(darkest * excess ** (1 / _TOE), deepest_toe), 1e-9)
    passed = light**_TOE / (light**_TOE + toe**_TOE) * (1 + (toe / GREY) ** _TOE)
    return _shouldered(GREY * (light / GREY) ** contrast * passed, _SHOULDER)


def _shouldered(value: Array, hardness: float) -> Floats:
    shown = value / (1 + value**hardness) ** (1 / hardness)
    return np.sqrt(shown / shown[-1]).astype(np.float32)


@cache
def screen_light() -> Floats:
    """Return the encoding that leaves light linear."""
    return np.linspace(0, 1, CODES, dtype=np.float32) ** 2


@helper
def _follow(curve: Floats, roots: Floats, out: Floats) -> None:
    for x in range(len(roots)):
        place = min(roots[x] * _PER_ROOT, np.float32(_STEPS - 0.001))
        step = np.uint32(place)
        out[x] = curve[step] + (place - np.float32(step)) * (curve[np.uint32(step + 1)] - curve[step])


@kernel
def develop(
    rgb: Floats, gains: Floats, grain: Floats, curve: Floats, look: tuple[bool, float], encoding: Array, out: Array
) -> None:
    """Take (3, H, W) linear sRGB through its gains and the curve, add grain, and encode it into (H, W, 3).

    The curve acts on a pixel's strongest and weakest primary. The third keeps its place between them, and with it
    the hue.

    Args:
        look: Whether the curve acts on each primary alone instead, and the saturation.
    """
    width, is_flat, saturation = rgb.shape[2], look[0], np.float32(look[1])
    roots, shown = np.empty((3, width), np.float32), np.empty((3, width), np.float32)
    ends, codes = np.empty((4, width), np.float32), np.empty((3, width), np.uint16)
    high, low, shown_high, shown_low = ends[0], ends[1], ends[2], ends[3]
    red, green, blue, luma, chroma = shown[0], shown[1], shown[2], ends[0], ends[1]
    for y in range(rgb.shape[1]):
        gain, specks, pixels = gains[y], grain[y], out[y].reshape(-1)
        for colour in range(3):
            source, root = rgb[colour, y], roots[colour]
            for x in range(width):
                root[x] = np.sqrt(max(source[x] * gain[x], _ZERO))
            if is_flat:
                _follow(curve, root, shown[colour])
        if not is_flat:
            for x in range(width):
                high[x], low[x] = max(roots[0, x], roots[1, x], roots[2, x]), min(roots[0, x], roots[1, x], roots[2, x])
            _follow(curve, high, shown_high)
            _follow(curve, low, shown_low)
            for x in range(width):
                drawn = shown_high[x] * low[x] / (high[x] + _TINY) - shown_low[x]
                least = shown_low[x] + drawn * (_RESTRAINT if drawn > 0 else _SKY_COLOUR)
                fade = min(max((high[x] - _FADE_FROM) / (_FADE_TO - _FADE_FROM), _ZERO), _ONE)
                spread = (shown_high[x] - least) * (_ONE - fade * fade * (np.float32(3) - fade - fade))
                shown_low[x] = spread / (high[x] - low[x] + _TINY)
            for colour in range(3):
                root, plane = roots[colour], shown[colour]
                for x in range(width):
                    plane[x] = shown_high[x] - (high[x] - root[x]) * shown_low[x]
            for x in range(width):
                least = min(red[x], green[x])
                purity = max(blue[x] - max(red[x], green[x]), _ZERO) / max(blue[x] - least, _TINY)
                whitening = max(least / (shown_high[x] + _TINY) - low[x] / (high[x] + _TINY), _ZERO)
                green[x] += _ABNEY * whitening * purity**6 * max(blue[x] - least, _ZERO)
        for x in range(width):  # Saturation stops at the gamut's edge, and grain fades towards black and white.
            grey = _RED * red[x] + _GREEN * green[x] + _BLUE * blue[x]
            above, below = max(red[x], green[x], blue[x]) - grey, grey - min(red[x], green[x], blue[x])
            room = min((_ONE - grey) / max(above, _TINY), grey / max(below, _TINY))
            chroma[x] = min(saturation, max(room, _ONE))
            luma[x] = grey * (_ONE - chroma[x]) + specks[x] * min(np.float32(6) * min(grey, _ONE - grey), _ONE)
        for colour in range(3):
            plane, code = shown[colour], codes[colour]
            for x in range(width):
                value = min(max(luma[x] + chroma[x] * plane[x], _ZERO), _ONE)
                code[x] = np.uint16(value * np.float32(CODES - 1) + np.float32(0.5))
        for x in range(width):
            for colour in range(3):
                pixels[3 * x + colour] = encoding[codes[colour, x]]
