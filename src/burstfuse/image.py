"""The result of a merge."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from burstfuse.analysis import Analysis
from burstfuse.arrays import Array, Floats
from burstfuse.burst import Camera
from burstfuse.parallel import parallel_map
from burstfuse.read.paths import PathLike
from burstfuse.render.orientation import upright
from burstfuse.render.tonemap import ToneMap, fit_tone_map
from burstfuse.tiles import Box
from burstfuse.write.dng import write_dng
from burstfuse.write.pictures import write_display, write_linear
from burstfuse.write.target import atomically, check_target

_STRIP_ROWS = 32
_THUMBNAIL_PX = 400


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class FusedImage:
    """Attributes:
    camera_rgb: (3, H, W) radiance over the whole sensor, not white-balanced, cropped or turned. 1 is the
        reference frame's white level.
    analysis: What was measured and decided about each frame.
    """

    camera_rgb: Floats
    analysis: Analysis

    @property
    def camera(self) -> Camera:
        return self.analysis.frames[self.analysis.reference].frame.camera

    @property
    def headroom(self) -> float:
        """The radiance at which the shortest frame clips. It depends on the exposures, never on the scene."""
        return max(max(1.0, float(it.sensor.clip.max())) / it.exposure for it in self.analysis.sources())

    def linear_srgb(self) -> Floats:
        """Return (H, W, 3) white-balanced linear sRGB, cropped and upright. 1 is the reference's white level."""
        return self._render(np.float32, lambda rows, _: rows)

    def tone_map(self) -> ToneMap:
        """Return the tone mapping that suits this image."""
        planes = self._cropped()
        height, width = planes.shape[1:]
        step = max(1, max(height, width) // _THUMBNAIL_PX)
        whole = planes[:, : max(height // step, 1) * step, : max(width // step, 1) * step]
        size = max(width // step, 1), max(height // step, 1)
        small = np.stack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in whole])
        return fit_tone_map(self._to_srgb(small), (height, width))

    def display_srgb(self, tone_map: ToneMap | None = None) -> Array:
        """Return (H, W, 3) tone-mapped 8-bit sRGB, cropped and upright."""
        return self._render(np.uint8, (tone_map or self.tone_map()).apply)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write a .dng, .exr, .tif, .jpg or .png file, completely or not at all.

        Args:
            force: Replace an existing file. One of the burst's own frames is never replaced.

        Raises:
            OutputError: The file exists, its format is unknown, or it cannot be written.
        """
        path = Path(path)
        kind = check_target(path, [it.frame.path for it in self.analysis.frames if it.frame.path], force=force)
        with atomically(path, force=force) as file:
            if kind == "dng":
                write_dng(file, self._cropped(), self.camera, self.headroom)
            elif kind in ("exr", "tif"):
                write_linear(file, kind, self.linear_srgb())
            else:
                write_display(file, kind, self.display_srgb())

    def _cropped(self) -> Floats:
        return self.camera_rgb[:, *Box(*self.camera.crop).slices] if self.camera.crop else self.camera_rgb

    def _to_srgb(self, planes: Floats) -> Floats:
        return cv2.transform(cv2.merge(list(planes)), self.camera.colour.camera_to_srgb)

    def _render(self, dtype: type, finish: Callable[[Floats, int], Array]) -> Array:
        planes, orientation = self._cropped(), self.camera.orientation
        out: Array = np.empty((*upright(planes[0], orientation).shape, 3), dtype)
        # Only the two quarter turns are not their own inverse.
        as_stored = upright(out, {6: 8, 8: 6}.get(orientation, orientation))

        def render_strip(top: int) -> None:
            as_stored[top : top + _STRIP_ROWS] = finish(self._to_srgb(planes[:, top : top + _STRIP_ROWS]), top)

        parallel_map(render_strip, range(0, planes.shape[1], _STRIP_ROWS), "Rendering")
        return out
