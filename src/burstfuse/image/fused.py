"""The merged image as Python's users hold it: a result, its history, and the ways to show and save it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from burstfuse.analysis.result import Analysis
from burstfuse.core.grid import Grid
from burstfuse.core.result import Capture, Result
from burstfuse.core.tiles import Box
from burstfuse.errors import InputError
from burstfuse.formats.write.save import save_to_file, save_to_path
from burstfuse.image import placing
from burstfuse.image.capture import capture_of
from burstfuse.merge.usage import Usage
from burstfuse.options import Finish, Format
from burstfuse.render import picture
from burstfuse.render.tonemap import ToneMap
from burstfuse.runtime.arrays import Array, Floats

_AS_IT_IS = Finish()


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class FusedImage(Result):
    """One merged image.

    Attributes:
        camera_rgb: (3, H, W) radiance, not white-balanced, cropped or turned. 1 is the reference frame's white level.
        grid: Where those pixels lie on the sensor.
        analysis: What was measured and decided about each frame.
        usage: How much of each frame went into the result.
        usage_grid: Where `usage.rejected` lies on the sensor.
    """

    analysis: Analysis
    usage: Usage
    usage_grid: Grid

    def __post_init__(self) -> None:
        Result.__post_init__(self)
        # Any NaN or infinity shows in a sum, and every output is made from these values.
        with np.errstate(all="ignore"):
            is_finite = np.isfinite([cv2.sumElems(plane) for plane in self.camera_rgb]).all()
        if not is_finite:
            name = self.analysis.frames[self.analysis.reference].frame.name
            raise InputError(
                f"{name} and its burst merge to values that are not numbers; check the files and their levels."
            )

    def __repr__(self) -> str:
        (height, width), frames = self.grid.shape, self.analysis.frames
        used = sum(not it.dropped for it in frames)
        return f"<FusedImage {width}x{height} at scale {self.grid.scale:g}, from {used} of {len(frames)} frames>"

    @property
    def capture(self) -> Capture:
        return capture_of(self.camera, self.analysis, self.usage)

    def linear_srgb(self, exposure_ev: float = 0.0) -> Floats:
        """Return (H, W, 3) white-balanced linear sRGB, cropped and upright. 1 is the reference's white level."""
        return picture.linear_picture(self, exposure_ev)

    @property
    def picture_size(self) -> tuple[int, int]:
        """The width and height of the whole upright picture at a scale of 1, even if this is a region or preview."""
        return placing.picture_size(self.camera, self.grid.sensor_shape)

    @property
    def view(self) -> placing.View:
        """The part of the whole upright picture that this image shows."""
        return placing.view_of(self.grid.area_of(self.shown), self.camera, self.grid.sensor_shape)

    def region_of(self, view: Sequence[float]) -> Box:
        """Return the `region` for `fuse` that shows (left, top, right, bottom), in shares of the upright picture."""
        return placing.region_of(placing.View(*view), self.camera, self.grid.sensor_shape)

    def tone_map(self, finish: Finish = _AS_IT_IS) -> ToneMap:
        """Return the tone mapping that suits this image."""
        return picture.suited_tones(self, finish)

    def display_srgb(self, tone_map: ToneMap | None = None) -> Array:
        """Return (H, W, 3) tone-mapped 8-bit sRGB, cropped and upright.

        Args:
            tone_map: By default this image's own. With a preview's, a region looks as it does within the whole.
        """
        return picture.display_picture(self, tone_map or self.tone_map())

    def save(
        self,
        path: str | os.PathLike[str] | BinaryIO,
        finish: Finish = _AS_IT_IS,
        *,
        force: bool = False,
        format: Format | None = None,
        tone_map: ToneMap | None = None,
    ) -> None:
        """Write a .dng, .exr, .tif, .jpg or .png file, completely or not at all.

        Args:
            path: A path, or a binary file object, which is left open.
            force: Replace an existing file. One of the burst's own frames is never replaced.
            format: What to write into a file object.
            tone_map: For a finished picture, the exposure and look to use in place of those of `finish`.

        Raises:
            OutputError: The file exists, its format is unknown, or it cannot be written.
        """
        if isinstance(path, str | os.PathLike):
            inputs = [it.frame.path for it in self.analysis.frames if it.frame.path]
            save_to_path(self, Path(path), finish, tone_map, format, inputs, force=force)
        else:
            save_to_file(self, path, finish, tone_map, format)
