"""Whether two shots show the same scene, judged on thumbnails at any two exposures."""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from burstfuse.align.search import structure
from burstfuse.errors import InputError
from burstfuse.formats.read.camera_raw import read_camera_raw
from burstfuse.formats.read.dng import is_beyond_libraw
from burstfuse.formats.read.libraw import opened
from burstfuse.formats.read.paths import PICTURE_SUFFIXES
from burstfuse.formats.read.picture_file import read_picture
from burstfuse.formats.read.tags import FileTags, read_tags
from burstfuse.runtime.arrays import Array, Floats

_SHAPE = (64, 96)
_REACH = (9, 13)
_LEAST_CORRELATION = 0.4


def thumbnail(path: Path) -> Floats | None:
    """Return a small grey picture, display-encoded from 0 to 1, or None if the file cannot be read."""
    tags = read_tags(path)
    with suppress(InputError):
        if path.suffix.lower() in PICTURE_SUFFIXES:
            return _from_picture(path, tags)
        if not is_beyond_libraw(tags.raw):
            return _from_libraw(path, tags)
        frame = read_camera_raw(path, tags)[0]
        return _from_samples(frame.samples[len(frame.samples) // 2], float(frame.black_dn.mean()), frame.range_dn)
    return None


def _from_picture(path: Path, tags: FileTags) -> Floats:
    pixels = read_picture(path, tags).pixels
    return _reduced(pixels[..., pixels.shape[2] // 2]) / np.float32(np.iinfo(pixels.dtype).max)


def _from_libraw(path: Path, tags: FileTags) -> Floats:
    import rawpy

    with opened(path, tags) as raw:
        with suppress(rawpy.LibRawNonFatalError, cv2.error):
            # The camera's own preview is some twenty times quicker than the raw data.
            if (preview := raw.extract_thumb()).format == rawpy.ThumbFormat.JPEG:
                flags = cv2.IMREAD_REDUCED_GRAYSCALE_2 if len(preview.data) < 2e5 else cv2.IMREAD_REDUCED_GRAYSCALE_8
                grey = cv2.imdecode(np.frombuffer(preview.data, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)
                return _reduced(np.asarray(grey, np.float32) / 255)
        samples, black = raw.raw_image_visible, np.mean(raw.black_level_per_channel)
        plane = samples if samples.ndim == 2 else samples[..., samples.shape[2] // 3]
        return _from_samples(plane, black, max(raw.white_level - black, 1))


def _from_samples(plane: Array, black_dn: float, range_dn: float) -> Floats:
    return np.sqrt(np.clip((_reduced(cv2.blur(plane, (2, 2))) - black_dn) / range_dn, 0, 1), dtype=np.float32)


def _reduced(grey: Array) -> Floats:
    return cv2.resize(grey.astype(np.float32), _SHAPE[::-1], interpolation=cv2.INTER_AREA)


def differ(first: Floats | None, second: Floats | None) -> bool:
    """Tell whether two thumbnails clearly show different scenes. Blank ones differ from nothing."""
    if first is None or second is None:
        return False
    # Both are cut to the share of the scene that neither clips nor crushes.
    dark = max(float(np.mean(image < 0.02)) for image in (first, second))
    bright = min(float(np.mean(image < 0.94)) for image in (first, second))
    if bright - dark < 0.15:
        return False
    bands = []
    for image in (first, second):
        cut = np.clip(image, *np.quantile(image, [dark, bright]).tolist())
        # The finest band's median is the noise's, of which the band-pass lets through a seventh of the variance.
        noise = float(np.median(np.abs(cv2.Laplacian(image, -1))) / 3) ** 2 + 1e-6
        if (cv2.GaussianBlur(cut, (0, 0), 1.2) - cv2.GaussianBlur(cut, (0, 0), 4)).var() < 0.15 * noise:
            return False
        bands.append(structure(cut, noise / 7))
    padded = np.pad(bands[1], [(reach, reach) for reach in _REACH])
    return bool(cv2.matchTemplate(padded, bands[0], cv2.TM_CCORR_NORMED).max() < _LEAST_CORRELATION)
