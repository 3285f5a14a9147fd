"""Local tone mapping: compress the lighting, keep the detail.

The lighting is the bilateral mean of log luminance (Durand and Dorsey 2002), held in a coarse grid over position and
brightness (Chen et al. 2007). Each pixel looks its gain up by its own brightness, so no gain crosses a strong edge,
and the spatial kernel is too wide to draw a halo at a weak one.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from burstfuse.core.colour import LUMINANCE, encode_srgb
from burstfuse.core.grid import Area
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import helper, kernel

_GRID_CELLS = 24  # Along the longer side.
_STOPS = 20
_BINS_PER_STOP = 2
_MID_GREY = 0.16
_SHOWN_STOPS = 4.5  # The span of lighting that is left as it is.
_MOST_LIFT_EV = 3.5
_WHITE = 2.2  # The value after the gain that becomes display white.
_CURVE_STEPS = 4096
_INSIDE = 1e-5  # Keeps a place short of the last cell, which has no neighbour to blend with.
_HDR_GAIN, _HDR_PEAK = 1.25, 4.9  # The curve's slope in the mid-tones, and 1,000 nits over the white of paper.


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class ToneMap:
    """One picture's local gains.

    Attributes:
        gains: (rows, columns, bins), over the picture and over log2 luminance from `darkest_ev` up.
        middle_gain: The gain of the picture's median lighting.
        shape: The height and width that `gains` span, in the pixels of the picture to which they are applied.
        origin: Where (y, x) that picture starts within them.
        area: The part of the sensor that `gains` span, if it is known.
    """

    gains: Floats
    middle_gain: float
    darkest_ev: float
    shape: tuple[float, float]
    origin: tuple[float, float] = (0.0, 0.0)
    area: Area | None = None

    def __repr__(self) -> str:
        return f"<ToneMap with a middle gain of {self.middle_gain:.3g}>"

    def seen_from(self, area: Area, shape: tuple[int, int]) -> "ToneMap":
        """Return the same tones for a picture of `shape` that shows `area` of the sensor."""
        own = self.area or area
        height, width = (np.divide(own[2:], area[2:]) * shape).tolist()
        top, left = (np.subtract(area[:2], own[:2]) / area[2:] * shape).tolist()
        return replace(self, shape=(height, width), origin=(top, left))

    def apply(self, linear_srgb: Floats, top: int = 0) -> Array:
        """Return (H, W, 3) 8-bit sRGB for (H, W, 3) rows of the picture, starting at row `top`."""
        out = np.empty(linear_srgb.shape, np.uint8)
        _develop(linear_srgb, self._local_gains(linear_srgb, top), _CURVE, out)
        return out

    def apply_for_hdr(self, linear_srgb: Floats, top: int = 0) -> Floats:
        """Return (H, W, 4) linear RGBA for an HDR screen: shadows lifted as ever, highlights left to shine."""
        gains = np.float32(_HDR_GAIN) * np.maximum(self._local_gains(linear_srgb, top), np.float32(self.middle_gain))
        lit = np.maximum(linear_srgb * gains[..., None], 0)
        return cv2.cvtColor(lit / np.sqrt(1 + (lit / _HDR_PEAK) ** 2), cv2.COLOR_RGB2RGBA)

    def _local_gains(self, linear_srgb: Floats, top: int) -> Floats:
        luminance = np.maximum(linear_srgb @ LUMINANCE, np.float32(2.0**self.darkest_ev))
        values = (np.log2(luminance) - np.float32(self.darkest_ev)) * np.float32(_BINS_PER_STOP)
        _look_up(values, self.gains, top + self.origin[0], self.origin[1], float(self.shape[0]), float(self.shape[1]))
        return values


def fit_tone_map(thumbnail: Floats, shape: tuple[int, int], bias_ev: float = 0.0, strength: float = 1.0) -> ToneMap:
    """Fit the gains for a picture of `shape` to its (h, w, 3) linear sRGB thumbnail. 1 is the reference's white."""
    luminance = thumbnail @ LUMINANCE
    brightest_ev = float(np.log2(max(float(luminance.max()), 1e-4))) + 2
    darkest_ev = brightest_ev - _STOPS
    stops = np.log2(np.maximum(luminance, 2.0**darkest_ev))
    rows, columns = (max(2, round(_GRID_CELLS * side / max(shape))) for side in shape)
    y, x = np.indices(stops.shape)
    where = (
        np.rint(y * (rows - 1) / max(stops.shape[0] - 1, 1)).astype(int),
        np.rint(x * (columns - 1) / max(stops.shape[1] - 1, 1)).astype(int),
        np.rint((stops - darkest_ev) * _BINS_PER_STOP).astype(int),
    )
    grid_shape = (rows, columns, _STOPS * _BINS_PER_STOP + 1)
    cell = np.ravel_multi_index(where, grid_shape).ravel()
    counts, totals = (
        _spread(np.bincount(cell, w, np.prod(grid_shape)).reshape(grid_shape)) for w in (None, stops.ravel())
    )
    own = darkest_ev + np.arange(grid_shape[2]) / _BINS_PER_STOP
    prior = 1e-3 * counts.sum(2, keepdims=True) + 1e-9
    lighting = (totals + prior * own) / (counts + prior)

    dark, middle, bright = np.percentile(lighting[where], [4, 50, 99])
    slope = np.clip(_SHOWN_STOPS / max(bright - dark, 1e-3), 0.45, 1) ** strength
    # Part of the way to mid-grey: night stays darker than day, and a bright scene stays bright.
    shortfall_ev = np.log2(_MID_GREY) - middle
    exposure_ev = np.clip((0.75 if shortfall_ev > 0 else 0.35) * shortfall_ev + 0.2, -3, 5)
    local_ev = np.minimum((slope - 1) * (np.maximum(lighting, dark - 1) - middle), _MOST_LIFT_EV)
    # The more the lighting is compressed, the more of the picture its bright end is, and the more room that needs.
    exposure_ev = min(exposure_ev, np.log2(_WHITE) - 2.1 + slope - (middle + slope * (bright - middle)))
    gain = float(2 ** (bias_ev + exposure_ev))
    return ToneMap(
        gains=(gain * np.exp2(local_ev)).astype(np.float32), middle_gain=gain, darkest_ev=darkest_ev, shape=shape
    )


def _spread(grid: Array) -> Array:
    grid = cv2.GaussianBlur(grid.astype(np.float64), (0, 0), 2.5, borderType=cv2.BORDER_REFLECT)
    taps = cv2.getGaussianKernel(15, 1.1 * _BINS_PER_STOP).T
    return cv2.filter2D(grid.reshape(-1, grid.shape[2]), -1, taps, borderType=cv2.BORDER_CONSTANT).reshape(grid.shape)


def _display_curve() -> Floats:
    """Tabulate 8-bit sRGB against the square root of the value: a slight toe, and a long shoulder."""
    value = _WHITE * np.linspace(0, 1, _CURVE_STEPS + 1) ** 2
    value = 1.25 * value * (value + 0.012) / (value + 0.03)
    shoulder = value / (1 + value**1.6) ** (1 / 1.6)
    return (255 * encode_srgb(shoulder / shoulder[-1])).astype(np.float32)


_CURVE = _display_curve()


@helper
def _shown(value: np.float32, curve: Floats) -> np.uint8:
    position = np.sqrt(min(max(value * np.float32(1 / _WHITE), np.float32(0)), np.float32(1)))
    return np.uint8(curve[np.uint32(position * np.float32(_CURVE_STEPS) + np.float32(0.5))] + np.float32(0.5))


@kernel
def _develop(rgb: Floats, gain: Floats, curve: Floats, out: Array) -> None:
    for y in range(rgb.shape[0]):
        for x in range(rgb.shape[1]):
            for colour in range(3):
                out[y, x, colour] = _shown(rgb[y, x, colour] * gain[y, x], curve)


@kernel
def _look_up(bins: Floats, gains: Floats, top: float, left: float, height: float, width: float) -> None:
    """Replace each pixel's place among the bins by its gain."""
    rows, columns, depth = gains.shape
    line = np.empty((columns, depth), np.float32)
    per_pixel, deepest = np.float32((columns - 1) / width), np.float32(depth - 1.001)
    first, furthest = np.float32(left), np.float32(columns - 1 - _INSIDE)
    for y in range(bins.shape[0]):
        position = min(max((top + y) * (rows - 1) / height, 0), rows - 1 - _INSIDE)
        i, fy = int(position), np.float32(position % 1)
        for j in range(columns):
            for k in range(depth):
                line[j, k] = gains[i, j, k] + fy * (gains[i + 1, j, k] - gains[i, j, k])
        for x in range(bins.shape[1]):
            across = min(max((np.float32(x) + first) * per_pixel, np.float32(0)), furthest)
            deep = min(max(bins[y, x], np.float32(0)), deepest)
            column, level = np.uint32(across), np.uint32(deep)
            fx, fz = across - np.float32(column), deep - np.float32(level)
            right, above = np.uint32(column + 1), np.uint32(level + 1)
            lower = line[column, level] + fx * (line[right, level] - line[column, level])
            upper = line[column, above] + fx * (line[right, above] - line[column, above])
            bins[y, x] = lower + fz * (upper - lower)
