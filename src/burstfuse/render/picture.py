"""A result as a picture: cropped, in square pixels and sRGB, and upright."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from burstfuse.core.result import Capture, Result
from burstfuse.options import Finish, Gamut
from burstfuse.render.metering import fit_tone_map
from burstfuse.render.orientation import upright
from burstfuse.render.sharpen import MARGIN_PX
from burstfuse.render.tonemap import ToneMap
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.filters import block_means
from burstfuse.runtime.parallel import parallel_map

_STRIP_ROWS = 64
THUMBNAIL_PX, _PREVIEW_PX = 400, 1000
_BRIGHTEST_MEDIAN = 0.5


def picture_shape(result: Result, long_side: int | None = None) -> tuple[int, int]:
    """Return the picture's height and width before it is turned, reduced to `long_side` if it is larger."""
    sides = np.multiply(result.shown[2:], result.camera.scale)
    height, width = np.rint(sides * min((long_side or np.inf) / sides.max(), 1)).clip(1).astype(int).tolist()
    return height, width


def linear_picture(result: Result, exposure_ev: float, long_side: int | None = None) -> Floats:
    """Return (H, W, 3) linear sRGB."""
    planes, gain = _cropped(result, long_side), np.float32(2**exposure_ev)
    return _render(result, planes, (np.float32, 3), lambda rows, _: cv2.merge(list(np.multiply(rows, gain, out=rows))))


def display_picture(
    result: Result, tones: ToneMap, long_side: int | None = None, bits: int = 8, gamut: Gamut = "srgb"
) -> Array:
    """Return (H, W, 3) display values."""
    planes, placed, capture = _cropped(result, long_side), _placed(tones, result, long_side), result.capture
    return _render(
        result, planes, (f"uint{bits}", 3), lambda rows, top: placed.apply(rows, top, capture, bits, gamut), MARGIN_PX
    )


def hdr_stops(result: Result, tones: ToneMap, long_side: int) -> Floats:
    """Return (H, W): how many stops brighter than `display_picture` an HDR screen shows each pixel."""
    planes, placed = _cropped(result, long_side), _placed(tones, result, long_side)
    return _render(result, planes, (np.float32, 1), lambda rows, top: placed.hdr_stops(rows, top)[..., None])[..., 0]


def suited_tones(result: Result, finish: Finish) -> ToneMap:
    tones = fit_tone_map(reduced(result, THUMBNAIL_PX), finish, result.capture)
    return replace(tones, area=result.grid.area_of(result.shown))


def dng_preview(result: Result, finish: Finish) -> Array:
    """Return a small (h, w, 3) 8-bit sRGB picture that is not turned. It is flat, since editors start from it."""
    small = reduced(result, _PREVIEW_PX)
    thumbnail, stops = small[:, ::4, ::4], result.camera.baseline_ev
    if finish.dng == "mosaic":  # RawTherapee copies the preview's tones, and would blow an overexposed one.
        stops = min(stops, float(np.log2(_BRIGHTEST_MEDIAN / max(float(np.median(thumbnail)), 1e-9))))
    tones = fit_tone_map(thumbnail, Finish(style="flat", exposure_ev=finish.exposure_ev), Capture(baseline_ev=stops))
    return replace(tones, shape=small.shape[1:]).apply(small)


def reduced(result: Result, side: int) -> Floats:
    """Return (3, h, w) linear sRGB, reduced by a whole factor to no less than `side` along its longer side."""
    planes = _cropped(result)
    step = max(1, max(planes.shape[1:]) // side)
    return _to_srgb(result, np.stack(parallel_map(lambda plane: block_means(plane, step), planes)))


def _placed(tones: ToneMap, result: Result, long_side: int | None) -> ToneMap:
    return tones.seen_from(result.grid.area_of(result.shown), picture_shape(result, long_side))


def _cropped(result: Result, long_side: int | None = None) -> Floats:
    """Return the part that is shown, in square pixels."""
    planes, shape = result.camera_rgb[:, *result.shown.slices], picture_shape(result, long_side)
    if planes.shape[1:] == shape:
        return planes
    kind = cv2.INTER_LINEAR if np.greater(shape, planes.shape[1:]).any() else cv2.INTER_AREA
    return np.stack(parallel_map(lambda plane: cv2.resize(plane, shape[::-1], interpolation=kind), planes))


def _to_srgb(result: Result, planes: Floats) -> Floats:
    out = np.empty(planes.shape, np.float32)
    np.matmul(result.camera.colour.camera_to_srgb, planes.swapaxes(0, 1), out=out.swapaxes(0, 1))
    return out


def _render(
    result: Result,
    planes: Floats,
    pixel: tuple[type | str, int],
    finish: Callable[[Floats, int], Array],
    margin: int = 0,
) -> Array:
    """Return the upright picture, with `pixel`'s type and channels, that `finish` makes of strips of linear sRGB."""
    orientation = result.camera.orientation
    out: Array = np.empty((*upright(planes[0], orientation).shape, pixel[1]), pixel[0])
    # Only the two quarter turns are not their own inverse.
    as_stored = upright(out, {6: 8, 8: 6}.get(orientation, orientation))
    whole_pixels = np.dtype((np.void, out.itemsize * pixel[1]))  # A turned strip is copied much faster in these.

    def render_strip(top: int) -> None:
        start = max(top - margin, 0)
        rows = finish(_to_srgb(result, planes[:, start : top + _STRIP_ROWS + margin]), start)
        as_stored[top : top + _STRIP_ROWS].view(whole_pixels)[:] = rows[top - start :][:_STRIP_ROWS].view(whole_pixels)

    parallel_map(render_strip, range(0, planes.shape[1], _STRIP_ROWS), "Rendering")
    return out
