"""Why a RAW file cannot be read correctly, said by name."""

from pathlib import Path

from burstfuse.core.burst import check_size
from burstfuse.core.cfa import is_supported
from burstfuse.core.tags import Code, Compression
from burstfuse.errors import InputError
from burstfuse.formats.read.tags import FileTags
from burstfuse.runtime.arrays import Array

TO_LINEAR_DNG = "convert it to a linear DNG first"
_TO_PLAIN_DNG = "convert it to a losslessly compressed DNG"
_PICTURES = {b"\xff\xd8\xff": "JPEG", b"\x89PNG": "PNG"}
_FOVEON = b"FOVb"
_QUAD_PERIODS = ([4, 4], [8, 8])


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is truncated or damaged; copy it from the card again, or remove it from the burst.")


def undecodable(path: Path, tags: FileTags) -> InputError:
    if model := tags.first.text(Code.Model):
        return InputError(
            f"{path} is cut short, or is in a format of the {model} that LibRaw cannot decode; "
            f"copy it from the card again, or {_TO_PLAIN_DNG}."
        )
    return InputError(
        f"{path} is not a RAW file that LibRaw can decode, or is cut short; pass the camera's original file, "
        f"or {_TO_PLAIN_DNG}."
    )


def closed_compression(tags: FileTags) -> str | None:
    """Name the file's compression, if it is one that only other programs can convert."""
    if Compression.of(tags.raw) == Compression.VC5:
        return "GoPro's VC-5"
    return "Nikon's High Efficiency" if tags.maker.high_efficiency else None


def check_header(path: Path, start: bytes, tags: FileTags) -> None:
    """Refuse what a file's first bytes and its tags show to be unreadable."""
    raw, period = tags.raw, tags.raw.numbers(Code.CFARepeatPatternDim).astype(int).tolist()
    for magic, kind in _PICTURES.items():
        if start.startswith(magic):
            raise InputError(f"{path} is a {kind} picture, not a RAW file; pass the camera's RAW files instead.")
    if start.startswith(_FOVEON):
        raise InputError(f"{path} is from a Foveon sensor; {TO_LINEAR_DNG}.")
    if compression := closed_compression(tags):
        raise InputError(f"{path} has {compression} compression, which cannot be decoded here; {_TO_PLAIN_DNG}.")
    if period not in ([], [2, 2], [6, 6]):
        kind = "Quad Bayer" if period in _QUAD_PERIODS else "x".join(map(str, period[:2]))
        raise InputError(f"{path} has a {kind} colour filter pattern; {TO_LINEAR_DNG}.")
    if raw.number(Code.CFALayout) > 1:
        raise InputError(f"{path} has its pixels in staggered rows or columns; {TO_LINEAR_DNG}.")
    if (height := raw.number(Code.ImageLength)) and (width := raw.number(Code.ImageWidth)):
        check_size(str(path), int(height), int(width))
    if tags.truncated:
        raise InputError(
            f"{path} is truncated: pixels are missing; copy it from the card again, or remove it from the burst."
        )


def check_pattern(path: Path, cfa: Array) -> None:
    if cfa.max() > 2 or not is_supported(cfa):
        size = "x".join(map(str, cfa.shape[1:]))
        raise InputError(
            f"{path} has a {size} colour filter pattern that is neither Bayer nor X-Trans; {TO_LINEAR_DNG}."
        )
