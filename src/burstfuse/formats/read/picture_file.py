"""Decode one developed picture: JPEG, PNG, TIFF, WebP, AVIF or HEIC."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from burstfuse.core.burst import check_size
from burstfuse.core.colour import SPACES
from burstfuse.core.tags import Code
from burstfuse.errors import InputError
from burstfuse.formats.read.profile import ADOBE_RGB, TO_SRGB, Profile, from_codes, from_icc
from burstfuse.formats.read.tags import FileTags
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.limits import check_memory
from burstfuse.runtime.naming import named

# By a file's first bytes: Pillow's module and class, so that no other of its many decoders is ever run.
_OPENERS = {
    rb"\xff\xd8\xff": ("PIL.JpegImagePlugin", "JpegImageFile"),
    rb"\x89PNG": ("PIL.PngImagePlugin", "PngImageFile"),
    rb"RIFF....WEBP": ("PIL.WebPImagePlugin", "WebPImageFile"),
    rb"....ftypavi[fs]": ("PIL.AvifImagePlugin", "AvifImageFile"),
    rb"....ftyp(hei|hev|mif1|msf1)": ("pi_heif", "HeifImageFile"),
}
_HEAD_BYTES, _PNG_DEPTH_AT = 2**14, 24
_GREY, _RGB, _YCBCR = 1, 2, 6  # Values of Photometric.
_UNCALIBRATED = 0xFFFF  # The ColorSpace of a camera that is set to Adobe RGB.


class Picture(NamedTuple):
    """(H, W, 1 or 3) stored values of 8 or 16 bits, their profile if the file has one, and the EXIF orientation."""

    pixels: Array
    profile: Profile | None
    orientation: int


def check_fits(path: Path, height: int, width: int) -> None:
    check_size(str(path), height, width)
    check_memory(str(path), height * width)


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Decoders raise anything at all on damaged data."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{path} is truncated, damaged or not a {path.suffix} image; export it again.") from error


def read_picture(path: Path, tags: FileTags) -> Picture:
    with decoding(path):
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        is_tiff = head.startswith((b"II", b"MM"))
        pixels, profile, turn = _read_tiff(path, tags) if is_tiff else _read_other(path, head, tags)
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    if pixels.shape[2] in (2, 4):
        if pixels[..., -1].min() < np.iinfo(pixels.dtype).max:
            raise InputError(f"{path} is partly transparent; crop that part off, or export it without transparency.")
        pixels = pixels[..., :-1]
    if profile is None and path.name.startswith("_") and tags.photo.number(Code.ColorSpace) == _UNCALIBRATED:
        profile = Profile.of(ADOBE_RGB)  # The camera file system's convention.
    return Picture(pixels, profile, turn if 1 <= turn <= 8 else 1)


def _read_tiff(path: Path, tags: FileTags) -> Picture:
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        check_fits(path, page.imagelength, page.imagewidth)
        if page.photometric not in (_GREY, _RGB, _YCBCR) or page.samplesperpixel > 4 or page.imagedepth > 1:
            raise InputError(f"{path} is CMYK or otherwise neither RGB nor grey; {TO_SRGB}.")
        if page.dtype not in (np.uint8, np.uint16):
            raise unstated_pattern(path)
        pixels = _filled(page.asarray(), page.bitspersample)
        profile = from_icc(path, page.iccprofile) if page.iccprofile else None
        pixels = np.moveaxis(pixels, 0, 2) if page.axes.startswith("S") else pixels
    return Picture(pixels, profile, int(tags.first.number(Code.Orientation)))


def unstated_pattern(path: Path) -> InputError:
    return InputError(
        f"{path} does not state its colour filter pattern; pass it, as in {named('cfa', 'RGGB')}, "
        "or export a developed picture in 8 or 16 bits with its colour profile."
    )


def _read_other(path: Path, head: bytes, tags: FileTags) -> Picture:
    module, name = next(opener for start, opener in _OPENERS.items() if re.match(start, head, re.DOTALL))
    try:
        opener = getattr(import_module(module), name)
    except ImportError as error:
        raise InputError(f"{path} is a HEIC picture; add its decoder with pip install 'burstfuse[heic]'.") from error
    with _opened(path, opener) as image:
        check_fits(path, image.height, image.width)
        if image.mode == "CMYK":
            raise InputError(f"{path} is a CMYK picture, made for print; {TO_SRGB}.")
        profile, pixels = _profile(path, head, image.info), _pixels(path, head, image)
        # These two keep their turn outside of EXIF. Pillow states AVIF's as EXIF, and HEIC comes out upright.
        is_boxed = image.format in ("AVIF", "HEIF")
        turn = image.getexif().get(Code.Orientation, 1) if is_boxed else tags.first.number(Code.Orientation)
    return Picture(pixels, profile, int(turn))


def _opened(path: Path, opener: Any) -> Any:
    from PIL.Image import DecompressionBombError

    try:
        return opener(path)
    except DecompressionBombError as error:
        raise InputError(f"{path} claims more pixels than can be decoded; export it at a smaller size.") from error


def _profile(path: Path, head: bytes, info: dict[str, Any]) -> Profile | None:
    if info.get("icc_profile"):
        return from_icc(path, info["icc_profile"])
    if coded := re.search(rb"colrnclx(....)", head, re.DOTALL):
        return from_codes(path, *struct.unpack(">HH", coded[1]))
    if coded := re.search(rb"\0\0\0\x04cICP(..)", head, re.DOTALL):
        return from_codes(path, *coded[1])
    if "srgb" in info:
        return Profile()
    return Profile.of(SPACES["srgb"]._replace(gamma=1 / info["gamma"])) if info.get("gamma", 0) > 0.1 else None


def _pixels(path: Path, head: bytes, image: Any) -> Array:
    """Pillow would reduce deep colour to 8 bits."""
    if image.format == "PNG" and head[_PNG_DEPTH_AT] == 16:
        import imagecodecs

        return imagecodecs.png_decode(path.read_bytes())
    if image.format == "AVIF" and (depth := re.search(rb"pixi\0{4}.([\x0a\x0c])", head, re.DOTALL)):
        import imagecodecs

        return _filled(imagecodecs.avif_decode(path.read_bytes(), index=0), depth[1][0])
    return np.asarray(image if image.mode in ("L", "LA", "RGB", "RGBA") else image.convert("RGBA"))


def _filled(pixels: Array, bits: int) -> Array:
    """Scale values of so many bits to the range of their type."""
    factor = np.iinfo(pixels.dtype).max / (2**bits - 1)
    return pixels if factor == 1 else np.rint(pixels * np.float32(factor)).astype(pixels.dtype)
