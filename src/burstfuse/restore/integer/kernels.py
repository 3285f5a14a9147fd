"""Run a `Graph`.

A tensor is (quads, places): planes of four channels, whose rows lie end to end with one empty cell between them and
empty cells before and after. A convolution is then one loop, with no case for an edge.
"""

import numpy as np

from burstfuse.restore.integer.graph import FEATURES, Graph
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import helper, kernel
from burstfuse.runtime.lanes import LANES, Lanes, load, runs, store
from burstfuse.runtime.quads import QUAD, SPAN, dot_products, load_quads, store_quads

Shape = tuple[int, int]

_EMPTY = 0x80808080
_LINE_BYTES = 64


def run(graph: Graph, features: Floats) -> Floats:
    """Return the answer to (C, rows, columns) features.

    Raises:
        ValueError: They do not fit the network.
    """
    if not graph.takes(features.shape):
        raise ValueError(f"features of shape {features.shape} do not fit this network")
    shape, per_step = features.shape[1:], np.ones(len(features), np.float32) / graph.steps
    tensors = {FEATURES: (_counted(np.ascontiguousarray(features), per_step), shape)}
    last_use = {it: number for number, layer in enumerate(graph.layers) for it in (layer.source, layer.partner)}
    answer = np.zeros((graph.channels, *shape), np.float32)
    for number, layer in enumerate(graph.layers):
        source, own = tensors[layer.source]
        if layer.side == 2:  # Its other reader, the layer that enlarges again, wants it folded too.
            source, own = tensors[layer.source] = _folded(source, own), (own[0] // 2, own[1] // 2)
        partner = source[:0] if layer.partner is None else tensors[layer.partner][0]
        reach, finish = (layer.side - 1) // 2, tuple(map(np.float32, (layer.gate, *layer.mix)))
        result = _convolved(source, own, layer.weights, layer.biases, layer.scales, reach, partner, finish)
        tensors[number] = (_unfolded(result, own), (2 * own[0], 2 * own[1])) if layer.enlarges else (result, own)
        if number in graph.outputs:
            _add_values(result, np.float32(graph.outputs[number]), answer)
        tensors = {key: it for key, it in tensors.items() if last_use.get(key, 0) > number}
    return answer


@helper
def _row_start(shape: Shape, row: int) -> int:
    return (shape[1] // LANES + 2) * LANES + row * (shape[1] + 1)


@helper
def _new(quads: int, shape: Shape) -> Array:
    """Return a tensor whose planes start on cache lines, an odd number apart so that they do not share cache sets."""
    places = ((_row_start(shape, shape[0] + 1) + SPAN) // LANES + 1 | 1) * LANES
    room = np.empty(quads * places + LANES, np.uint32)
    skip = -np.int64(room.ctypes.data) % _LINE_BYTES // QUAD
    return room[skip : skip + quads * places].reshape(quads, places)


@helper
def _with_empty_edges(tensor: Array, shape: Shape) -> Array:
    for quad in range(len(tensor)):
        for at in range(_row_start(shape, 0)):
            tensor[quad, at] = _EMPTY
        for row in range(1, shape[0] + 1):
            tensor[quad, _row_start(shape, row) - 1] = _EMPTY
        for at in range(_row_start(shape, shape[0]), tensor.shape[1]):
            tensor[quad, at] = _EMPTY
    return tensor


@helper
def _cut(count: Lanes) -> Lanes:
    return min(max(count, -128), 127)


@helper
def _scaled(planes: Floats, scales: tuple[np.float32, ...], at: int, step: int) -> tuple[Lanes, ...]:
    """Return the counts of a run in four planes that lie `step` apart."""
    return (
        scales[0] * load(planes, (0, at)),
        scales[1] * load(planes, (0, at + step)),
        scales[2] * load(planes, (0, at + 2 * step)),
        scales[3] * load(planes, (0, at + 3 * step)),
    )


@helper
def _gated(count: Lanes, step: np.float32) -> Lanes:
    """Return 128 tanh(step * count), by a Pade approximant that is within a fifth of a count."""
    x = step * _cut(count)
    square = x * x
    return 128 * x * (945 + square * (105 + square)) / (945 + square * (420 + 15 * square))


@helper
def _mixed(ours: Lanes, theirs: Lanes, finish: tuple[np.float32, ...]) -> Lanes:
    return _cut(ours) * (finish[1] + finish[2] * theirs) + finish[3] * theirs


@kernel
def _convolved(
    source: Array,
    shape: Shape,
    weights: Array,
    biases: Array,
    scales: Floats,
    reach: int,
    partner: Array,
    finish: tuple[np.float32, ...],
) -> Array:
    """Compute a `Layer`, whose gate and mix are `finish`. Without a partner, that has no planes."""
    out, sums, side = _new(len(weights), shape), np.empty((QUAD, SPAN), np.float32), 2 * reach + 1
    taps, gate = np.empty(weights.shape[1], np.int64), finish[0]
    for tap in range(len(taps)):
        quad, row, column = tap // side**2, tap // side % side - reach, tap % side - reach
        taps[tap] = quad * source.shape[1] + row * (shape[1] + 1) + column
    for at in range(_row_start(shape, 0), _row_start(shape, shape[0]), SPAN):
        for quad in range(len(weights)):
            dot_products(source, at, taps, weights, biases, quad, sums)
            factors = scales[quad, 0], scales[quad, 1], scales[quad, 2], scales[quad, 3]
            for x in range(0, SPAN, LANES):
                a, b, c, d = _scaled(sums, factors, x, SPAN)
                if gate:
                    a, b, c, d = _gated(a, gate), _gated(b, gate), _gated(c, gate), _gated(d, gate)
                if len(partner):
                    p, q, r, s = load_quads(partner, (quad, at + x))
                    a, b, c, d = _mixed(a, p, finish), _mixed(b, q, finish), _mixed(c, r, finish), _mixed(d, s, finish)
                store_quads(out, (quad, at + x), (a, b, c, d))
    return _with_empty_edges(out, shape)


@kernel
def _counted(features: Floats, per_step: Floats) -> Array:
    """Return (C, rows, columns) values as a tensor."""
    channels, rows, columns = features.shape
    out, starts = _new(channels // QUAD, (rows, columns)), runs(0, columns)
    planes = features.reshape(channels, rows * columns)
    for quad in range(len(out)):
        first = QUAD * quad
        factors = per_step[first], per_step[first + 1], per_step[first + 2], per_step[first + 3]
        for row in range(rows):
            for x in starts:
                counts = _scaled(planes, factors, (first * rows + row) * columns + x, rows * columns)
                store_quads(out, (quad, _row_start((rows, columns), row) + x), counts)
    return _with_empty_edges(out, (rows, columns))


@kernel
def _add_values(tensor: Array, step: np.float32, out: Floats) -> None:
    """Add what a tensor stands for to (C, rows, columns)."""
    channels, rows, columns = out.shape
    line, starts = np.empty((QUAD, columns), np.float32), runs(0, columns)
    for quad in range(channels // QUAD):
        for row in range(rows):
            for x in starts:
                for channel, counts in enumerate(load_quads(tensor, (quad, _row_start((rows, columns), row) + x))):
                    store(line, (channel, x), step * counts + load(out, (QUAD * quad + channel, row, x)))
            for channel in range(QUAD):
                for x in starts:
                    store(out, (QUAD * quad + channel, row, x), load(line, (channel, x)))


@kernel
def _folded(tensor: Array, shape: Shape) -> Array:
    """Return a tensor of half the size, with the quads of each of four sites in turn."""
    quads, half = len(tensor), (shape[0] // 2, shape[1] // 2)
    out = _new(4 * quads, half)
    for quad in range(quads):
        for row in range(shape[0]):
            line, site, at = tensor[quad, _row_start(shape, row) :], 2 * (row % 2), _row_start(half, row // 2)
            even, odd = out[site * quads + quad, at:], out[(site + 1) * quads + quad, at:]
            for x in range(half[1]):
                even[x], odd[x] = line[2 * x], line[2 * x + 1]
    return _with_empty_edges(out, half)


@kernel
def _unfolded(tensor: Array, half: Shape) -> Array:
    """Undo `_folded`."""
    quads, shape = len(tensor) // 4, (2 * half[0], 2 * half[1])
    out = _new(quads, shape)
    for quad in range(quads):
        for row in range(shape[0]):
            line, site, at = out[quad, _row_start(shape, row) :], 2 * (row % 2), _row_start(half, row // 2)
            even, odd = tensor[site * quads + quad, at:], tensor[(site + 1) * quads + quad, at:]
            for x in range(half[1]):
                line[2 * x], line[2 * x + 1] = even[x], odd[x]
    return _with_empty_edges(out, shape)
