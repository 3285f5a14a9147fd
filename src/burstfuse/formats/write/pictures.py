"""EXR, TIFF, JPEG and PNG, each with its colour space."""

from typing import BinaryIO

import cv2
import numpy as np

from burstfuse.core.burst import Camera
from burstfuse.core.colour import D65_XY, LINEAR_SRGB, SPACES, ColourSpace
from burstfuse.core.tags import FLOAT_SAMPLES, LONG, UNDEFINED, Code, Compression, Tag
from burstfuse.errors import OutputError
from burstfuse.formats.tiff import TiffWriter
from burstfuse.formats.write.icc import icc_profile
from burstfuse.formats.write.jpeg import START, jpeg_body, metadata_segments
from burstfuse.formats.write.layout import RGB, image_tags, short_tags, upright_tags
from burstfuse.formats.write.metadata import exif_block, exr_attributes, picture_tags, shot_tags
from burstfuse.formats.write.ultra_hdr import write_ultra_hdr
from burstfuse.options import Finish
from burstfuse.runtime.arrays import Array, Floats

_STRIP_ROWS = 64


def write_tiff(file: BinaryIO, picture: Array, camera: Camera, space: ColourSpace = LINEAR_SRGB) -> None:
    """Write contiguous (H, W, 3) float32, uint16 or uint8."""
    writer, tops, stored = TiffWriter(file), range(0, len(picture), _STRIP_ROWS), picture.dtype.newbyteorder("<")
    strips = [picture[top : top + _STRIP_ROWS].astype(stored, copy=False).data.cast("B") for top in tops]
    samples = FLOAT_SAMPLES if stored.kind == "f" else 1
    tags = [
        *image_tags(picture.shape, 3, 8 * picture.itemsize, RGB, Compression.NONE),
        *short_tags({Code.SampleFormat: (samples,) * 3, Code.RowsPerStrip: _STRIP_ROWS}),
        *upright_tags(),
        Tag(Code.StripOffsets, LONG, tuple(map(writer.add, strips))),
        Tag(Code.StripByteCounts, LONG, tuple(map(len, strips))),
        Tag(Code.ICCProfile, UNDEFINED, icc_profile(space)),
    ]
    writer.finish([*tags, *shot_tags(writer, camera, *picture_tags(is_srgb=space == SPACES["srgb"]))])


def write_exr(file: BinaryIO, linear_srgb: Floats, camera: Camera) -> None:
    """Write contiguous (H, W, 3) float32."""
    import OpenEXR

    # Lossless compression saves about a tenth of float32, and takes ten times as long.
    header = {"compression": OpenEXR.NO_COMPRESSION, "type": OpenEXR.scanlineimage}
    header["chromaticities"] = (*LINEAR_SRGB.primaries, *D65_XY)
    try:
        OpenEXR.File(header | exr_attributes(camera), {"RGB": linear_srgb}).write(file)
    except RuntimeError as error:  # How the library passes on a failed write.
        raise OSError(str(error).splitlines()[0]) from error


def write_png(file: BinaryIO, picture: Array, camera: Camera, finish: Finish) -> None:
    """Write (H, W, 3) uint8 or uint16."""
    kinds = [cv2.IMAGE_METADATA_EXIF, cv2.IMAGE_METADATA_ICCP]
    blocks = [np.frombuffer(block, np.uint8) for block in _described(picture, camera, finish)]
    ok, data = cv2.imencodeWithMetadata(".png", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), kinds, blocks)
    if not ok:
        raise OutputError("The picture is too large for a .png file; write a .tif instead.")
    file.write(data)


def write_jpeg(file: BinaryIO, picture: Array, camera: Camera, finish: Finish, hdr_stops: Floats | None = None) -> None:
    """Write (H, W, 3) uint8, with a gain map if there are `hdr_stops`."""
    segments, body = metadata_segments(*_described(picture, camera, finish)), jpeg_body(picture, int(finish.quality))
    if hdr_stops is None:
        file.writelines([START, segments, body])
    else:
        write_ultra_hdr(file, segments, body, hdr_stops)


def _described(picture: Array, camera: Camera, finish: Finish) -> tuple[bytes, bytes]:
    """Return a finished picture's EXIF and profile."""
    return exif_block(camera, picture.shape, is_srgb=finish.gamut == "srgb"), icc_profile(SPACES[finish.gamut])
