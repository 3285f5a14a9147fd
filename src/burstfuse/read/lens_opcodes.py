"""A DNG's lens corrections, from its opcode lists (DNG 1.4, chapter 6)."""

import struct
from collections.abc import Iterator

import numpy as np

from burstfuse.arrays import Array
from burstfuse.burst import Lens
from burstfuse.tiff import Code, Directory

_WARP, _VIGNETTE, _GAIN_MAP = 1, 3, 9
# Bad pixels are found from the frames themselves, and LibRaw applies the tone curve of a lossy file.
_DONE_ELSEWHERE = (4, 5, 8)
_NODES = 129
_MOST_GAIN = 64


def read_lens(raw: Directory, cfa: Array, shape: tuple[int, int], origin: Array) -> tuple[Lens, list[int]]:
    """Return the corrections, and the numbers of the opcodes that cannot be applied.

    Args:
        origin: Where (y, x) the samples start in the file's active area.

    Raises:
        ValueError, struct.error: A list is damaged.
    """
    y, x = np.mgrid[0 : 1 : _NODES * 1j, 0 : 1 : _NODES * 1j]
    gains, warp, unknown = np.ones((*cfa.shape, _NODES, _NODES), np.float32), None, []
    for code in (Code.OpcodeList1, Code.OpcodeList2, Code.OpcodeList3):
        for number, data in _opcodes(raw.data(code)):
            if number == _GAIN_MAP:
                _apply_gain_map(data, gains, origin, cfa if code == Code.OpcodeList3 else None)
            elif number == _VIGNETTE:
                *terms, centre_x, centre_y = struct.unpack(">7d", data)
                squared = ((y - centre_y) * shape[0]) ** 2 + ((x - centre_x) * shape[1]) ** 2
                gains *= np.polynomial.polynomial.polyval(squared / squared.max(), [1, *terms])
            elif number == _WARP and warp is None:
                values = np.frombuffer(data, ">f8", offset=4)
                warp = np.hstack([np.resize(values[:-2].reshape(-1, 6), (3, 6)), np.tile(values[-2:], (3, 1))])
            elif number not in _DONE_ELSEWHERE:
                unknown.append(number)
    by_colour = np.stack([gains[cfa == colour].mean(0) for colour in range(3)])
    sound = by_colour.min() > 1 / _MOST_GAIN and by_colour.max() < _MOST_GAIN
    if not sound or (warp is not None and not np.abs(warp).max() < 10):
        raise ValueError("the corrections are absurd")
    return Lens(gains=by_colour if (by_colour != 1).any() else None, warp=warp), unknown


def _opcodes(data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 4
    for _ in range(int.from_bytes(data[:4])):
        number, _, _, size = struct.unpack_from(">4I", data, at)
        yield number, data[at + 16 : at + 16 + size]
        at += 16 + size


def _apply_gain_map(data: bytes, gains: Array, origin: Array, planes: Array | None) -> None:
    """Multiply the gains of the sites that a map covers. After demosaicking, `planes` gives each site's plane."""
    top, left, _, _, plane, count, row_pitch, column_pitch, rows, columns = struct.unpack_from(">10I", data)
    spacing_y, spacing_x, start_y, start_x, depth = struct.unpack_from(">4dI", data, 40)
    table = np.frombuffer(data, ">f4", offset=76).reshape(rows, columns, depth)
    if not (table.size and row_pitch and column_pitch and rows + columns < 8192):
        raise ValueError("a gain map is empty or absurd")
    down, across = (
        _interpolation(start, spacing, length)
        for start, spacing, length in ((start_y, spacing_y, rows), (start_x, spacing_x, columns))
    )
    for layer, y, x in np.ndindex(gains.shape[:3]):
        index = (layer if planes is None else int(planes[layer, y, x])) - plane
        if 0 <= index < count and (y + origin[0] - top) % row_pitch == (x + origin[1] - left) % column_pitch == 0:
            gains[layer, y, x] *= down @ table[..., min(index, depth - 1)] @ across.T


def _interpolation(start: float, spacing: float, length: int) -> Array:
    """Return the (nodes, length) matrix that interpolates a map's points linearly."""
    position = np.clip((np.linspace(0, 1, _NODES) - start) / (spacing or 1), 0, length - 1)
    return np.maximum(1 - np.abs(position[:, None] - np.arange(length)), 0)
