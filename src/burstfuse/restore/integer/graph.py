"""Read a shipped network's ONNX file as a list of convolutions, each with the steps that follow it."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from burstfuse.runtime.arrays import Array, Floats

# The numbers of the fields and types in onnx.proto. The package `onnx` would take longer to import than this to run.
_GRAPH, _NODES, _CONSTANTS = 7, 1, 5
_INPUTS, _OUTPUT, _KIND = 1, 2, 4
_SHAPE, _TYPE, _NAME, _DATA = 1, 2, 8, 9
_TYPES = {1: np.float32, 2: np.uint8, 3: np.int8, 6: np.int32, 7: np.int64}
_ZERO = 128  # The byte that stands for a count of 0.
FEATURES = -1  # As a layer's number, the network's input.


@dataclass(slots=True, kw_only=True, eq=False)
class Layer:
    """A convolution whose counts v then become tanh(`gate` * v), and then a v + b v p + c p with a partner's counts p.

    Attributes:
        source, partner: The numbers of earlier layers.
        weights: (output quads, taps, 4) of four int8 each. Taps run over the input's quads, rows and columns.
        biases, scales: (output quads, 4). A count is the scale times the sum of the products and the bias.
        side: The kernel's. One of 2 has a stride of 2.
        mix: a, b and c.
        enlarges: Its channels are those of four cells each.
    """

    source: int
    weights: Array
    biases: Array
    scales: Floats
    side: int
    gate: float = 0.0
    partner: int | None = None
    mix: tuple[float, float, float] = 1.0, 0.0, 0.0
    enlarges: bool = False


@dataclass(slots=True, kw_only=True, eq=False)
class Graph:
    """
    Attributes:
        steps: What a count of each feature stands for, or one value for all.
        outputs: The layers that add up to the answer, and what their counts stand for.
        channels: Those of the answer.
    """

    steps: Floats = field(init=False)
    layers: list[Layer] = field(default_factory=list)
    outputs: dict[int, float] = field(default_factory=dict)
    channels: int = field(init=False)

    def takes(self, shape: tuple[int, ...]) -> bool:
        """Tell whether features have the first layer's channels, and sides of 16 or more that can be halved enough."""
        multiple = 2 ** sum(layer.enlarges for layer in self.layers)
        fits = len(shape) == 3 and shape[0] == 4 * self.layers[0].weights.shape[1]
        return fits and all(side >= 16 and side % multiple == 0 for side in shape[1:])


def read_graph(path: Path) -> Graph:
    """Read what `burstfuse.lab.int8_onnx` or `best_onnx` wrote, where each step follows its convolution at once."""
    stored = _fields(_fields(path.read_bytes())[_GRAPH][0])
    # By name: a constant, or the number of the layer that gives a tensor.
    known: dict[bytes, Any] = {b"input": FEATURES}
    for it in map(_fields, stored[_CONSTANTS]):
        known[it[_NAME][0]] = np.frombuffer(it[_DATA][0], _TYPES[it[_TYPE][0]]).reshape(it[_SHAPE])
    graph = Graph()
    for node in map(_fields, stored[_NODES]):
        _take(graph, node[_KIND][0].decode(), [known[name] for name in node[_INPUTS]])
        is_computed = node[_KIND][0].startswith(b"QLinear")
        known[node[_OUTPUT][0]] = len(graph.layers) - 1 if is_computed else known[node[_INPUTS][0]]
    return graph


def _fields(message: bytes) -> dict[int, list[Any]]:
    found = defaultdict(list)
    for it in UnknownFieldSet(Empty.FromString(message)):
        found[it.field_number].append(it.data)
    return found


def _take(graph: Graph, kind: str, operands: list[Any]) -> None:
    match kind, operands:
        case "QuantizeLinear", [_, steps, _]:
            graph.steps = steps
        case "QLinearConv", [source, step, _, weights, weight_steps, _, result_step, _, biases]:
            graph.layers.append(_convolution(source, weights, biases, step * weight_steps / result_step))
        case "QLinearSigmoid", [_, step, *_]:
            graph.layers[-1].gate = float(step / 2)
        case "QLinearAdd" | "QLinearMul", [partner, theirs, _, _, ours, _, step, _]:
            last, is_sum = graph.layers[-1], kind == "QLinearAdd"
            last.partner = partner
            last.mix = (float(ours / step), 0.0, float(theirs / step)) if is_sum else (0.0, ours * theirs / step, 0.0)
        case "Squeeze", _:
            graph.layers[-1].enlarges = True
        case "Slice", [source, _, stop, _]:
            graph.channels = stop.item()
            graph.layers[source].weights = graph.layers[source].weights[: graph.channels // 4]
        case "DequantizeLinear", [source, step, _]:
            graph.outputs[source] = float(step)
        case "Transpose" | "Reshape" | "Add", _:
            pass
        case _:
            raise ValueError(f"a shipped network has no {kind}")


def _convolution(source: int, weights: Array, biases: Array, scales: Floats) -> Layer:
    outputs, inputs, side, _ = weights.shape
    biases = biases - _ZERO * weights.sum((1, 2, 3), dtype=np.int32)
    by_quad = weights.reshape(outputs // 4, 4, inputs // 4, 4, side * side)
    # With a stride, the input is folded first, and its quads then go by site.
    ordered = by_quad.transpose(0, 4, 2, 1, 3) if side == 2 else by_quad.transpose(0, 2, 4, 1, 3)
    packed = ordered.copy().view(np.int32).reshape(outputs // 4, -1, 4)
    return Layer(source=source, weights=packed, biases=biases.reshape(-1, 4), scales=scales.reshape(-1, 4), side=side)
