"""JPEG files, encoded in bands on all cores."""

import struct

import cv2

from burstfuse.errors import OutputError
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.parallel import parallel_map

START, _END = b"\xff\xd8", b"\xff\xd9"
APP1, APP2 = 0xE1, 0xE2
_APP0, _FRAME, _SCAN, _RESTART_INTERVAL, _FIRST_RESTART = 0xE0, 0xC0, 0xDA, 0xDD, 0xD0
_BLOCK_PX, _RESTART_MARKERS = 8, 8
_LONGEST_PX = 65500
_BAND_ROWS = 64  # At the greatest width, a band's blocks can still be counted in 16 bits.


def segment(marker: int, data: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data


def metadata_segments(exif: bytes, icc: bytes) -> bytes:
    """Return what follows `START`. The profile is the first of one part."""
    return segment(APP1, b"Exif\0\0" + exif) + segment(APP2, b"ICC_PROFILE\0\1\1" + icc)


def jpeg_body(picture: Array, quality: int) -> bytes:
    """Return all that follows the metadata, for 8-bit RGB or grey. Colour keeps its full resolution.

    Each band is a JPEG of its own with the standard tables, so their scans join at restart markers.
    """
    height, width = picture.shape[:2]
    if max(height, width) > _LONGEST_PX:
        raise OutputError("The picture is too large for a .jpg file; write a .tif instead.")
    options = (
        cv2.IMWRITE_JPEG_QUALITY,
        quality,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
    )

    def encode(top: int) -> tuple[list[bytes], bytes]:
        band = picture[top : top + _BAND_ROWS]
        band = cv2.cvtColor(band, cv2.COLOR_RGB2BGR) if band.ndim == 3 else band
        return _split(cv2.imencode(".jpg", band, options)[1].tobytes())

    bands = parallel_map(encode, range(0, height, _BAND_ROWS))
    *tables, scan_header = bands[0][0]
    parts = [it[:5] + struct.pack(">H", height) + it[7:] if it[1] == _FRAME else it for it in tables if it[1] != _APP0]
    blocks = -(-width // _BLOCK_PX) * (_BAND_ROWS // _BLOCK_PX)
    parts += [segment(_RESTART_INTERVAL, struct.pack(">H", blocks)), scan_header]
    for index, (_, scan) in enumerate(bands):
        parts += [scan, bytes((0xFF, _FIRST_RESTART + index % _RESTART_MARKERS))]
    return b"".join([*parts[:-1], _END])


def _split(data: bytes) -> tuple[list[bytes], bytes]:
    """Return a JPEG's segments, up to the header of its one scan, and that scan."""
    segments: list[bytes] = []
    at = len(START)
    while not segments or segments[-1][1] != _SCAN:
        segments.append(data[at : at + 2 + int.from_bytes(data[at + 2 : at + 4])])
        at += len(segments[-1])
    return segments, data[at : -len(_END)]
