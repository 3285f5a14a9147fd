"""A DNG's opcode lists, sorted by where we apply each opcode (DNG 1.4, chapter 7).

Whatever reads an opcode raises ValueError or struct.error if it is damaged.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from burstfuse.core.tags import Code, Compression, Directory
from burstfuse.formats.read.decoded import Decoded
from burstfuse.runtime.arrays import Array

_AREA = struct.Struct(">4i4I")
_MOST_OPCODES, _MOST_MAP_POINTS = 256, 8192
# A map that stops this share short of the edges is meant for the whole frame.
_EDGE_SHARE = 0.01


class Kind(IntEnum):
    WarpRectilinear, FixVignetteRadial, FixBadPixelsConstant, FixBadPixelsList = 1, 3, 4, 5
    MapTable, MapPolynomial, GainMap, DeltaPerRow, DeltaPerColumn, ScalePerRow, ScalePerColumn = range(7, 14)


CURVES = (Kind.MapTable, Kind.MapPolynomial)
DELTAS = (Kind.DeltaPerRow, Kind.DeltaPerColumn)
SCALES = (Kind.GainMap, Kind.ScalePerRow, Kind.ScalePerColumn)


class Area(NamedTuple):
    """The samples that an opcode changes, in our coordinates, so it may start before them."""

    top: int
    left: int
    bottom: int
    right: int
    plane: int
    planes: int
    row_pitch: int
    column_pitch: int


class Opcode(NamedTuple):
    """
    Attributes:
        stage: The list that holds it: for stored values, for signals, or for the demosaicked image.
        origin: Where (y, x) our samples start in that list's coordinates.
    """

    kind: int
    data: bytes
    stage: int
    origin: tuple[int, int]

    def area(self, shape: tuple[int, ...]) -> Area:
        top, left, bottom, right, plane, planes, row_pitch, column_pitch = _AREA.unpack_from(self.data)
        if not (row_pitch and column_pitch):
            raise ValueError("an area has no pitch")
        y, x = self.origin
        if bottom <= top or right <= left:  # An empty area means the whole image.
            top, left, bottom, right = 0, 0, y + shape[0], x + shape[1]
        return Area(top - y, left - x, bottom - y, right - x, plane, planes, row_pitch, column_pitch)

    @property
    def after_area(self) -> bytes:
        return self.data[_AREA.size :]

    def covers(self, shape: tuple[int, ...]) -> bool:
        area = self.area(shape)
        gaps = max(area.top, shape[0] - area.bottom), max(area.left, shape[1] - area.right)
        pitches = area.row_pitch, area.column_pitch
        return all(
            gap < max(pitch, 2, _EDGE_SHARE * side) for gap, pitch, side in zip(gaps, pitches, shape, strict=True)
        )

    def gain_map_at(self, y: Array, x: Array, plane: int) -> Array:
        """Return a GainMap's gains on the grid of rows `y` and columns `x`, which are shares of the image."""
        rows, columns, spacing_y, spacing_x, start_y, start_x, depth = struct.unpack_from(">2I4dI", self.after_area)
        table = np.frombuffer(self.after_area, ">f4", offset=44).reshape(rows, columns, depth)
        if not (table.size and rows + columns < _MOST_MAP_POINTS):
            raise ValueError("a gain map is empty or absurd")
        down, across = _interpolation(y, start_y, spacing_y, rows), _interpolation(x, start_x, spacing_x, columns)
        return down @ table[..., min(plane, depth - 1)] @ across.T


@dataclass(frozen=True, slots=True, kw_only=True)
class SortedOpcodes:
    """
    Attributes:
        on_stored_values, on_signals: Applied to each frame's samples, before and after its levels.
        lens: Applied once, to the merged image, where gains cost no highlights.
    """

    bad_pixels: list[Opcode]
    on_stored_values: list[Opcode]
    on_signals: list[Opcode]
    lens: list[Opcode]
    notes: tuple[str, ...]


def sort_opcodes(raw: Directory, decoded: Decoded) -> SortedOpcodes:
    lens: list[Opcode] = []
    bad_pixels, on_stored_values, on_signals, unknown = [], [], [], set()
    opcodes, shape = list(_listed(raw, decoded.origin)), decoded.samples.shape[1:]
    # Gains can wait for the merge only if nothing after them depends on their order.
    last_curve = max((index for index, it in enumerate(opcodes) if it.kind in CURVES + DELTAS), default=-1)
    for index, opcode in enumerate(opcodes):
        kind, is_stored = opcode.kind, opcode.stage == Code.OpcodeList1
        is_shading = kind == Kind.GainMap and not is_stored and index > last_curve and opcode.covers(shape)
        is_first_warp = kind == Kind.WarpRectilinear and all(it.kind != kind for it in lens)
        if kind in (Kind.FixBadPixelsConstant, Kind.FixBadPixelsList):
            bad_pixels.append(opcode)
        elif is_shading or is_first_warp or kind == Kind.FixVignetteRadial:
            lens.append(opcode)
        elif kind not in CURVES + DELTAS + SCALES or (is_stored and Code.LinearizationTable in raw):
            unknown.add(kind)
        elif is_stored:
            on_stored_values.append(opcode)
        else:
            on_signals.append(opcode)
    note = f"The frames ask for DNG opcode {', '.join(map(str, sorted(unknown)))}, which was not applied."
    return SortedOpcodes(
        bad_pixels=bad_pixels,
        on_stored_values=on_stored_values,
        on_signals=on_signals,
        lens=lens,
        notes=(note,) if unknown else (),
    )


def _listed(raw: Directory, origin: Array) -> Iterator[Opcode]:
    for stage in (Code.OpcodeList1, Code.OpcodeList2, Code.OpcodeList3):
        data, at = raw.data(stage), 4
        # The first list counts from the corner of the stored image, and the others from that of the active area.
        y, x = (origin + np.resize(raw.numbers(Code.ActiveArea), 2) * (stage == Code.OpcodeList1)).astype(int).tolist()
        if (count := int.from_bytes(data[:4])) > _MOST_OPCODES:
            raise ValueError("there are too many opcodes")
        for _ in range(count):
            kind, _, _, size = struct.unpack_from(">4I", data, at)
            # LibRaw applies the tone curve of a lossy file.
            if (kind, stage, Compression.of(raw)) != (Kind.MapPolynomial, Code.OpcodeList2, Compression.LOSSY_JPEG):
                yield Opcode(kind, data[at + 16 : at + 16 + size], stage, (y, x))
            at += 16 + size


def _interpolation(places: Array, start: float, spacing: float, length: int) -> Array:
    """Return the (places, length) matrix that interpolates a map's points linearly."""
    position = np.clip((places - start) / (spacing or 1), 0, length - 1)
    return np.maximum(1 - np.abs(position[:, None] - np.arange(length)), 0).astype(np.float32)
