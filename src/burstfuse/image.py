"""The result of a merge."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from burstfuse.analysis import Analysis
from burstfuse.arrays import Array, Floats
from burstfuse.burst import Camera
from burstfuse.errors import InputError, OutputError
from burstfuse.filters import block_means
from burstfuse.merge.usage import Usage
from burstfuse.parallel import parallel_map
from burstfuse.read.paths import PathLike
from burstfuse.render.orientation import upright
from burstfuse.render.tonemap import ToneMap, fit_tone_map
from burstfuse.settings import Finish
from burstfuse.write.brightness import Brightness
from burstfuse.write.dng import write_dng
from burstfuse.write.metadata import exif_block
from burstfuse.write.pictures import ULTRA_HDR_PX, write_display, write_exr, write_tiff, write_ultra_hdr
from burstfuse.write.target import atomically, check_target

_STRIP_ROWS = 32
_THUMBNAIL_PX, _PREVIEW_PX = 400, 1000
_AS_IT_IS = Finish()
_BRIGHTEST_MEDIAN = 0.5


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class FusedImage:
    """One merged image.

    Attributes:
        camera_rgb: (3, H, W) radiance over the whole sensor, not white-balanced, cropped or turned. 1 is the
            reference frame's white level.
        analysis: What was measured and decided about each frame.
        usage: How much of each frame went into the result.
    """

    camera_rgb: Floats
    analysis: Analysis
    usage: Usage

    def __post_init__(self) -> None:
        # Any NaN or infinity shows in a sum, and every output is made from these values.
        with np.errstate(all="ignore"):
            is_finite = np.isfinite([cv2.sumElems(plane) for plane in self.camera_rgb]).all()
        if not is_finite:
            name = self.analysis.frames[self.analysis.reference].frame.name
            raise InputError(
                f"{name} and its burst merge to values that are not numbers; check the files and their levels."
            )

    @property
    def camera(self) -> Camera:
        return self.analysis.frames[self.analysis.reference].frame.camera

    @property
    def headroom(self) -> float:
        """The radiance at which the shortest frame clips. It depends on the exposures, never on the scene."""
        gains = self.camera.lens.gains
        ceiling = max(max(1.0, float(it.sensor.clip.max())) / it.exposure for it in self.analysis.sources())
        return ceiling * (1 if gains is None else max(float(gains.max()), 1))

    def linear_srgb(self, exposure_ev: float = 0.0) -> Floats:
        """Return (H, W, 3) white-balanced linear sRGB, cropped and upright. 1 is the reference's white level."""
        return self._render(np.float32, 3, lambda rows, _: np.multiply(rows, 2**exposure_ev, out=rows))

    def tone_map(self, finish: Finish = _AS_IT_IS) -> ToneMap:
        """Return the tone mapping that suits this image."""
        return _fitted_tones(self._reduced(_THUMBNAIL_PX), self._shape, self.camera.baseline_ev, finish)

    def display_srgb(self, tone_map: ToneMap | None = None) -> Array:
        """Return (H, W, 3) tone-mapped 8-bit sRGB, cropped and upright."""
        return self._render(np.uint8, 3, (tone_map or self.tone_map()).apply)

    def save(self, path: PathLike, finish: Finish = _AS_IT_IS, *, force: bool = False) -> None:
        """Write a .dng, .exr, .tif, .jpg or .png file, completely or not at all.

        Args:
            force: Replace an existing file. One of the burst's own frames is never replaced.

        Raises:
            OutputError: The file exists, its format is unknown, or it cannot be written.
        """
        path = Path(path)
        kind = check_target(path, [it.frame.path for it in self.analysis.frames if it.frame.path], force=force)
        finish.check_suits(kind)
        if finish.ultrahdr and max(self._shape) > ULTRA_HDR_PX:
            raise OutputError(f"{path} would pass Ultra HDR's {ULTRA_HDR_PX} pixels a side; leave out --ultrahdr.")
        if kind == "dng":
            return self._save_dng(path, finish, force=force)
        with atomically(path, force=force) as file:
            if kind in ("exr", "tif"):
                (write_exr if kind == "exr" else write_tiff)(file, self.linear_srgb(finish.exposure_ev), self.camera)
            elif finish.ultrahdr:
                rgba = self._render(np.float16, 4, self.tone_map(finish).apply_for_hdr)
                write_ultra_hdr(file, rgba, exif_block(self.camera))
            else:
                write_display(file, kind, self.display_srgb(self.tone_map(finish)), exif_block(self.camera))

    def _save_dng(self, path: Path, finish: Finish, *, force: bool) -> None:
        small = self._reduced(_PREVIEW_PX)
        thumbnail, stops = small[::4, ::4], self.camera.baseline_ev
        if finish.dng == "mosaic":  # RawTherapee copies the preview's tones, and would blow an overexposed one.
            stops = min(stops, math.log2(_BRIGHTEST_MEDIAN / max(float(np.median(thumbnail)), 1e-9)))
        preview = _fitted_tones(thumbnail, (small.shape[0], small.shape[1]), stops, finish).apply(small)
        brightness = Brightness(camera=self.camera, stops=math.log2(self.headroom), exposure_ev=finish.exposure_ev)
        with atomically(path, force=force) as file:
            write_dng(file, finish.dng, self.camera_rgb, self.analysis.frames[0].frame.cfa, brightness, preview)
            # Before the DNG has its name, so that a batch never takes it for done without its sidecar.
            brightness.update_sidecar(path)

    @property
    def _shape(self) -> tuple[int, int]:
        """The picture's height and width before it is turned."""
        box, (down, across) = self.camera.shown(self.camera_rgb.shape[1:]), self.camera.scale
        return max(round(box.height * down), 1), max(round(box.width * across), 1)

    def _cropped(self) -> Floats:
        """Return the part that is shown, in square pixels."""
        planes = self.camera_rgb[:, *self.camera.shown(self.camera_rgb.shape[1:]).slices]
        if planes.shape[1:] == self._shape:
            return planes
        kind = cv2.INTER_LINEAR if max(self.camera.scale) > 1 else cv2.INTER_AREA
        return np.stack([cv2.resize(plane, self._shape[::-1], interpolation=kind) for plane in planes])

    def _reduced(self, side: int) -> Floats:
        """Return linear sRGB, reduced by a whole factor to no less than `side` along its longer side."""
        planes = self._cropped()
        step = max(1, max(planes.shape[1:]) // side)
        return self._to_srgb(parallel_map(lambda plane: block_means(plane, step), planes))

    def _to_srgb(self, planes: Floats | list[Floats]) -> Floats:
        return cv2.transform(cv2.merge(list(planes)), self.camera.colour.camera_to_srgb)

    def _render(self, dtype: type, channels: int, finish: Callable[[Floats, int], Array]) -> Array:
        planes, orientation = self._cropped(), self.camera.orientation
        out: Array = np.empty((*upright(planes[0], orientation).shape, channels), dtype)
        # Only the two quarter turns are not their own inverse.
        as_stored = upright(out, {6: 8, 8: 6}.get(orientation, orientation))

        def render_strip(top: int) -> None:
            as_stored[top : top + _STRIP_ROWS] = finish(self._to_srgb(planes[:, top : top + _STRIP_ROWS]), top)

        parallel_map(render_strip, range(0, planes.shape[1], _STRIP_ROWS), "Rendering")
        return out


def _fitted_tones(thumbnail: Floats, shape: tuple[int, int], stops: float, finish: Finish) -> ToneMap:
    """Return the tone mapping of a picture that is first brightened by `stops`."""
    gain = 2**stops
    tones = fit_tone_map(thumbnail * gain, shape, finish.exposure_ev, finish.tone)
    return replace(
        tones, gains=tones.gains * gain, middle_gain=tones.middle_gain * gain, darkest_ev=tones.darkest_ev - stops
    )
