"""A result as a picture: cropped, in square pixels and sRGB, and upright."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from burstfuse.core.result import Result
from burstfuse.options import Finish
from burstfuse.render.orientation import upright
from burstfuse.render.tonemap import ToneMap, fit_tone_map
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import block_means
from burstfuse.runtime.parallel import parallel_map

_STRIP_ROWS = 32
_THUMBNAIL_PX, _PREVIEW_PX = 400, 1000
_BRIGHTEST_MEDIAN = 0.5


def picture_shape(result: Result) -> tuple[int, int]:
    """Return the picture's height and width before it is turned."""
    box, (down, across) = result.shown, result.camera.scale
    return max(round(box.height * down), 1), max(round(box.width * across), 1)


def linear_picture(result: Result, exposure_ev: float) -> Floats:
    """Return (H, W, 3) linear sRGB."""
    return _render(result, np.float32, 3, lambda rows, _: np.multiply(rows, 2**exposure_ev, out=rows))


def display_picture(result: Result, tones: ToneMap) -> Array:
    """Return (H, W, 3) 8-bit sRGB."""
    return _render(result, np.uint8, 3, _placed(tones, result).apply)


def hdr_picture(result: Result, tones: ToneMap) -> Array:
    """Return (H, W, 4) float16 linear RGBA for an HDR screen."""
    return _render(result, np.float16, 4, _placed(tones, result).apply_for_hdr)


def suited_tones(result: Result, finish: Finish) -> ToneMap:
    tones = _fitted_tones(_reduced(result, _THUMBNAIL_PX), picture_shape(result), result.camera.baseline_ev, finish)
    return replace(tones, area=result.grid.area_of(result.shown))


def dng_preview(result: Result, finish: Finish) -> Array:
    """Return a small (h, w, 3) 8-bit sRGB picture that is not turned."""
    small = _reduced(result, _PREVIEW_PX)
    thumbnail, stops = small[::4, ::4], result.camera.baseline_ev
    if finish.dng == "mosaic":  # RawTherapee copies the preview's tones, and would blow an overexposed one.
        stops = min(stops, float(np.log2(_BRIGHTEST_MEDIAN / max(float(np.median(thumbnail)), 1e-9))))
    return _fitted_tones(thumbnail, (small.shape[0], small.shape[1]), stops, finish).apply(small)


def _placed(tones: ToneMap, result: Result) -> ToneMap:
    return tones.seen_from(result.grid.area_of(result.shown), picture_shape(result))


def _fitted_tones(thumbnail: Floats, shape: tuple[int, int], stops: float, finish: Finish) -> ToneMap:
    """Return the tone mapping of a picture that is first brightened by `stops`."""
    gain = 2**stops
    tones = fit_tone_map(thumbnail * gain, shape, finish.exposure_ev, finish.tone)
    return replace(
        tones, gains=tones.gains * gain, middle_gain=tones.middle_gain * gain, darkest_ev=tones.darkest_ev - stops
    )


def _cropped(result: Result) -> Floats:
    """Return the part that is shown, in square pixels."""
    planes, shape = result.camera_rgb[:, *result.shown.slices], picture_shape(result)
    if planes.shape[1:] == shape:
        return planes
    kind = cv2.INTER_LINEAR if max(result.camera.scale) > 1 else cv2.INTER_AREA
    return np.stack([cv2.resize(plane, shape[::-1], interpolation=kind) for plane in planes])


def _reduced(result: Result, side: int) -> Floats:
    """Return linear sRGB, reduced by a whole factor to no less than `side` along its longer side."""
    planes = _cropped(result)
    step = max(1, max(planes.shape[1:]) // side)
    return _to_srgb(result, parallel_map(lambda plane: block_means(plane, step), planes))


def _to_srgb(result: Result, planes: Floats | list[Floats]) -> Floats:
    return cv2.transform(cv2.merge(list(planes)), result.camera.colour.camera_to_srgb)


def _render(result: Result, dtype: type, channels: int, finish: Callable[[Floats, int], Array]) -> Array:
    planes, orientation = _cropped(result), result.camera.orientation
    out: Array = np.empty((*upright(planes[0], orientation).shape, channels), dtype)
    # Only the two quarter turns are not their own inverse.
    as_stored = upright(out, {6: 8, 8: 6}.get(orientation, orientation))

    def render_strip(top: int) -> None:
        as_stored[top : top + _STRIP_ROWS] = finish(_to_srgb(result, planes[:, top : top + _STRIP_ROWS]), top)

    parallel_map(render_strip, range(0, planes.shape[1], _STRIP_ROWS), "Rendering")
    return out
