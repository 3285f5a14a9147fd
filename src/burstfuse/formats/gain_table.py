"""A DNG's ProfileGainTableMap: a phone's local tone mapping, which the editor applies (DNG 1.6 and 1.7)."""

import struct

import numpy as np

from burstfuse.core.grid import Area
from burstfuse.core.tags import UNDEFINED, Code, Directory, Tag

# Rows and columns; their spacing and origin; the length of each table; and the five weights of its input.
_HEADER = "2I4dI5f"
# The second version adds the entries' type, a gamma and the range of gains.
_HEADERS = {Code.ProfileGainTableMap2: _HEADER + "I3f", Code.ProfileGainTableMap: _HEADER}
_ENTRY_TYPES = ("u1", "u2", "f2", "f4")
_GRID, _GRID_AT = struct.Struct("<4d"), 8


def read_gain_table(*directories: Directory) -> Tag | None:
    """Return the newest kind of table that the directories hold, in little-endian order.

    Raises:
        ValueError, IndexError, struct.error: The table is damaged.
    """
    for code, layout in _HEADERS.items():
        for directory in directories:
            if data := directory.data(code):
                header = struct.unpack_from(directory.order + layout, data)
                rows, columns, _, _, _, _, length = header[:7]
                kind = _ENTRY_TYPES[header[-4] if code == Code.ProfileGainTableMap2 else -1]
                entries = np.frombuffer(data, directory.order + kind, offset=struct.calcsize("<" + layout))
                if not 0 < rows * columns * length <= len(entries):
                    raise ValueError("the table is cut short")
                return Tag(code, UNDEFINED, struct.pack("<" + layout, *header) + entries.astype("<" + kind).tobytes())
    return None


def cropped_gain_table(table: Tag, area: Area, shape: tuple[int, ...]) -> Tag:
    """Return the table for `area` of a sensor of `shape`. Its grid is given in shares of the image."""
    assert isinstance(table.values, bytes)
    data = bytearray(table.values)
    spacing, origin = np.reshape(_GRID.unpack_from(data, _GRID_AT), (2, 2))
    start, size = np.divide(np.reshape(area, (2, 2)), shape)
    _GRID.pack_into(data, _GRID_AT, *(spacing / size), *((origin - start) / size))
    return table._replace(values=bytes(data))
