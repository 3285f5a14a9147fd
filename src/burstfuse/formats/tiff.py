"""TIFF directories as bytes. tifffile neither keeps the types of EXIF tags nor writes an EXIF directory."""

import struct
from collections.abc import Iterable
from mmap import mmap
from typing import BinaryIO

import numpy as np

from burstfuse.core.tags import RATIONAL, SRATIONAL, UNDEFINED, Code, Directory, Tag

_ITEMS = dict(enumerate(("u1", "u1", "u2", "u4", "u4", "i1", "u1", "i2", "i4", "i4", "f4", "f8", "u4"), 1))
# TIFF's own number, and those of Panasonic and Olympus.
_MAGICS = (42, 0x55, 0x4F52, 0x5352)
_MOST_TAGS, _MOST_BYTES, _MOST_TABLE_BYTES = 512, 2**22, 2**26
BYTE_ORDERS = {b"II": "<", b"MM": ">"}


def read_directory(data: mmap, start: int = 0, offset: int | None = None, order: str | None = None) -> Directory:
    """Return a directory, by default the first, of the TIFF data at `start`. Whatever is damaged is left out.

    Args:
        order: For data without a TIFF header, such as maker notes.
    """
    directory = Directory()
    if order is None:
        order = BYTE_ORDERS.get(data[start : start + 2])
        if order is None or start + 8 > len(data):
            return directory
        magic, first = struct.unpack_from(order + "HI", data, start + 2)
        if magic not in _MAGICS:
            return directory
        offset = first if offset is None else offset
    at = start + (offset or 0)
    if not start + 8 <= at <= len(data) - 2:
        return directory
    directory.order, directory.offset = order, at - start
    entries = min(struct.unpack_from(order + "H", data, at)[0], _MOST_TAGS, (len(data) - at - 2) // 12)
    for entry in range(at + 2, at + 2 + 12 * entries, 12):
        code, kind, count, pointer = struct.unpack_from(order + "HHII", data, entry)
        if kind in _ITEMS:
            item = np.dtype(order + _ITEMS[kind])
            size = count * item.itemsize * (2 if kind in (RATIONAL, SRATIONAL) else 1)
            place = entry + 8 if size <= 4 else start + pointer
            is_table = code in (Code.ProfileGainTableMap, Code.ProfileGainTableMap2) and code not in directory
            if 0 < size <= min(len(data) - place, _MOST_TABLE_BYTES if is_table and kind == UNDEFINED else _MOST_BYTES):
                stored = data[place : place + size]
                values = stored if item.itemsize == 1 else tuple(np.frombuffer(stored, item).tolist())
                directory[code], directory.places[code] = Tag(code, kind, values), place
    if (end := at + 2 + 12 * entries) + 4 <= len(data):
        (directory.next_offset,) = struct.unpack_from(order + "I", data, end)
    return directory


class TiffWriter:
    """Writes little-endian TIFF from the inside out: data, then the directories that point to them."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.write(b"II*\0\0\0\0\0")

    def add(self, data: bytes | memoryview) -> int:
        """Write `data`, and return its offset."""
        offset = self._file.tell()
        self._file.writelines([data, b"\0" * (len(data) % 2)])
        return offset

    def add_directory(self, tags: Iterable[Tag]) -> int:
        """Write a directory, and return its offset. Of tags with one code, the last counts."""
        entries = []
        for code, kind, values in sorted({tag.code: tag for tag in tags}.values()):
            data = values if isinstance(values, bytes) else np.array(values, "<" + _ITEMS[kind]).tobytes()
            field = data if len(data) <= 4 else struct.pack("<I", self.add(data))
            count = len(values) // (2 if kind in (RATIONAL, SRATIONAL) else 1)
            entries.append(struct.pack("<HHI4s", code, kind, count, field))
        return self.add(struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4))

    def finish(self, first_directory: Iterable[Tag]) -> None:
        offset = self.add_directory(first_directory)
        self._file.seek(4)
        self._file.write(struct.pack("<I", offset))
