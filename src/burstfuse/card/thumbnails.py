"""A file's small colour picture, for choosing frames by eye."""

import io
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image

from burstfuse.core.burst import Frame
from burstfuse.core.tags import Code
from burstfuse.formats.read.camera_raw import read_camera_raw
from burstfuse.formats.read.libraw import opened
from burstfuse.formats.read.paths import RAW_SUFFIXES
from burstfuse.formats.read.picture_file import read_picture
from burstfuse.formats.read.tags import FileTags, read_tags
from burstfuse.render.orientation import upright
from burstfuse.report.small import as_shot, fitted
from burstfuse.runtime.arrays import Array

_SIDE_PX = 480
_CAMERA_LIFT_EV = 1.0  # About what a camera's own curve adds to the mid-tones.


def colour_thumbnail(path: Path) -> Array:
    """Return upright 8-bit RGB: the camera's own preview where there is one, as that is much the quickest.

    Raises:
        InputError: The file cannot be read.
    """
    tags, is_raw = read_tags(path), path.suffix.lower() in RAW_SUFFIXES
    with suppress(Exception):  # Decoders raise anything at all. The slow way then works, or names the cause.
        pixels = _reduced_jpeg(_embedded(path, tags) if is_raw else path)
        return upright(pixels, int(tags.first.number(Code.Orientation)))
    if is_raw:
        return _from_samples(read_camera_raw(path, tags)[0])
    pixels, _, orientation = read_picture(path, tags)
    small = np.atleast_3d(fitted(pixels, _SIDE_PX) >> 8 * (pixels.itemsize - 1)).astype(np.uint8)
    return upright(np.broadcast_to(small, (*small.shape[:2], 3)), orientation)


def _embedded(path: Path, tags: FileTags) -> BinaryIO:
    with opened(path, tags) as raw:
        return io.BytesIO(raw.extract_thumb().data)


def _reduced_jpeg(file: Path | BinaryIO) -> Array:
    with Image.open(file, formats=["JPEG"]) as image:
        image.draft("RGB", (_SIDE_PX // 2,) * 2)
        return fitted(np.asarray(image.convert("RGB")), _SIDE_PX)


def _from_samples(frame: Frame) -> Array:
    """Reduce each site of the colour filter by itself, and average those of a colour."""
    period, shown = frame.period, frame.camera.shown(frame.shape)
    sides = np.multiply(shown[2:], frame.camera.scale)
    size = np.ceil(sides[::-1] * min(_SIDE_PX / sides.max(), 1 / period)).astype(int).tolist()
    signal = np.zeros((size[1], size[0], 3), np.float32)
    for (layer, y, x), colour in np.ndenumerate(frame.cfa):
        sites = frame.samples[layer, *shown.slices][
            (y - shown.top) % period :: period, (x - shown.left) % period :: period
        ]
        counts = cv2.resize(sites.astype(np.float32), size, interpolation=cv2.INTER_AREA) - frame.black_dn[layer, y, x]
        signal[..., colour] += counts / np.count_nonzero(frame.cfa == colour)
    return as_shot(
        signal * np.float32(2 ** (frame.camera.baseline_ev + _CAMERA_LIFT_EV) / frame.range_dn), frame.camera
    )
