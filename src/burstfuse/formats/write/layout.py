"""The tags that say how an image lies in a TIFF file."""

from collections.abc import Sequence

import numpy as np

from burstfuse.core.tags import LONG, SHORT, Code, Tag, fraction_tag
from burstfuse.formats.tiff import TiffWriter

# Only a preview is stored as YCbCr.
RGB, YCBCR = 2, 6
_PIXELS_PER_INCH, _INCH = 72, 2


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


def upright_tags() -> list[Tag]:
    """Return the orientation and the nominal resolution that a developed picture must state."""
    sizes = (fraction_tag(code, _PIXELS_PER_INCH, denominator=1) for code in (Code.XResolution, Code.YResolution))
    return [*sizes, *short_tags({Code.ResolutionUnit: _INCH, Code.Orientation: 1})]


def strip_tags(writer: TiffWriter, data: bytes, rows: int) -> list[Tag]:
    """Write an image as one strip."""
    return placed_strip_tags(writer.add(data), len(data), rows)


def placed_strip_tags(offset: int, size: int, rows: int) -> list[Tag]:
    values = {Code.StripOffsets: offset, Code.StripByteCounts: size, Code.RowsPerStrip: rows}
    return [Tag(code, LONG, (value,)) for code, value in values.items()]
