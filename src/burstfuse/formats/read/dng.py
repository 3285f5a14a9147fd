"""The DNGs that LibRaw cannot decode exactly: floating-point, JPEG XL and Deflate ones."""

from pathlib import Path

import numpy as np

from burstfuse.core.cfa import LINEAR, parse_cfa
from burstfuse.core.tags import CFA, FLOAT_SAMPLES, Code, Compression, Directory
from burstfuse.errors import InputError
from burstfuse.formats.read.decoded import Decoded, crop_within
from burstfuse.formats.read.mosaic import as_samples
from burstfuse.formats.read.refusals import TO_LINEAR_DNG, check_header, check_pattern, damaged
from burstfuse.formats.read.tags import FileTags
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.limits import check_memory

_RGB_PLANES = b"\0\1\2"


def is_beyond_libraw(raw: Directory) -> bool:
    is_float = raw.number(Code.SampleFormat) == FLOAT_SAMPLES
    return is_float or Compression.of(raw) in (Compression.DEFLATE, Compression.JPEG_XL)


def decode_dng(path: Path, tags: FileTags) -> Decoded:
    """Return the frame that `tags.raw` describes."""
    check_header(path, b"", tags)
    raw, is_float = tags.raw, tags.raw.number(Code.SampleFormat) == FLOAT_SAMPLES
    cfa, monochrome = _layout(path, raw)
    pixels = int(raw.number(Code.ImageLength) * raw.number(Code.ImageWidth))
    check_memory(str(path), pixels)
    try:
        stored = _stored_values(path, raw)
    except MemoryError:
        raise
    except Exception as error:  # Decoders raise anything at all on damaged data.
        raise damaged(path) from error
    if len(stored) != len(cfa):
        raise damaged(path)
    samples = as_samples(stored if len(cfa) == 3 else stored[0], len(cfa), str(path))
    left, top = np.resize(raw.numbers(Code.DefaultCropOrigin), 2)
    width, height = np.resize(raw.numbers(Code.DefaultCropSize), 2)
    orientation = int(tags.first.number(Code.Orientation))
    return Decoded(
        samples=samples,
        cfa=cfa,
        black_dn=np.zeros(cfa.shape, np.float32),
        white_dn=raw.number(Code.WhiteLevel) or (1.0 if is_float else 2 ** raw.number(Code.BitsPerSample) - 1),
        monochrome=monochrome,
        crop=crop_within(top, left, height, width, samples.shape[1:]),
        orientation=orientation if 1 <= orientation <= 8 else 1,
    )


def _layout(path: Path, raw: Directory) -> tuple[Array, bool]:
    """Return the colour filter layout, and whether the sensor is monochrome."""
    layers, is_mosaic = raw.number(Code.SamplesPerPixel) or 1, raw.number(Code.Photometric) == CFA
    if layers not in ((1,) if is_mosaic else (1, 3)) or raw.data(Code.CFAPlaneColor) not in (b"", _RGB_PLANES):
        raise InputError(f"{path} has colours other than red, green and blue alone; {TO_LINEAR_DNG}.")
    if not is_mosaic:
        return (LINEAR, False) if layers == 3 else (parse_cfa("RGGB"), True)
    period, pattern = int(raw.number(Code.CFARepeatPatternDim)), np.frombuffer(raw.data(Code.CFAPattern), np.uint8)
    if not 0 < len(pattern) == period**2:
        raise damaged(path)
    check_pattern(path, cfa := pattern.reshape(1, period, period).copy())
    return cfa, False


def _stored_values(path: Path, raw: Directory) -> Array:
    """Return the (layers, H, W) linear values of the active area."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        file.filehandle.seek(raw.offset)
        page = tifffile.TiffPage(file, index=0)
        # The axes are separate planes, depth, rows, columns and interleaved planes.
        values = np.moveaxis(page.asarray(squeeze=False, maxworkers=1), -1, 0).reshape(-1, *page.shaped[2:4])
    # For better compression, each colour of a mosaic may be stored as a block of its own.
    for axis, code in ((1, Code.RowInterleaveFactor), (2, Code.ColumnInterleaveFactor)):
        if (factor := int(raw.number(code))) > 1:
            places = np.argsort(np.arange(values.shape[axis]) % factor, kind="stable")
            values = values.take(np.argsort(places), axis)
    if len(area := raw.numbers(Code.ActiveArea).astype(int)) == 4:
        values = values[:, area[0] : area[2], area[1] : area[3]]
    if len(table := raw.numbers(Code.LinearizationTable)) and values.dtype.kind == "u":
        values = table.astype(np.uint16).take(values, mode="clip")
    return values
