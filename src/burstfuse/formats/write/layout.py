"""The tags that say how an image lies in a TIFF file."""

from collections.abc import Sequence

import numpy as np

from burstfuse.core.tags import LONG, SHORT, Code, Tag
from burstfuse.formats.tiff import TiffWriter

# Only a preview is stored as YCbCr.
RGB, YCBCR = 2, 6


def short_tags(values: dict[int, int | Sequence[int]]) -> list[Tag]:
    return [Tag(code, SHORT, tuple(np.ravel(value).tolist())) for code, value in values.items()]


def image_tags(shape: tuple[int, ...], layers: int, bits: int, photometric: int, compression: int) -> list[Tag]:
    longs = {Code.NewSubfileType: int(photometric == YCBCR), Code.ImageLength: shape[0], Code.ImageWidth: shape[1]}
    shorts: dict[int, int | Sequence[int]] = {
        Code.BitsPerSample: (bits,) * layers,
        Code.Compression: compression,
        Code.Photometric: photometric,
        Code.SamplesPerPixel: layers,
        Code.PlanarConfiguration: 1,
    }
    return [*(Tag(code, LONG, (value,)) for code, value in longs.items()), *short_tags(shorts)]


def strip_tags(writer: TiffWriter, data: bytes, rows: int) -> list[Tag]:
    """Write an image as one strip."""
    return placed_strip_tags(writer.add(data), len(data), rows)


def placed_strip_tags(offset: int, size: int, rows: int) -> list[Tag]:
    values = {Code.StripOffsets: offset, Code.StripByteCounts: size, Code.RowsPerStrip: rows}
    return [Tag(code, LONG, (value,)) for code, value in values.items()]
