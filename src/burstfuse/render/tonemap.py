"""Local tone mapping: a gain for each part of the picture, one curve, and the finish of its detail."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from burstfuse.core.colour import LUMINANCE, SPACES, encode_srgb
from burstfuse.core.grid import Area
from burstfuse.core.result import Capture
from burstfuse.options import Gamut
from burstfuse.render.curve import GREY, LIGHT, develop, screen_light
from burstfuse.render.lighting import BINS_PER_STOP, look_up
from burstfuse.render.sharpen import sharpen
from burstfuse.render.style import Style
from burstfuse.runtime.arrays import Array, Floats

HDR_PEAK = 4.9  # 1,000 nits over the white of paper.
_NOISELESS = Capture()


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class ToneMap:
    """One picture's local gains, curve and style. Its methods take rows of (3, H, W) linear sRGB.

    Attributes:
        gains: (rows, columns, bins), over the picture and over log2 luminance from `darkest_ev` up.
        middle_gain: The gain of the picture's median lighting.
        curve: See `burstfuse.render.curve`.
        shape: The height and width that `gains` span, in the pixels of the picture to which they are applied.
        origin: Where (y, x) that picture starts within them.
        area: The part of the sensor that `gains` span, if it is known.
        scale: That picture's pixels for each of the sensor's.
    """

    gains: Floats
    middle_gain: float
    darkest_ev: float
    curve: Floats
    style: Style
    shape: tuple[float, float]
    origin: tuple[float, float] = (0.0, 0.0)
    area: Area | None = None
    scale: float = 1.0

    def __repr__(self) -> str:
        return f"<ToneMap with a middle gain of {self.middle_gain:.3g}>"

    def seen_from(self, area: Area, shape: tuple[int, int]) -> ToneMap:
        """Return the same tones for a picture of `shape` that shows `area` of the sensor."""
        own = self.area or area
        height, width = (np.divide(own[2:], area[2:]) * shape).tolist()
        top, left = (np.subtract(area[:2], own[:2]) / area[2:] * shape).tolist()
        return replace(self, shape=(height, width), origin=(top, left), scale=min(np.divide(shape, area[2:]).tolist()))

    def brightened(self, stops: float) -> ToneMap:
        """Return the tones that show a picture as these would show it `stops` brighter."""
        gain = float(2**stops)
        return replace(
            self, gains=self.gains * gain, middle_gain=self.middle_gain * gain, darkest_ev=self.darkest_ev - stops
        )

    def apply(
        self, planes: Floats, top: int = 0, capture: Capture = _NOISELESS, bits: int = 8, gamut: Gamut = "srgb"
    ) -> Array:
        """Return (H, W, 3) display values for the picture's rows from `top`."""
        luminance = self._luminance(planes)
        gains, style = self._gains_at(luminance, top), self.style
        corner = round(top + self.origin[0]), round(self.origin[1])
        grain = sharpen(luminance, gains, capture, self.scale, (style.sharpen, style.grain), corner)
        encoding = _srgb_encoding(bits) if gamut == "srgb" else screen_light()
        out = np.empty((*luminance.shape, 3), encoding.dtype)
        develop(planes, gains, grain, self.curve, (style.is_flat, float(style.saturation)), encoding, out)
        if gamut == "srgb":
            return out
        # Colours beyond sRGB have a negative primary. It comes back in proportion, so all others look as in sRGB.
        strongest = np.maximum(planes.max(0), luminance)
        shown = cv2.split(out)
        high, low = np.maximum.reduce(shown), np.minimum.reduce(shown)
        purity = np.clip(1 - 8 * low / (high + np.float32(1e-9)), 0, 1)  # What has faded or been greyed stays so.
        out += cv2.merge(list(np.maximum(np.minimum(planes, 0) / strongest, -1) * (high * purity)))
        return _whole_numbers(encode_srgb(cv2.transform(out, SPACES[gamut].from_srgb)), bits)

    def hdr_stops(self, planes: Floats, top: int = 0) -> Floats:
        """Return how much brighter an HDR screen shows each pixel: by what the gains and the shoulder took from it."""
        gains = self._gains_at(self._luminance(planes), top)
        slopes = self.curve.astype(np.float64) ** 2 / np.maximum(LIGHT, GREY)
        shine = (np.maximum.accumulate(slopes) / np.maximum(slopes, 1e-12)).clip(1).astype(np.float32)
        light = np.clip(planes.max(0) * gains / np.float32(LIGHT[-1]), 0, 1)
        boost = shine[(np.sqrt(light) * (len(LIGHT) - 1)).astype(np.intp)] * np.maximum(self.middle_gain / gains, 1)
        return np.log2(1 + (HDR_PEAK - 1) * np.tanh((boost - 1) / (HDR_PEAK - 1)))

    def _luminance(self, planes: Floats) -> Floats:
        luminance = (LUMINANCE @ planes.reshape(3, -1)).reshape(planes.shape[1:])
        return np.maximum(luminance, np.float32(2.0**self.darkest_ev), out=luminance)

    def _gains_at(self, luminance: Floats, top: int) -> Floats:
        values = np.log2(luminance)
        values -= np.float32(self.darkest_ev)
        values *= np.float32(BINS_PER_STOP)
        look_up(values, self.gains, top + self.origin[0], self.origin[1], float(self.shape[0]), float(self.shape[1]))
        return values


@cache
def _srgb_encoding(bits: int) -> Array:
    return _whole_numbers(encode_srgb(screen_light()), bits)


def _whole_numbers(display: Array, bits: int) -> Array:
    return (display * (2**bits - 1) + 0.5).astype(f"uint{bits}")
