"""The opcodes that correct a lens over the whole frame."""

import struct

import numpy as np

from burstfuse.core.burst import Lens
from burstfuse.core.tags import Code
from burstfuse.formats.read.decoded import Decoded
from burstfuse.formats.read.opcodes import Kind, Opcode
from burstfuse.runtime.arrays import Array

_NODES = np.linspace(0, 1, 129)
_MOST_GAIN = 64


def read_lens(opcodes: list[Opcode], decoded: Decoded, colour_gains: Array) -> Lens:
    """Return the corrections, with a further gain for each colour."""
    if not opcodes and (colour_gains == 1).all():
        return Lens()
    cfa, shape = decoded.cfa, decoded.samples.shape[1:]
    gains, warp = np.ones((*cfa.shape, len(_NODES), len(_NODES)), np.float32), None
    for opcode in opcodes:
        if opcode.kind == Kind.GainMap:
            _apply_gain_map(opcode, gains, cfa, shape)
        elif opcode.kind == Kind.FixVignetteRadial:
            *terms, centre_x, centre_y = struct.unpack(">7d", opcode.data)
            squared = ((_NODES[:, None] - centre_y) * shape[0]) ** 2 + ((_NODES - centre_x) * shape[1]) ** 2
            gains *= np.polynomial.polynomial.polyval(squared / squared.max(), [1, *terms])
        else:
            values = np.frombuffer(opcode.data, ">f8", offset=4)
            warp = np.hstack([np.resize(values[:-2].reshape(-1, 6), (3, 6)), np.tile(values[-2:], (3, 1))])
    by_colour = np.stack([gains[cfa == colour].mean(0) * np.float32(colour_gains[colour]) for colour in range(3)])
    sound = by_colour.min() > 1 / _MOST_GAIN and by_colour.max() < _MOST_GAIN
    if not sound or (warp is not None and not (warp.shape == (3, 8) and np.abs(warp).max() < 10)):
        raise ValueError("the corrections are absurd")
    return Lens(gains=by_colour if (by_colour != 1).any() else None, warp=warp)


def _apply_gain_map(opcode: Opcode, gains: Array, cfa: Array, shape: tuple[int, ...]) -> None:
    """Multiply the gains of the sites that a map covers."""
    area = opcode.area(shape)
    for layer, y, x in np.ndindex(cfa.shape):
        plane = int(cfa[layer, y, x]) if opcode.stage == Code.OpcodeList3 else layer
        is_on_pitch = (y - area.top) % area.row_pitch == (x - area.left) % area.column_pitch == 0
        if 0 <= plane - area.plane < area.planes and is_on_pitch:
            gains[layer, y, x] *= opcode.gain_map_at(_NODES, _NODES, plane)
