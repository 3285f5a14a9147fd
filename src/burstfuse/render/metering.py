"""Choose a picture's exposure, local gains, black and white from its thumbnail."""

import numpy as np

from burstfuse.core.colour import LUMINANCE
from burstfuse.core.result import Capture
from burstfuse.options import Finish
from burstfuse.render.curve import FLAT_WHITE, GREY, flat_curve, full_curve
from burstfuse.render.lighting import BINS_PER_STOP, Lighting
from burstfuse.render.style import Style, style_of
from burstfuse.render.tonemap import ToneMap
from burstfuse.runtime.arrays import Floats

_LIGHTING_PERCENTILES = (4, 50, 99)
_LEAST_SLOPE, _MOST_SLOPE = 0.45, 0.94
_EXTRA_SLOPE = 0.8  # What a unit of `tone` beyond 1 multiplies the slope by, however even the light is.
_GLOBAL_COMPRESSION = 0.6  # One curve for all compresses detail as well as light, so it takes only this share.
_MOST_LIFT_EV = 3.5
_LEAST_RISE = 0.25  # Stops shown for each stop of light, so that no gradient turns round.
_FLAT_GREY = 0.16
# How many stops under grey the median is shown, against log2 of its candelas per square metre: night, dusk, a room.
_KEYS = (-4, 0, 5), (2.6, 1.5, 0)
# The same, against its stops over the longest frame's white, for what the photographer left dark.
_DIM_KEYS = (-40, -9, -5), (34.2, 3.2, 0)  # Below the middle one, the gain grows no more.
_NIGHT_STOPS = 2.6  # At this darkness lamps are left to shine: a share of the compression is undone.
_NIGHT_COMPRESSION = 0.6
# The bright end of the picture is brought towards this, by at most so many stops down and up.
_BRIGHT_END, _MOST_DIMMING_EV, _MOST_BRIGHTENING_EV = 0.9, 0.55, 1.15
_ENDS_PERCENTILES = (0.2, 99.9)
# The toe's greatest depth against the darkest level, both as shares of the median: fog has no black, and gets none.
_DEEPEST_TOES = (0.08, 0.3), (0.5, 0.22)
_WHITES = (1.0, 8.0)
_OVER_WHITE = 1.1  # White lies this far above the brightest but a few pixels.


def fit_tone_map(thumbnail: Floats, finish: Finish, capture: Capture, *, is_local: bool = True) -> ToneMap:
    """Return the tones that suit a (3, h, w) linear sRGB thumbnail.

    Args:
        is_local: If not, a pixel's gain depends on its brightness alone, so that the tones suit any framing.
    """
    style, luminance = style_of(finish), np.tensordot(LUMINANCE, thumbnail, 1)
    grid = Lighting(luminance)
    lighting = grid.broad() if is_local else grid.levels[None, None]
    lit = grid.at_pixels(lighting) if is_local else grid.stops
    dark, middle, bright = np.percentile(lit, _LIGHTING_PERCENTILES).tolist()
    slope = _slope(bright - dark, style)
    darkness = 0.0 if style.is_flat else _darkness(middle, capture)
    night = min(darkness / _NIGHT_STOPS, 1)
    slope **= (1 - night * (1 - _NIGHT_COMPRESSION)) * (1 if is_local else _GLOBAL_COMPRESSION)

    def compression(level: Floats) -> Floats:
        return np.minimum((slope - 1) * (np.maximum(level, dark - 1) - middle), _MOST_LIFT_EV)

    local_ev = compression(lighting)
    if style.is_flat:
        exposure_ev = capture.baseline_ev + _flat_exposure(middle + capture.baseline_ev, bright - middle, slope)
        curve = flat_curve(style.contrast)
    else:
        strongest = np.maximum(thumbnail.max(0), np.exp2(grid.stops))
        bright = float(np.percentile(np.log2(strongest) + compression(lit), _LIGHTING_PERCENTILES[-1]))
        exposure_ev = _key(bright - middle, darkness, night) - middle
        if is_local:
            local_ev = _rising(local_ev + style.clarity * grid.relief())
        gains = np.exp2(exposure_ev + (grid.at_pixels(local_ev) if is_local else compression(lit)))
        darkest = max(float(np.percentile(luminance * gains, _ENDS_PERCENTILES[0])), 0)
        white = np.clip(_OVER_WHITE * np.percentile(strongest * gains, _ENDS_PERCENTILES[1]), *_WHITES)
        # Whoever brightens the picture should not lose its highlights.
        white *= 2 ** np.clip(finish.exposure_ev / 2, 0, 1)
        median = 2 ** (middle + exposure_ev)
        # By night, a veil is flare or the glow of a town.
        deepest_toe = median * max(float(np.interp(darkest / median, *_DEEPEST_TOES)), night)
        curve = full_curve(style.contrast, darkest, deepest_toe, float(white))
    gain = float(2 ** (finish.exposure_ev + exposure_ev))
    table = gain * np.exp2(local_ev if is_local else np.tile(local_ev, (2, 2, 1)))
    return ToneMap(
        gains=table.astype(np.float32),
        middle_gain=gain,
        darkest_ev=float(grid.levels[0]),
        curve=curve,
        style=style,
        shape=(thumbnail.shape[1], thumbnail.shape[2]),
    )


def _slope(span_stops: float, style: Style) -> float:
    """Return the stops of lighting that are shown for each one in the scene."""
    slope = np.clip(style.shown_stops / max(span_stops, 1e-3), _LEAST_SLOPE, 1 if style.is_flat else _MOST_SLOPE)
    return float(slope**style.tone * _EXTRA_SLOPE ** max(style.tone - 1, 0))


def _darkness(middle_ev: float, capture: Capture) -> float:
    """Return the stops under grey at which a dark scene is shown, whichever frame is its reference."""
    darkness = np.interp(middle_ev + capture.baseline_ev + np.log2(capture.longest), *_DIM_KEYS)
    if capture.white_nits:
        darkness = max(darkness, np.interp(middle_ev + np.log2(capture.white_nits), *_KEYS))
    return float(darkness)


def _key(above_stops: float, darkness: float, night: float) -> float:
    """Return log2 of the light as which the median is shown, given how far above it the bright end lies."""
    # Snow has little above its median, and is shown bright; a sunset needs room.
    room = np.log2(_BRIGHT_END / GREY) - above_stops
    lift = np.clip(room, 0, _MOST_BRIGHTENING_EV) * (1 - night) ** 2
    return float(np.log2(GREY) + lift - max(darkness, min(-room / 2, _MOST_DIMMING_EV)))


def _flat_exposure(middle_ev: float, above_stops: float, slope: float) -> float:
    # Part of the way to mid-grey: night stays darker than day, and a bright scene stays bright.
    shortfall_ev = np.log2(_FLAT_GREY) - middle_ev
    exposure_ev = np.clip((0.75 if shortfall_ev > 0 else 0.35) * shortfall_ev + 0.2, -3, 5)
    # The more the lighting is compressed, the more of the picture its bright end is, and the more room that needs.
    return float(min(exposure_ev, np.log2(FLAT_WHITE) - 2.1 + slope - (middle_ev + slope * above_stops)))


def _rising(local_ev: Floats) -> Floats:
    """Return the nearest gains under which a brighter pixel is always shown brighter."""
    fall = (1 - _LEAST_RISE) * np.arange(local_ev.shape[2], dtype=np.float32) / BINS_PER_STOP
    shown = local_ev + fall
    return (np.maximum.accumulate(shown, 2) + np.minimum.accumulate(shown[..., ::-1], 2)[..., ::-1]) / 2 - fall
