"""EXR, TIFF, JPEG and PNG, each with its colour space."""

import struct
from typing import BinaryIO

import cv2
import numpy as np

from burstfuse.core.burst import Camera
from burstfuse.core.tags import FLOAT_SAMPLES, LONG, UNDEFINED, Code, Compression, Tag, fraction_tag
from burstfuse.errors import OutputError
from burstfuse.formats.tiff import TiffWriter
from burstfuse.formats.write.layout import RGB, image_tags, short_tags
from burstfuse.formats.write.metadata import exr_attributes, picture_tags, shot_tags
from burstfuse.runtime.arrays import Array, Floats

# Red, green, blue and white of sRGB, as x and y.
_CHROMATICITIES = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.3127, 0.329)
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
ULTRA_HDR_PX = 8192
_STRIP_ROWS, _PIXELS_PER_INCH, _INCH = 64, 72, 2


def write_tiff(file: BinaryIO, linear_srgb: Floats, camera: Camera) -> None:
    """Write contiguous (H, W, 3) float32."""
    import imagecodecs

    icc = imagecodecs.cms_profile("rgb", whitepoint=_CHROMATICITIES[6:], primaries=_CHROMATICITIES[:6], gamma=1.0)
    writer, tops = TiffWriter(file), range(0, len(linear_srgb), _STRIP_ROWS)
    strips = [linear_srgb[top : top + _STRIP_ROWS].astype("<f4", copy=False).data.cast("B") for top in tops]
    tags = [
        *image_tags(linear_srgb.shape, 3, 32, RGB, Compression.NONE),
        *short_tags({Code.SampleFormat: (FLOAT_SAMPLES,) * 3, Code.RowsPerStrip: _STRIP_ROWS, Code.Orientation: 1}),
        *short_tags({Code.ResolutionUnit: _INCH}),
        *(fraction_tag(code, _PIXELS_PER_INCH, denominator=1) for code in (Code.XResolution, Code.YResolution)),
        Tag(Code.StripOffsets, LONG, tuple(map(writer.add, strips))),
        Tag(Code.StripByteCounts, LONG, tuple(map(len, strips))),
        Tag(Code.ICCProfile, UNDEFINED, icc),
    ]
    writer.finish([*tags, *shot_tags(writer, camera, *picture_tags(is_srgb=False))])


def write_exr(file: BinaryIO, linear_srgb: Floats, camera: Camera) -> None:
    """Write contiguous (H, W, 3) float32."""
    import OpenEXR

    # Lossless compression saves about a tenth of float32, and takes ten times as long.
    header = {"compression": OpenEXR.NO_COMPRESSION, "type": OpenEXR.scanlineimage, "chromaticities": _CHROMATICITIES}
    try:
        OpenEXR.File(header | exr_attributes(camera), {"RGB": linear_srgb}).write(file)
    except RuntimeError as error:  # How the library passes on a failed write.
        raise OSError(str(error).splitlines()[0]) from error


def write_display(file: BinaryIO, kind: str, display_srgb: Array, exif: bytes = b"") -> None:
    """Write (H, W, 3) uint8 as ``"jpg"`` or ``"png"``."""
    import imagecodecs

    blocks = {cv2.IMAGE_METADATA_ICCP: imagecodecs.cms_profile("srgb"), cv2.IMAGE_METADATA_EXIF: exif}
    metadata = {key: np.frombuffer(block, np.uint8) for key, block in blocks.items() if block}
    bgr, options = cv2.cvtColor(display_srgb, cv2.COLOR_RGB2BGR), _JPEG if kind == "jpg" else ()
    ok, data = cv2.imencodeWithMetadata(f".{kind}", bgr, list(metadata), list(metadata.values()), options)
    if not ok:
        raise OutputError(f"The picture is too large for a .{kind} file; write a .tif instead.")
    file.write(data)


def write_ultra_hdr(file: BinaryIO, linear_rgba: Array, exif: bytes) -> None:
    """Write (H, W, 4) float16 linear sRGB, whose 1 is the white of paper, as a JPEG with a gain map."""
    import imagecodecs

    codec = imagecodecs.ULTRAHDR
    data = imagecodecs.ultrahdr_encode(linear_rgba, 95, gamut=codec.CG.BT_709, transfer=codec.CT.LINEAR, nits=1000)
    # The index of images counts from its own place, so a segment may go in before it.
    file.writelines([data[:2], struct.pack(">HH6s", 0xFFE1, len(exif) + 8, b"Exif"), exif, data[2:]])
