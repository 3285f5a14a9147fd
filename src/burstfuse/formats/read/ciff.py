"""The header of a Canon CRW file, whose records (CIFF) are older than EXIF."""

import struct
from mmap import mmap

import numpy as np

from burstfuse.core.tags import SHORT, Code, Directory, Tag, text_tag
from burstfuse.formats.read.maker_notes import CANON_SETTINGS, MakerNotes, canon_notes
from burstfuse.formats.tiff import BYTE_ORDERS

_MAKE_AND_MODEL, _CAMERA_SETTINGS = 0x080A, 0x102D
_KIND_BITS, _HEAP_KINDS = 0xF800, (0x2800, 0x3000)
_ENTRY_BYTES, _MOST_RECORD_BYTES, _MOST_HEAPS = 10, 1024, 64


def read_ciff(data: mmap) -> tuple[Directory, MakerNotes]:
    """Return the make and model as TIFF tags, and the lens.

    Raises:
        struct.error: The file is damaged.
    """
    order, records = BYTE_ORDERS.get(data[:2], "<"), {}
    heaps = [(struct.unpack_from(order + "I", data, 2)[0], len(data))]
    for start, end in heaps:
        table = start + struct.unpack_from(order + "I", data, end - 4)[0]
        for index in range(struct.unpack_from(order + "H", data, table)[0]):
            code, size, offset = struct.unpack_from(order + "HII", data, table + 2 + _ENTRY_BYTES * index)
            if code & _KIND_BITS in _HEAP_KINDS and len(heaps) < _MOST_HEAPS:
                heaps.append((start + offset, start + offset + size))
            elif code in (_MAKE_AND_MODEL, _CAMERA_SETTINGS):
                records[code] = data[start + offset : start + offset + min(size, _MOST_RECORD_BYTES)]
    names = records.get(_MAKE_AND_MODEL, b"").decode(errors="replace").split("\0")
    first = Directory(map(text_tag, (Code.Make, Code.Model), names, strict=False))
    settings = tuple(np.frombuffer(records.get(_CAMERA_SETTINGS, b""), order + "u2").tolist())
    return first, canon_notes(Directory([Tag(CANON_SETTINGS, SHORT, settings)]))
