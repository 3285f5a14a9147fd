"""Open a file with LibRaw, or say by name why it cannot be read correctly."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from burstfuse.burst import check_size
from burstfuse.errors import InputError
from burstfuse.read.tags import FileTags
from burstfuse.tiff import Code

_JPEG_XL = 52546
_PICTURES = {b"\xff\xd8\xff": "JPEG", b"\x89PNG": "PNG"}


@contextmanager
def opened(path: Path, tags: FileTags) -> Iterator[Any]:
    """Open a file with LibRaw, whose errors within the block become ours. Nothing is decoded yet."""
    import rawpy

    damaged = f"{path} is truncated or damaged; copy it from the card again, or remove it from the burst."
    try:
        with path.open("rb") as file, rawpy.RawPy() as raw:
            _refuse_by_name(path, file.peek(8), tags)
            if tags.truncated:
                raise InputError(damaged)
            if os.fspath(path).isascii():
                raw.open_file(os.fspath(path))
            else:  # LibRaw takes only names that are valid UTF-8.
                raw.open_buffer(file)
            check_size(str(path), raw.sizes.height, raw.sizes.width)
            yield raw
    except (rawpy.LibRawFileUnsupportedError, rawpy.NotSupportedError, NotImplementedError) as error:
        raise InputError(
            f"{path} is not a RAW file that LibRaw can decode, or is cut short; pass the camera's original file, "
            "or convert it to a losslessly compressed DNG."
        ) from error
    except (rawpy.LibRawError, OSError) as error:
        raise InputError(damaged) from error


def _refuse_by_name(path: Path, start: bytes, tags: FileTags) -> None:
    raw, pattern = tags.raw, tags.raw.numbers(Code.CFARepeatPatternDim).tolist()
    for magic, kind in _PICTURES.items():
        if start.startswith(magic):
            raise InputError(f"{path} is a {kind} picture, not a RAW file; pass the camera's RAW files instead.")
    if raw.number(Code.SampleFormat) == 3:
        raise InputError(f"{path} is a floating-point DNG, such as an earlier merge; remove it from the burst.")
    if raw.number(Code.Compression) == _JPEG_XL:
        raise InputError(f"{path} is a DNG with JPEG XL compression; save it with lossless JPEG compression instead.")
    if pattern not in ([], [2, 2], [6, 6]):
        kind = "Quad Bayer" if pattern == [4, 4] else "unknown"
        raise InputError(f"{path} has a {kind} colour filter pattern; convert it to a linear DNG first.")
    if (height := raw.number(Code.ImageLength)) and (width := raw.number(Code.ImageWidth)):
        check_size(str(path), int(height), int(width))
