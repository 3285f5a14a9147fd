"""Whether a file holds the pixels that its header promises. Some decoders read past the end without a word."""

import math

from burstfuse.core.tags import Code, Compression, Directory

_RW2_WIDTH, _RW2_HEIGHT, _RW2_FORMAT, _RW2_OFFSET = 0x02, 0x03, 0x2D, 0x118
# Up to this format, Panasonic stores at a fixed rate: at the least, 14 pixels in 16 bytes.
_RW2_LAST_FIXED_FORMAT, _RW2_BYTES_PER_PIXEL = 7, 16 / 14


def dng_is_cut_short(raw: Directory, file_bytes: int) -> bool:
    """Tell whether strips or tiles of a DNG's raw data are missing, beyond the file, or too small for their pixels."""
    height, width = raw.number(Code.ImageLength), raw.number(Code.ImageWidth)
    if Code.TileOffsets in raw:
        offsets, sizes = raw.numbers(Code.TileOffsets), raw.numbers(Code.TileByteCounts)
        piece = raw.number(Code.TileLength), raw.number(Code.TileWidth)
    else:
        offsets, sizes = raw.numbers(Code.StripOffsets), raw.numbers(Code.StripByteCounts)
        piece = raw.number(Code.RowsPerStrip), width
    pieces = math.prod(
        math.ceil(side / max(step or side, 1)) for side, step in zip((height, width), piece, strict=True)
    )
    # Lossless JPEG takes at least a bit for each sample.
    rates: dict[int, float] = {Compression.NONE: raw.number(Code.BitsPerSample), Compression.JPEG: 1}
    least_bits = height * width * raw.number(Code.SamplesPerPixel) * rates.get(Compression.of(raw), 0)
    is_beyond = any(offset + size > file_bytes for offset, size in zip(offsets, sizes, strict=False))
    return is_beyond or len(offsets) < pieces or least_bits > 8 * (file_bytes - offsets.min(initial=file_bytes))


def rw2_is_cut_short(first: Directory, file_bytes: int) -> bool:
    rate = _RW2_BYTES_PER_PIXEL if first.number(_RW2_FORMAT) <= _RW2_LAST_FIXED_FORMAT else 1 / 8
    pixels = first.number(_RW2_WIDTH) * first.number(_RW2_HEIGHT)
    return first.number(_RW2_OFFSET) + int(pixels * rate) > file_bytes
