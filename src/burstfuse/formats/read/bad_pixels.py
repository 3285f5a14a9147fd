"""The pixels that a DNG's opcodes name as bad."""

import struct

import numpy as np

from burstfuse.core.tags import Code, Directory
from burstfuse.formats.read.decoded import Decoded
from burstfuse.formats.read.opcodes import Kind, Opcode
from burstfuse.runtime.arrays import Array

# More than this are no defects: a value that marks them may also be what a black shadow reads.
_MOST_DEFECTS, _LARGEST_SHARE = 2**20, 1 / 8


def listed_defects(opcodes: list[Opcode], decoded: Decoded, raw: Directory) -> tuple[Array, tuple[str, ...]]:
    """Return the (K, 2) sites (y, x), each once and in order, and a note if an opcode names too many."""
    if not opcodes:  # `np.unique` has slow imports.
        return np.empty((0, 2), np.int64), ()
    shape = decoded.samples.shape[1:]
    room, found = min(_MOST_DEFECTS, int(_LARGEST_SHARE * shape[0] * shape[1])), [np.empty(0, np.int64)]
    notes: tuple[str, ...] = ()
    for opcode in opcodes:
        is_list = opcode.kind == Kind.FixBadPixelsList
        sites = _in_list(opcode, shape, room) if is_list else _at_constant(opcode, decoded.samples, raw, room)
        if sites is None:
            notes = ("The frames list too many bad pixels to be believed, so bad pixels were found from the frames.",)
        else:
            found.append(sites)
            room -= len(sites)
    return np.stack(np.divmod(np.unique(np.concatenate(found)), shape[1]), 1), notes


def _at_constant(opcode: Opcode, samples: Array, raw: Directory, room: int) -> Array | None:
    (constant,) = struct.unpack_from(">I", opcode.data)
    if len(table := raw.numbers(Code.LinearizationTable)):  # The decoder has already applied it.
        constant = int(table[min(constant, len(table) - 1)])
    marked = (samples == constant).any(0)
    return np.flatnonzero(marked) if np.count_nonzero(marked) <= room else None


def _in_list(opcode: Opcode, shape: tuple[int, ...], room: int) -> Array | None:
    _, point_count, box_count = struct.unpack_from(">3I", opcode.data)
    values = np.frombuffer(opcode.data, ">i4", 2 * point_count + 4 * box_count, 12).astype(np.int64)
    points, boxes = values[: 2 * point_count].reshape(-1, 2), values[2 * point_count :].reshape(-1, 4)
    starts, ends = (
        np.clip(np.vstack(corners) - opcode.origin, 0, shape)
        for corners in ((points, boxes[:, :2]), (points + 1, boxes[:, 2:]))
    )
    heights, widths = np.maximum(ends - starts, 0).T
    if (sizes := heights * widths).sum() > room:
        return None
    box = np.repeat(np.arange(len(sizes)), sizes)
    down, across = np.divmod(np.arange(len(box)) - (np.cumsum(sizes) - sizes)[box], widths[box])
    return (starts[box, 0] + down) * shape[1] + starts[box, 1] + across
