"""The opcodes that change single samples: curves, offsets, and gains for part of the frame."""

import struct

import numpy as np

from burstfuse.core.cfa import tile_pattern
from burstfuse.core.tags import Code
from burstfuse.formats.read.decoded import Decoded
from burstfuse.formats.read.opcodes import CURVES, DELTAS, Kind, Opcode
from burstfuse.runtime.arrays import Array, Floats

_FULL_SCALE, _HIGHEST_DEGREE = 65535, 8


def mapped_stored_values(opcodes: list[Opcode], decoded: Decoded) -> Array:
    """Return the samples after the opcodes that come before the black level is taken off."""
    if not opcodes:
        return decoded.samples
    values, is_integer = decoded.samples.astype(np.float32), decoded.samples.dtype.kind == "u"
    for opcode in opcodes:
        _apply(opcode, values, decoded, _FULL_SCALE if is_integer else 1, decoded.white_dn)
    return values


def mapped_signals(opcodes: list[Opcode], decoded: Decoded, white: Floats) -> tuple[Floats, Floats]:
    """Return the samples after the opcodes that work on signals, and the level at which each site now saturates."""
    shape, span = decoded.samples.shape[1:], white - decoded.black_dn
    black, scale = tile_pattern(decoded.black_dn, *shape), tile_pattern(span, *shape)
    signals, saturated = (decoded.samples - black) / scale, np.ones_like(white)
    for opcode in opcodes:
        _apply(opcode, signals, decoded, 1, 1)
        if opcode.kind in CURVES and opcode.covers(shape):
            _apply(opcode, saturated, decoded, 1, 1)
    return np.ascontiguousarray(signals * scale + black), saturated * span + decoded.black_dn


def _apply(opcode: Opcode, values: Floats, decoded: Decoded, full_scale: float, white: float) -> None:
    """Change (layers, H, W) values in place."""
    shape = decoded.samples.shape[1:]
    area = opcode.area(shape)
    rows, columns = (
        slice(start if start >= 0 else start % pitch, max(stop, 0), pitch)
        for start, stop, pitch in ((area.top, area.bottom, area.row_pitch), (area.left, area.right, area.column_pitch))
    )
    y, x = np.arange(values.shape[1])[rows], np.arange(values.shape[2])[columns]
    # After demosaicking, a plane is a colour.
    by_colour = opcode.stage == Code.OpcodeList3 and len(values) == 1 and not decoded.monochrome
    for plane in range(area.plane, min(area.plane + area.planes, 3 if by_colour else len(values))):
        part = values[0 if by_colour else plane, rows, columns]
        if opcode.kind in CURVES:
            changed = _curve(opcode, part, full_scale)
        else:
            if opcode.kind == Kind.GainMap:
                amounts = opcode.gain_map_at((y + 0.5) / shape[0], (x + 0.5) / shape[1], plane)
            elif opcode.kind in (Kind.DeltaPerRow, Kind.ScalePerRow):
                amounts = _per_line(opcode, (y - area.top) // area.row_pitch)[:, None]
            else:
                amounts = _per_line(opcode, (x - area.left) // area.column_pitch)
            # A clipped sample must still look clipped.
            changed = np.where(part >= white, part, part + amounts if opcode.kind in DELTAS else part * amounts)
        if not np.isfinite(changed).all():
            raise ValueError("an opcode gives no numbers")
        period = decoded.cfa.shape[1]
        chosen = decoded.cfa[0][np.ix_(y % period, x % period)] == plane if by_colour else True
        np.copyto(part, changed.clip(-white, white), where=chosen)


def _curve(opcode: Opcode, values: Floats, full_scale: float) -> Array:
    (count,) = struct.unpack_from(">I", opcode.after_area)
    if opcode.kind == Kind.MapTable:
        table, per_step = np.frombuffer(opcode.after_area, ">u2", count, 4), full_scale / _FULL_SCALE
        return np.interp(values, np.arange(count) * per_step, table * per_step)
    if count > _HIGHEST_DEGREE:
        raise ValueError("a polynomial is too long")
    terms = np.append(np.frombuffer(opcode.after_area, ">f8", count + 1, 4), 0).astype(np.float32)
    # Noise below black goes on along the tangent, so that its mean stays right.
    return np.polyval(terms[::-1], np.maximum(values, 0)) + terms[1] * np.minimum(values, 0)


def _per_line(opcode: Opcode, lines: Array) -> Array:
    amounts = np.frombuffer(opcode.after_area, ">f4", offset=4)
    if len(amounts) <= lines.max(initial=0):
        raise ValueError("an opcode has too few rows or columns")
    return amounts[lines]
